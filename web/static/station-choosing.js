// How the operator chooses a subject, or a step outside the schedule, and what is asked first.

import { ask } from "./station-questions.js";
import { fold } from "./station-steps.js";
import { $, deviceName, say } from "./station-view.js";

const meant = (typed, { subject }) => /^P(-\w{4}){2}$/.test(subject) && fold(typed).length >= 4;

/** `session()` gives the session as it stands, and `act` changes it. */
export function choosing(link, session, act) {
  async function lookUp(typed, take = false) {
    const { person, known, refusal, elsewhere } = await link.lookUp(typed, { take });
    const like = known ? [] : link.search(typed);
    $("typed").select(); // so that the next scan replaces it
    if (refusal) return ask("Not in the trial", `${refusal}.`);
    // A part of a generated pseudonym will do, but S1 is not S10.
    if (like.length === 1 && meant(typed, like[0])) return lookUp(like[0].subject);
    if (elsewhere) {
      const answers = elsewhere.busy ? [] : [["They are here now", () => lookUp(typed, true)]];
      const detail = elsewhere.busy ? "A transaction is open there. It must end first." : "Only one station may log their steps.";
      return ask(`${person?.subject ?? typed} is at ${elsewhere.station}`, detail, answers);
    }
    if (known) return meet(person);
    const anyway = [`Log ${typed} anyway`, () => link.admit(person).then(() => pick(person))];
    if (!like.length) return ask(`${typed} is not in the crew`, "", [anyway]);
    const others = like.slice(0, 4).map(({ subject }) => [subject, () => lookUp(subject)]);
    const detail = like.length > others.length ? `It is part of ${like.length} pseudonyms. Type more of it.` : "";
    ask(`Who is ${typed}?`, detail, [...others, anyway]);
  }

  function meet(person) {
    const { subject, consent, too_soon, visit } = person;
    const go = () => pick(person);
    const ifDue = () => (too_soon ? ask(`${subject} is not due yet`, too_soon, [[`Begin visit ${visit} anyway`, go]]) : go());
    if (consent === false) return ask(`${subject} has REFUSED consent`, "Nothing is logged for them until the trial has their consent.");
    if (consent === null) return ask(`${subject} has no consent on record`, "", [["Go on, and record their consent later", ifDue]]);
    ifDue();
  }

  function pick(person) {
    $("typed").value = "";
    link.notice = "";
    act(["choose"], (next) => next.pick(person));
  }

  function offerOther() {
    const { unscheduled, devices } = link.setup;
    const { device: only } = session().settings;
    const offered = only === null ? devices : [only];
    const title = (step) => (step.attack === "{species}" ? "Another attack" : step.title);
    $("other-step").replaceChildren(...unscheduled.map((step, place) => new Option(title(step), place)));
    $("other-device").replaceChildren(...offered.map((device) => new Option(deviceName(device), device)));
    $("other-device").value = session().step?.device ?? offered[0];
    $("claimed").value = $("species").value = "";
    askOther();
    $("other-dialog").showModal();
  }

  function askOther() {
    const { claimed, attack } = link.setup.unscheduled[$("other-step").value];
    $("claimed").disabled = claimed !== "{claimed}";
    $("species").disabled = attack !== "{species}";
    say($("other-problem"), "");
  }

  /** A claim is logged under the crew's spelling. One's own would be counted as a false accept. */
  async function chooseOther() {
    const { unscheduled } = link.setup;
    const [template, device] = [unscheduled[$("other-step").value], $("other-device").value];
    const [typed, named] = [$("claimed").value.trim(), $("species").value.trim()];
    const species = unscheduled.slice(0, -1).find(({ attack }) => attack && fold(attack) === fold(named))?.attack ?? named;
    const choose = (claimed) => {
      $("other-dialog").close();
      act(["ready", "done"], (next) => next.open || next.choose(template, device, { claimed, species }));
    };
    if (!$("species").disabled && link.setup.no_attack.includes(named.toLowerCase())) {
      return say($("other-problem"), `In a log, “${named}” means that there was no attack. Name what is presented.`);
    }
    if ($("claimed").disabled) return choose();
    const { person, known, refusal } = await link.lookUp(typed);
    const own = session().person?.subject;
    const problem = refusal
      || ((known ? person.subject === own : fold(typed) === fold(own ?? "")) && `${own} is the subject. That is a mated verification`)
      || (person.consent === false && `${person.subject} has refused consent`);
    if (problem) return say($("other-problem"), `${problem}.`);
    if (known) return choose(person);
    ask(`${typed} is not in the crew`, "Check the pseudonym.", [[`Claim ${typed} anyway`, () => choose(person)]]);
  }

  return { lookUp, offerOther, askOther, chooseOther };
}
