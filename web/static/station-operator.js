// An operator's session: a subject, their steps and the open transaction. It knows nothing of the
// page or the network. What each result leads to is looked up in the collector's tables.

const GRACE = 1000; // a timeout that the tablet slept through still ends about at its limit
const iso = (instant) => (instant === undefined ? undefined : new Date(instant).toISOString());

/** `crypto.randomUUID` is missing over plain HTTP. */
export function randomId(bytes = 16) {
  const random = crypto.getRandomValues(new Uint8Array(bytes));
  return Array.from(random, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

const newKey = (started) => `${started.toString(16)}-${randomId(4)}`;

export class OperatorSession {
  /** `state` is plain data, saved after each act along with what the act put in `mail`. */
  constructor(state, setup, settings) {
    this.state = { person: null, open: null, last: null, totals: {}, ...state };
    this.setup = setup;
    this.settings = settings;
    this.mail = [];
  }

  get step() {
    const planned = (step) => this.setup.devices.includes(step.device); // the plan may have changed
    return this.state.open?.step ?? this.state.person?.steps.find(planned);
  }

  get phase() {
    const { person, open } = this.state;
    if (!person) return "choose";
    if (!open) return this.step ? "ready" : "done";
    if (open.interrupted) return "interrupted";
    if (open.attempt?.result) return open.attempt.result === "failed" ? "reason" : "score";
    return open.attempt ? "running" : "ready";
  }

  get rules() {
    const { step, setup } = this;
    return this.state.open?.rules ?? setup.rules[setup.devices.indexOf(step.device)][step.kind];
  }

  get ruleState() {
    return this.rules.states[this.state.open?.attempts.at(-1)?.standing ?? 0];
  }

  /** The latest instant of the open transaction, which no later one may come before. */
  get latest() {
    const open = this.state.open;
    const attempt = open?.attempt ?? open?.attempts.at(-1);
    return attempt?.ended ?? attempt?.started ?? open?.started ?? 0;
  }

  /** 1 past the time limit and 0 within it: a place in the tables' pairs. */
  late(at) {
    const { rules, started } = this.state.open;
    return Number(rules.time_limit !== null && (at - started) / 1000 > rules.time_limit);
  }

  choose(person) {
    this.state.person = structuredClone(person);
  }

  leave() {
    this.state.person = null;
  }

  /** Puts a step from outside the schedule first, in place of any other such. */
  interpose(template, device, claimed) {
    const person = this.state.person;
    const step = { ...filled(template, person.subject, claimed), device, visit: person.visit };
    step.warnings = [...person.warnings];
    if (step.kind !== "enrol" && task(step).mated && person.unenrolled.includes(device)) {
      step.warnings.push(`${person.subject} is not enrolled on this device.`);
    }
    person.steps = [step, ...person.steps.filter((other) => other.number)];
  }

  start(at) {
    if (this.state.open && this.late(at)) return this.tick(at);
    const { step, rules, setup } = this;
    const factors = { ...this.settings.factors, visit: step.visit };
    this.state.open ??= {
      trial: setup.trial, key: newKey(at), step, rules, factors, started: at, attempts: [],
    };
    this.state.open.attempt = { started: at };
  }

  /** `result` is match, wrong (a search that returned someone else), non-match or failed. */
  end(result, at) {
    const attempt = this.state.open.attempt;
    Object.assign(attempt, { result, ended: attempt.ended ?? at });
    const scored = this.settings.askScore && this.step.kind !== "enrol";
    if (result !== "failed" && !scored) this.complete({});
  }

  /** Logs the ended attempt, with its reason or score if it has one. */
  complete(details) {
    const open = this.state.open;
    const attempt = { ...open.attempt, ...details, number: open.attempts.length + 1 };
    const event = attempt.result === "wrong" ? "match" : attempt.result;
    attempt.standing = this.ruleState.next[event][this.late(attempt.ended)];
    open.attempts.push(attempt);
    open.attempt = null;
    if (this.ruleState.next.match) this.#post(attempt);
    else this.#finish(this.ruleState.closed[0], attempt.ended, { byAttempt: true });
  }

  tick(at) {
    const open = this.state.open;
    if (!open || this.phase !== "ready" || !this.late(at)) return;
    const limit = open.started + Math.round(open.rules.time_limit * 1000);
    const ended = Math.max(Math.min(at, limit + GRACE), this.latest);
    this.#finish(this.ruleState.closed[1], ended, { byAttempt: true });
  }

  /** Where the policy sets no limit, it is for the operator to stop. */
  finish(at) {
    this.#finish(this.ruleState.closed[this.late(at)], at, { byAttempt: false });
  }

  abandon(at) {
    this.#finish(this.ruleState.abandoned[this.late(at)], at, { byAttempt: false });
  }

  interrupt() {
    this.state.open.interrupted = true;
  }

  /** An attempt that was running cannot be timed now, and is made afresh. */
  resume() {
    const open = this.state.open;
    open.interrupted = false;
    if (open.attempt?.ended === undefined) this.#cancelAttempt();
  }

  /** It stays unfinished, so that the analysis counts it neither way. */
  close() {
    const open = this.state.open;
    if (open.attempt?.result) this.complete({});
    if (!this.state.open) return;
    if (open.attempts.length) this.#post(open.attempts.at(-1), { ended: this.latest });
    this.state.open = null;
  }

  get canUndo() {
    return Boolean(this.state.open ? !this.state.open.interrupted : this.state.last);
  }

  /** A result that is taken back keeps its times, for the right one to be given. */
  undo() {
    const { open, last } = this.state;
    if (open?.attempt?.result) {
      delete open.attempt.result;
    } else if (open?.attempt) {
      this.#cancelAttempt();
    } else if (open) {
      this.#withdraw(true);
    } else {
      Object.assign(this.state, { open: last.open, person: last.person, last: null });
      this.state.totals[last.outcome] -= 1;
      this.#withdraw(last.byAttempt);
    }
  }

  note(text, at) {
    const about = this.state.open ?? this.#justFinished();
    const device = about?.step.device ?? this.step?.device ?? this.settings.device ?? "";
    const body = { ...this.#remark(device), text, time: iso(at), transaction: about?.key };
    this.mail.push({ path: "/api/notes", trial: this.setup.trial, body, label: `Note: ${text}` });
  }

  #justFinished() {
    const { last, person } = this.state;
    return last?.person.subject === person?.subject ? last?.open : undefined;
  }

  #remark(device) {
    return { id: randomId(), who: this.settings.operator, device };
  }

  #cancelAttempt() {
    const open = this.state.open;
    open.attempt = null;
    if (!open.attempts.length) this.state.open = null;
  }

  /** Stored rows never change: the transaction is excluded, and what stands of it logged anew. */
  #withdraw(andLastAttempt) {
    const open = this.state.open;
    const body = { ...this.#remark(open.step.device), transaction: open.key };
    this.mail.push({ path: "/api/undos", trial: open.trial, body, label: `${open.step.subject}: undo` });
    open.key = newKey(open.started);
    if (andLastAttempt) {
      const wrong = open.attempts.pop();
      open.attempt = wrong && { started: wrong.started, ended: wrong.ended };
    }
    for (const attempt of open.attempts) this.#post(attempt);
    if (!open.attempt) this.#cancelAttempt();
  }

  #finish(outcome, ended, { byAttempt }) {
    const { open, person, totals } = this.state;
    // The log has a row per attempt, so a transaction with none gets a row of its own.
    this.#post(open.attempts.at(-1) ?? { number: 1 }, { outcome, ended });
    totals[outcome] = (totals[outcome] ?? 0) + 1;
    const last = { open, person: structuredClone(person), outcome, byAttempt };
    Object.assign(this.state, { last, open: null });
    advance(person, open.step, outcome);
  }

  #post(attempt, { outcome, ended } = {}) {
    const { trial, key, step, rules, factors, started } = this.state.open;
    const body = {
      transaction: key,
      attempt: attempt.number,
      device: step.device,
      kind: step.kind,
      subject: step.subject,
      claimed: step.claimed,
      mated: step.mated,
      attack: step.attack,
      started: iso(attempt.started),
      ended: iso(attempt.ended),
      transaction_started: iso(started),
      transaction_ended: iso(ended),
      ...reported(attempt, step),
      outcome,
      caveats: outcome ? undefined : "unfinished",
      collection_policy: rules.policy === "{}" ? null : rules.policy,
      factors,
    };
    const said = [attempt.result && resultWord(attempt.result, step), outcome].filter(Boolean);
    const label = `${step.subject}, attempt ${attempt.number}: ${said.join(", ")}`;
    this.mail.push({ path: "/api/attempts", trial, body, label });
  }
}

function filled(template, subject, claimed) {
  const fill = (text) => text && text.replace(/\{(subject|claimed)\}/g, (_, name) => ({ subject, claimed })[name]);
  return { ...template, subject, claimed: fill(template.claimed), instruction: fill(template.instruction) };
}

/** Draws whom to impersonate among those enrolled since the collector last found nobody. */
export function paired(person, crew) {
  const [steps, unpaired] = [[...person.steps], []];
  for (const step of person.unpaired) {
    const others = crew.filter(({ subject, warnings, unenrolled }) =>
      subject !== person.subject && !warnings.length && !unenrolled.includes(step.device));
    const fresh = others.filter(({ subject }) => !steps.some(({ claimed }) => claimed === subject));
    const pool = fresh.length ? fresh : others;
    if (pool.length) steps.push(filled(step, person.subject, pool[Math.floor(Math.random() * pool.length)].subject));
    else unpaired.push(step);
  }
  return { ...person, steps, unpaired };
}

function task({ device, kind, attack, mated, claimed, subject }) {
  return { device, kind, attack, mated: mated ?? claimed === subject };
}

/** Strikes off the step, or the scheduled one that it stood for. */
function advance(person, step, outcome) {
  const same = (other) => JSON.stringify(task(other)) === JSON.stringify(task(step));
  person.steps = person.steps.filter((other) => other.number);
  const owed = person.steps.find(same);
  if (step.kind === "enrol" && outcome === "accept") {
    person.unenrolled = person.unenrolled.filter((device) => device !== step.device);
  } else if (step.kind === "enrol" && owed) {
    if (owed.number++ < owed.of) return;
    const elsewhere = (other) => other.device !== step.device;
    [person.steps, person.unpaired] = [person.steps.filter(elsewhere), person.unpaired.filter(elsewhere)];
  }
  person.steps = person.steps.filter((other) => other !== owed);
}

function reported({ result, reason, score }, step) {
  if (!result) return {};
  if (result === "failed") return { acquisition: "failed", reason };
  if (step.kind === "enrol") return { acquisition: "acquired" };
  const decision = result === "non-match" ? "non-match" : "match";
  if (step.kind === "verify") return { acquisition: "acquired", decision, score };
  // The operator sees that the wrong person was returned, but need not say who.
  const id = result === "match" ? step.subject : null;
  const candidates = decision === "match" ? [{ id, score }] : [];
  return { acquisition: "acquired", decision, score, candidates };
}

/** What the operator calls a result of this step; nothing if the step cannot have it. */
export function resultWord(result, step) {
  const words = {
    enrol: { match: "Enrolled" },
    verify: { match: "Match", "non-match": "Non-match" },
    identify: step.mated === false
      ? { wrong: "Found somebody", "non-match": "Found nobody" }
      : { match: "Found them", wrong: "Found someone else", "non-match": "Found nobody" },
  };
  return { ...words[step.kind], failed: "Failed to acquire" }[result];
}
