// The station page: turns the operator's taps and keys into acts of the session.

import { OperatorSession, randomId } from "./station-operator.js";
import { Link } from "./station-link.js";
import { kept, write } from "./station-store.js";
import { $, RESULTS, announce, deviceName, drawCrew, drawSession, drawLink, drawTimer, element, say } from "./station-view.js";

const INTERRUPTION = 120_000; // a page that is reopened later than this asks before going on
const BOUNCE = 250; // a second tap this soon would land on a button that the first one put there

let settings = await kept("settings");
let state = await kept("desk");
let editing = false;
let trouble = "";
let superseded = false;
let acts = Promise.resolve();
let keys = acts;
let stranger = null;
const link = new Link(() => settings, draw);
const session = () => new OperatorSession(state, link.setup, settings);

// Within a transaction, time runs on the monotonic clock, so that a clock that steps cannot bend a
// duration. That one may stop while the tablet sleeps, so it is set again on waking.
let origin;
const setClock = () => (origin = Date.now() - performance.now());
const now = () => Math.round(origin + performance.now());
setClock();
document.addEventListener("visibilitychange", setClock);

/** Acts run in turn, each on what the last one saved, and show only once they are on disk. */
function act(phases, change) {
  if (!state?.open) setClock();
  const at = now();
  acts = acts.then(async () => {
    const next = new OperatorSession(structuredClone(state), link.setup, settings);
    if (superseded || (phases && !phases.includes(next.phase))) return;
    change(next, Math.max(at, next.latest));
    await link.save(next.state, next.mail);
    [state, trouble] = [next.state, ""];
    draw();
    announce(next);
    if (!document.querySelector("dialog[open]")) $({ choose: "typed", score: "score-text" }[next.phase] ?? "work").focus();
  }).catch((error) => {
    trouble = `That was NOT saved: ${error?.message ?? "the tablet's storage failed"}.`;
    draw();
  });
  return acts;
}

function needsSetup() {
  const { trial, devices } = link.setup;
  if (state?.open && settings) return false;
  return editing || settings?.trial !== trial || !(settings.device === null || devices.includes(settings.device));
}

function draw() {
  if (superseded) return;
  drawLink(link);
  const unreached = !link.setup && link.online === false && "The collector has not answered yet.";
  say($("trouble"), trouble || link.notice || unreached || "");
  if (!link.setup) return;
  const setting = needsSetup();
  if (setting && $("setup").hidden) fillSetup();
  $("setup").hidden = !setting;
  $("tools").hidden = setting;
  if (setting) return ["choose", "work", "latest", "totals"].forEach((id) => ($(id).hidden = true));
  const current = session();
  drawSession(current);
  drawTimer(current, now());
  if (current.phase === "choose") drawCrew(link.search($("typed").value));
}

function fillSetup() {
  const { devices, factors } = link.setup;
  const options = devices.map((device) => new Option(deviceName(device), JSON.stringify(device)));
  if (devices.length > 1) options.push(new Option("Each in turn, as scheduled", "null"));
  $("device").replaceChildren(...options);
  options.forEach((option) => (option.selected = option.value === JSON.stringify(settings?.device)));
  $("operator").value = settings?.operator ?? "";
  $("ask-score").checked = settings?.askScore;
  $("show-totals").checked = settings?.showTotals;
  $("factors").replaceChildren(...Object.entries(factors).flatMap(([name, levels], place) => {
    const choices = [new Option("Not recorded", ""), ...levels.map((level) => new Option(level, level))];
    const field = levels.length ? element("select", {}, ...choices) : element("input", { maxLength: 200 });
    Object.assign(field, { id: `factor-${place}`, value: settings?.factors[name] ?? "" }).dataset.factor = name;
    return [element("label", { htmlFor: field.id }, name), field];
  }));
}

async function saveSetup() {
  const fields = [...$("factors").querySelectorAll("[data-factor]")].filter((field) => field.value.trim());
  const device = JSON.parse($("device").value);
  const id = settings?.id ?? randomId(2);
  const next = {
    id,
    name: `${device || "station"} tablet ${id}`,
    trial: link.setup.trial,
    operator: $("operator").value.trim(),
    device,
    factors: Object.fromEntries(fields.map((field) => [field.dataset.factor, field.value.trim()])),
    askScore: $("ask-score").checked,
    showTotals: $("show-totals").checked,
  };
  await write(({ kept }) => kept.put(next, "settings"));
  const before = settings;
  [settings, editing] = [next, false];
  if (next.trial !== before?.trial || device !== before.device) {
    state = next.trial === before?.trial ? { totals: state?.totals ?? {} } : {};
    await link.dropCrew();
  }
  act(null, () => {});
}

async function lookUp(typed) {
  const { person, known, refusal } = await link.lookUp(typed);
  if (known) return choose(person);
  stranger = person;
  say($("stranger"), refusal ?? `${typed} is not in the crew.`);
  say($("use-stranger"), refusal ? "" : `Log ${typed} anyway`);
  $("typed").select(); // so that the next scan replaces it
}

function choose(person) {
  $("typed").value = "";
  forgetStranger();
  act(["choose"], (next) => next.choose(person));
}

function forgetStranger() {
  for (const id of ["stranger", "use-stranger"]) say($(id), "");
}

function offerOther() {
  const { unscheduled, devices } = link.setup;
  const offered = settings.device === null ? devices : [settings.device];
  $("other-step").replaceChildren(...unscheduled.map((step, place) => new Option(step.title, place)));
  $("other-device").replaceChildren(...offered.map((device) => new Option(deviceName(device), device)));
  $("other-device").value = session().step?.device ?? offered[0];
  $("claimed").value = "";
  askClaimed();
  $("other-dialog").showModal();
}

function askClaimed() {
  const needed = link.setup.unscheduled[$("other-step").value].claimed === "{claimed}";
  $("claimed").required = needed;
  $("claimed").hidden = $("claimed-label").hidden = !needed;
}

/** The attempts, less those undone, in a form that `biotrial import` reads; the rest beside it. */
function download() {
  const bodies = (path) => link.outbox.filter((item) => item.path === path).map((item) => item.body);
  const undone = new Set(bodies("/api/undos").map((undo) => undo.transaction));
  const rows = bodies("/api/attempts").filter((row) => !undone.has(row.transaction));
  const ended = new Set(rows.filter((row) => row.outcome).map((row) => row.transaction));
  const latest = new Map(rows.map((row) => [`${row.transaction} ${row.attempt}`, row]));
  const files = {
    attempts: [...latest.values()].map((row) => (ended.has(row.transaction) ? { ...row, caveats: undefined } : row)),
    "notes-and-undos": [...bodies("/api/notes"), ...bodies("/api/undos")],
  };
  for (const [name, lines] of Object.entries(files).filter(([, some]) => some.length)) {
    const href = URL.createObjectURL(new Blob(lines.map((line) => `${JSON.stringify(line)}\n`)));
    element("a", { href, download: `unsent-${name}.jsonl` }).click();
  }
}

function submitted(form, handle) {
  form.addEventListener("submit", (event) => {
    if (form.method !== "dialog") event.preventDefault();
    handle();
  });
}

function taken(id) {
  const text = $(id).value.trim();
  $(id).value = "";
  return text || undefined;
}

function listen() {
  const clicks = {
    start: () => act(["ready"], (next, at) => next.start(at)),
    finish: () => act(["ready"], (next, at) => next.state.open && next.finish(at)),
    abandon: () => act(["ready", "running"], (next, at) => next.state.open && next.abandon(at)),
    undo: () => act(null, (next) => next.canUndo && next.undo()),
    leave: () => act(["ready", "done"], (next) => next.state.open || next.leave()),
    resume: () => act(["interrupted"], (next) => next.resume()),
    close: () => act(["interrupted"], (next) => next.close()),
    note: () => $("note-dialog").showModal(),
    other: offerOther,
    settings: () => ((editing = true), draw(), $("operator").focus()),
    sync: () => $("unsent-dialog").showModal(),
    download,
    retry: () => link.retryRefused().then(draw),
    discard: () => confirm("Discard them for good?") && link.remove(link.refused).then(draw),
    "use-stranger": () => link.admit(stranger).then(() => choose(stranger)),
    crew: ({ target }) => target.closest("button") && lookUp(target.closest("button").value),
    reasons: ({ target }) => target.closest("button") && giveReason(target.closest("button").value),
  };
  for (const result of RESULTS) clicks[result] = () => act(["running"], (next, at) => next.end(result, at));
  for (const [id, handle] of Object.entries(clicks)) $(id).addEventListener("click", handle);
  for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();

  const giveReason = (reason) => act(["reason"], (next) => next.complete({ reason }));
  submitted($("reason-form"), () => giveReason(taken("reason-text")));
  submitted($("score"), () => {
    const typed = taken("score-text");
    act(["score"], (next) => next.complete({ score: typed && Number(typed.replace(",", ".")) }));
  });
  submitted($("setup"), saveSetup);
  submitted($("choose"), () => $("typed").value.trim() && lookUp($("typed").value.trim()));
  submitted($("note-text").form, () => {
    const text = taken("note-text");
    act(null, (next, at) => next.note(text, at));
  });
  submitted($("other-step").form, () => {
    const chosen = [link.setup.unscheduled[$("other-step").value], $("other-device").value, taken("claimed")];
    act(["ready", "done"], (next) => next.state.open || next.interpose(...chosen));
  });
  $("other-step").addEventListener("change", askClaimed);
  $("typed").addEventListener("input", () => (forgetStranger(), draw()));
  document.addEventListener("keydown", pressed);

  let tapped = -Infinity;
  document.addEventListener("click", (event) => {
    if (!event.detail || !event.target.closest("#work button, #crew button")) return;
    if (event.timeStamp - tapped < BOUNCE) event.stopPropagation();
    else tapped = event.timeStamp;
  }, { capture: true });
}

/** A key does what the button that shows it does. It waits its turn, as the buttons may change. */
function pressed(event) {
  // Not with Shift either, or the letters of a badge scanned too early would be commands.
  if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
  if (event.target.closest("dialog, form")) return;
  const key = event.key === " " ? "Space" : event.key.toUpperCase();
  const onButton = event.target.closest("button") && ["Space", "ENTER"].includes(key);
  if (onButton || !/^(Space|ENTER|\w)$/.test(key)) return;
  event.preventDefault();
  if (event.repeat) return;
  keys = keys.then(() => acts).then(() => {
    const usable = (button) => button.offsetParent && !button.disabled;
    const wanted = key === "ENTER" ? "#reason-form button" : `[aria-keyshortcuts="${key}"]`;
    [...document.querySelectorAll(wanted)].find(usable)?.click();
  });
}

/** Two tabs would overwrite each other's session, so the newer takes over. */
function beAlone() {
  const tabs = new BroadcastChannel("biotrial-station");
  tabs.postMessage("opened");
  tabs.onmessage = () => {
    superseded = true;
    link.stop();
    const words = "The station is now open in another tab. Reload to use this one.";
    document.body.replaceChildren(element("main", {}, element("p", { className: "card", role: "alert" }, words)));
  };
}

await link.open();
beAlone();
listen();
if (state?.open && now() - session().latest > INTERRUPTION) await act(null, (next) => next.interrupt());
draw();
link.run();
setInterval(() => {
  if (!state?.open || superseded) return;
  const current = session();
  drawTimer(current, now());
  if (current.phase === "ready" && current.late(now())) act(["ready"], (next, at) => next.tick(at));
}, 200);

// These two exist only over HTTPS and on this machine.
navigator.serviceWorker?.register("/station-worker.js", { scope: "/station" }).catch(() => {});
navigator.storage?.persist();
addEventListener("beforeunload", (event) => {
  // Nothing would be lost, but the page could not come back until the network did.
  if (link.online === false && !navigator.serviceWorker?.controller) event.preventDefault();
});
