// Draws the station. Users' text reaches the page as text nodes only.

import { resultWord } from "./station-operator.js";

export const RESULTS = ["match", "wrong", "non-match", "failed"];
const CREW_SHOWN = 24;
const UNSENT_SHOWN = 200;
const SKEW_NOTED = 5; // seconds
const OUTCOMES = { accept: "accepted", reject: "rejected", abandoned: "abandoned", timeout: "timed out" };

export const $ = (id) => document.getElementById(id);
export const deviceName = (device) => device || "The device";

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves unchanged text alone, or a screen reader would say it again. */
export function say(target, text) {
  if (target.textContent !== text) target.textContent = text;
  target.hidden = !text;
}

/** Redraws a list only when its items change, so that it keeps the focus and any tap under way. */
function list(target, items, draw) {
  const drawn = JSON.stringify(items);
  if (target.drawn !== drawn) target.replaceChildren(...items.map(draw));
  target.drawn = drawn;
}

export function drawLink(link) {
  const [waiting, refused] = [link.waiting.length, link.refused.length];
  const words = [link.online === false && "Offline", waiting && `${waiting} unsent`, refused && `${refused} refused`];
  say($("sync").firstElementChild, words.filter(Boolean).join(", ") || (link.online ? "All sent" : "Connecting"));
  $("sync").className = refused ? "bad" : words.some(Boolean) ? "warn" : "good";

  const skew = Math.round(Math.abs(link.skew));
  const off = `This clock is ${skew.toLocaleString()} s ${link.skew > 0 ? "ahead of" : "behind"} the collector's.`;
  say($("clock-warning"), skew > SKEW_NOTED ? off : "");

  const safe = "These are saved on this tablet, and go by themselves when the collector answers.";
  say($("unsent-summary"), link.outbox.length ? `${safe} ${link.problem}` : "Everything has been sent.");
  const items = [...link.refused, ...link.waiting].slice(0, UNSENT_SHOWN);
  list($("unsent"), items.map(({ label, refusal }) => [label, refusal]), ([label, refusal]) =>
    element("li", {}, label, refusal ? element("div", { className: "bad" }, `Refused: ${refusal}`) : ""));
  $("download").hidden = !link.outbox.length;
  $("retry").hidden = $("discard").hidden = !refused;
}

export function drawCrew(people) {
  const byTurn = (a, b) => !a.steps.length - !b.steps.length || a.subject.localeCompare(b.subject);
  const shown = people.sort(byTurn).slice(0, CREW_SHOWN).map(({ subject, steps }) => [subject, steps.length]);
  list($("crew"), shown, ([subject, left]) => {
    const progress = element("small", {}, left ? `${left} to do` : "done");
    return element("li", {}, element("button", { type: "button", value: subject }, subject, " ", progress));
  });
}

export function drawSession(session) {
  const { phase, step, setup, settings } = session;
  const { person, open, last, totals } = session.state;
  say($("place"), [settings.device, setup.name].filter(Boolean).join(" · "));
  $("work").hidden = !person;
  for (const id of ["choose", "ready", "running", "reason", "score", "interrupted"]) $(id).hidden = id !== phase;
  $("leave").disabled = $("other").disabled = !person || Boolean(open);
  $("leave").classList.toggle("primary", phase === "done");
  $("abandon").disabled = !open || !["ready", "running"].includes(phase);
  $("finish").hidden = open?.rules.max_attempts !== null;
  $("undo").disabled = !session.canUndo;
  $("settings").disabled = Boolean(open);
  const counts = Object.entries(OUTCOMES).map(([outcome, word]) => `${totals[outcome] ?? 0} ${word}`);
  say($("totals"), settings.showTotals ? `At this station: ${counts.join(", ")}` : "");
  say($("latest"), last ? ending(last) : setup.name);
  if (!person) return;

  const owed = person.unpaired.length;
  const unpaired = `They owe ${owed} non-mated, but nobody else is enrolled yet. Ask them to come back.`;
  say($("subject"), person.subject);
  say($("step"), step ? heading(step, settings) : "");
  say($("instruction"), step?.instruction ?? (owed ? unpaired : "Nothing more is scheduled for them here in this visit."));
  list($("warnings"), step?.warnings ?? person.warnings, (warning) => element("li", {}, warning));
  say($("attempt-line"), step ? attemptLine(session) : "");
  const possible = RESULTS.filter((result) => step && resultWord(result, step));
  for (const result of RESULTS) {
    $(result).hidden = !possible.includes(result);
    $(result).firstElementChild.textContent = step && resultWord(result, step);
  }
  $("failed").classList.toggle("wide", possible.length === 3);
  list($("reasons"), setup.reasons, (reason, place) => {
    const key = place < 9 ? String(place + 1) : "";
    const hint = key && element("kbd", { ariaHidden: "true" }, key);
    return element("button", { type: "button", value: reason, ariaKeyShortcuts: key }, reason, hint);
  });
}

export function drawTimer(session, at) {
  const open = session.state.open;
  if (!open || open.interrupted) return say($("timer"), "");
  const seconds = Math.floor(((open.attempt?.ended ?? at) - open.started) / 1000);
  say($("timer"), open.rules.time_limit ? `${seconds} of ${open.rules.time_limit} s` : `${seconds} s`);
  $("timer").className = session.late(open.attempt?.ended ?? at) ? "bad" : "";
}

/** What a screen reader says after an act: only as much as has changed. */
export function announce(session) {
  const ids = session.state.open ? ["attempt-line"] : ["latest", "subject", "step", "instruction", "warnings"];
  const shown = ids.map($).filter((part) => part.offsetParent);
  $("announcement").textContent = shown.map((part) => part.innerText).join(". ");
}

function heading(step, settings) {
  const count = step.number ? (step.of > 1 ? ` ${step.number} of ${step.of}` : "") : ", unscheduled";
  return [`${step.title}${count}`, `visit ${step.visit}`].concat(settings.device === null ? `on ${step.device}` : []).join(" · ");
}

function ending({ open, outcome }) {
  const enrolment = open.step.kind === "enrol" && { accept: "enrolled", reject: "not enrolled" }[outcome];
  return `Last: ${open.step.subject} ${enrolment || OUTCOMES[outcome]}`;
}

function attemptLine(session) {
  const { open } = session.state;
  const limit = session.rules.max_attempts;
  const attempt = `Attempt ${session.ruleState.used + 1}${limit ? ` of ${limit}` : ""}`;
  const previous = open?.attempts.at(-1);
  return {
    ready: previous ? `${resultWord(previous.result, open.step)}. Next: ${attempt.toLowerCase()}` : attempt,
    running: open?.attempt?.ended ? `${attempt}: give its result again, or undo it too` : `${attempt} is running`,
    reason: `${attempt} failed. Why?`,
    score: `${attempt}: what was the score?`,
    interrupted: "This transaction was interrupted. Is the subject still here?",
  }[session.phase];
}
