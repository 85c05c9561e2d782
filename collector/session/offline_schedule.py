"""The rules and the schedule as plain data, for a station that must follow them offline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from biotrial.collector.session.progress import Progress
from biotrial.collector.session.rules import AttemptResult, TransactionState
from biotrial.collector.session.schedule import NON_MATED, Step
from biotrial.schema.clock import now
from biotrial.schema.errors import BiotrialError
from biotrial.schema.plan import Plan
from biotrial.schema.policy import Policy
from biotrial.schema.vocabulary import Acquisition, Decision, Kind, Outcome

MOST_STATES = 20_000
MOST_STEPS = 200  # of one visit; a station asks again for the rest
SUBJECT, CLAIMED = "{subject}", "{claimed}"  # for a station to fill in
EVENTS = {
    "match": AttemptResult(decision=Decision.MATCH),
    "non-match": AttemptResult(decision=Decision.NON_MATCH),
    "failed": AttemptResult(acquisition=Acquisition.FAILED),
}


@dataclass(frozen=True)
class State:
    """A transaction so far. Each pair is for within the time limit, and past it."""

    used: int
    next: dict[str, list[int]]  # the state after each event; empty if no attempt is wanted
    closed: list[str | None]  # the outcome if it ends here
    abandoned: list[str | None]  # and if the subject walks away


@dataclass(frozen=True)
class RuleTable:
    policy: str
    max_attempts: int | None
    time_limit: float | None
    states: list[State]  # a transaction starts in the first


@lru_cache(maxsize=64)
def rules_of(kind: Kind, policy: Policy) -> RuleTable:
    """Every state that `rules` can reach by decisions, and the ways between them."""
    found = [TransactionState(kind, policy)]
    places = {found[0]: 0}
    times = (0.0, 2 * (policy.time_limit or 0))

    def place(state: TransactionState) -> int:
        if policy.max_attempts is None:  # then one miss is as good as any number
            state = replace(state, misses=min(state.misses, 1))
        if state not in places:
            places[state] = len(found)
            found.append(state)
        return places[state]

    def endings(state: TransactionState, said: Outcome | None) -> list[str | None]:
        outcomes = (state.closed(elapsed, said) for elapsed in times)
        return [None if outcome is None else outcome.word for outcome in outcomes]

    states = []
    for state in found:  # which grows as we go
        if len(found) > MOST_STATES:
            raise BiotrialError("the plan allows too many attempts for a station page to follow")
        following = {
            event: [place(state.after(replace(result, elapsed=t))) for t in times]
            for event, result in EVENTS.items()
            if state.wants_attempt
        }
        closed, abandoned = endings(state, None), endings(state, Outcome.ABANDONED)
        states.append(State(state.used, following, closed, abandoned))
    return RuleTable(policy.text, policy.max_attempts, policy.time_limit, states)


def steps_left(
    progress: Progress, subject: str, device: str | None
) -> list[tuple[Step, list[str]]]:
    """What is left of a subject's visit if they enrol at once, with each step's warnings.

    Their claims stay noted in `progress`, so that later itineraries impersonate other people.
    """
    person, steps, assumed = progress.member(subject), list[tuple[Step, list[str]]](), []
    step = progress.next_step(subject, device)
    visit = step.visit if step else progress.visit_of(subject)
    while step and len(steps) < MOST_STEPS:
        steps.append((step, progress.warnings(step, person)))
        key = f"{subject}\0{len(steps)}"
        progress.note(key, step, Outcome.ACCEPT, now())
        if step.claimed in (None, subject):
            assumed.append(key)
        step = progress.next_step(subject, device, visit=visit)
    for unpaired in () if step else _unpaired(progress, subject, device, visit):
        steps.append((unpaired, progress.warnings(replace(unpaired, kind=Kind.ENROL), person)))
    for key in assumed:
        progress.forget(key)
    return steps


def _unpaired(progress: Progress, subject: str, only: str | None, visit: int) -> Iterator[Step]:
    """Claims that are owed with nobody yet to impersonate. A station may enrol someone offline."""
    owed = progress.left_in_visit(subject, visit)[:, NON_MATED].tolist()
    for device, left in zip(progress.devices, owed, strict=True):
        step = Step(subject=subject, device=device, kind=Kind.VERIFY, visit=visit, claimed=CLAIMED)
        for number in range(min(left, MOST_STEPS)) if only in (None, device) else ():
            yield replace(step, number=number + 1, of=left)


def unscheduled(plan: Plan) -> Iterator[Step]:
    """The sorts of transaction that an operator may choose outside the schedule."""
    verify = Step(subject=SUBJECT, device="", kind=Kind.VERIFY, claimed=SUBJECT)
    search = replace(verify, kind=Kind.IDENTIFY, claimed=None)
    yield replace(search, kind=Kind.ENROL)
    yield from (verify, replace(verify, claimed=CLAIMED))
    yield from (replace(search, mated=mated) for mated in (True, False))
    for species in plan.schedule.attacks:
        yield replace(verify if plan.schedule.kind == "verify" else search, attack=species)
