"""Finds the attempts and the references that a file of offline scores names."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from biotrial.analysis.dataset.references import References, sampled
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.comparisons import NOWHERE, NamedScores, PairScores, TwoScores
from biotrial.schema.errors import BadInput, BiotrialError, Problem, quote
from biotrial.schema.limits import MOST_SCORES
from biotrial.schema.records import Ints, Mask, known
from biotrial.schema.text import folded
from biotrial.schema.vocabulary import UNKNOWN, Kind

SHARED, ELSEWHERE = -2, -3  # in place of a row: several attempts; only another matcher's
MOST_LISTED = 100_000  # skipped scores of one file; any more are only counted
NO_SAMPLES = "no attempt has a sample id. Log `sample`, and store the log before its comparisons"
NO_PROBE, NO_REFERENCE = "is no attempt's sample", "is no enrolment's sample, and no subject"
RESPELT = (
    "Nothing was stored. Write each id exactly as the log does. A spreadsheet drops leading zeros "
    "unless the column is text."
)
SKIP = Message(
    "Nothing was stored.",
    Advice(" To leave out the scores of unknown names, add ", Option("skip_bad", True), "."),
)


@dataclass(frozen=True)
class Resolved:
    by_matcher: dict[str, PairScores]
    withdrawn: int  # scores that were left out, of people who withdrew
    unknown: int  # and of names that the log does not have
    problems: Sequence[Problem]  # one for each of those, up to a limit


class ProbeNames:
    """`withdrawn` gives the places of those among some names that are of people who withdrew."""

    def __init__(
        self,
        references: References,
        withdrawn: Callable[[Sequence[str]], Iterable[int]] = lambda names: (),
        *,
        skip_bad: bool = False,
    ) -> None:
        self.references, self.withdrawn, self.skip_bad = references, withdrawn, skip_bad
        self.dataset = references.dataset
        self._samples = pa.array(references.samples.names, pa.string())
        self._subjects = pa.array(self.dataset.records.names.subjects, pa.string())
        self._attempts, self._of_pool = cache(self._find_attempts), cache(self._find_references)

    def resolve(self, name: str, runs: Iterable[NamedScores]) -> Resolved:
        """`name` is that of the file."""
        if not len(self._samples):
            raise BiotrialError(f"{name} cannot be used: {NO_SAMPLES}")
        parts: dict[str, list[PairScores]] = defaultdict(list)
        spellings: dict[str, str] = {}
        read = withdrawn = unknown = 0
        problems: list[Problem] = []
        for run in runs:
            if (read := read + len(run.scores)) > MOST_SCORES:
                raise BiotrialError(f"{name} has over {MOST_SCORES:,} scores, which is the limit")
            logged = [folded(each) for each in self.references.matchers.names]
            matcher = logged.index(folded(run.matcher)) if folded(run.matcher) in logged else None
            run = self._probes_first(run)
            probes, references, gone = self._ids(name, run, matcher)
            columns, scored = (probes, references, run.scores), ~np.isnan(run.scores)
            if not (wanted := scored & (probes != NOWHERE) & (references != NOWHERE)).all():
                columns = (probes[wanted], references[wanted], run.scores[wanted])
                withdrawn += int(np.count_nonzero(scored & gone))
                skipped = np.flatnonzero(scored & ~wanted & ~gone)
                unknown += len(skipped)
                problems += _left_out(run, probes, skipped[: MOST_LISTED - len(problems)])
            own = run.matcher if matcher is None else ""
            parts[spellings.setdefault(folded(own), own)].append(PairScores.ordered(*columns))
        found = {}
        for matcher_name in [*parts]:
            found[matcher_name], clashes = PairScores.joined(parts.pop(matcher_name))
            self.refuse(name, clashes, "is given twice")
        if not (any(map(len, found.values())) or withdrawn):
            raise BiotrialError(
                f"{name} holds no scores" + " of this log's samples" * bool(unknown)
            )
        if more := unknown - len(problems):
            problems.append(Problem(f"{more:,} more scores have names that are not in the log"))
        found = {key: each for key, each in found.items() if len(each)}
        return Resolved(found, withdrawn, unknown, problems)

    def _probes_first(self, run: NamedScores) -> NamedScores:
        """A file may have its references down, or first, if the names leave no doubt of it."""

        def roles(names: pa.DictionaryArray) -> tuple[bool, bool]:
            rows = self._attempts(None, True)[_places(names, self._samples)]
            enrolments = self._enrolling[rows[rows >= 0]]
            people = known(_places(names, self._subjects)).any()
            return bool((~enrolments).any()), bool(enrolments.any() or people)

        if roles(run.probes) == (False, True) and roles(run.references) == (True, False):
            return replace(run, probes=run.references, references=run.probes)
        return run

    def refuse(self, name: str, clashes: Sequence[TwoScores], fault: str) -> None:
        if clashes:
            probe, reference = map(quote, self.references.names(np.array(clashes[0][:2])))
            raise BiotrialError(
                f"{name}: the pair of {probe} and {reference} {fault}, with the scores "
                f"{clashes[0].first} and {clashes[0].second}. Nothing was stored. If they are two "
                "matchers' scores, name each in a `matcher` column."
            )

    def _ids(self, name: str, run: NamedScores, matcher: int | None) -> tuple[Ints, Ints, Mask]:
        """Each score's probe and reference, or NOWHERE; and whether its person withdrew."""
        # Under a matcher that the log does not name, any live judgement of a sample will do.
        attempts = self._attempts(matcher, matcher is None and bool(run.matcher))
        down, across = run.probes.indices.to_numpy(), run.references.indices.to_numpy()
        probes = attempts[_places(run.probes, self._samples)]
        samples = attempts[_places(run.references, self._samples)]
        subjects = _places(run.references, self._subjects)
        enrolled = (samples >= 0) & self._enrolling[np.maximum(samples, 0)]
        faults = {
            NO_PROBE: probes == UNKNOWN,
            self._shared: probes == SHARED,
        }
        nobody = ~enrolled & ~known(subjects)
        other_faults = {
            NO_REFERENCE: nobody & (samples == UNKNOWN),
            "is the sample of a probe, and not of an enrolment": nobody & (samples >= 0),
            self._shared: nobody & (samples == SHARED),
        }
        gone = self._check(name, run, "probe", run.probes, faults)
        gone = gone | self._check(name, run, "reference", run.references, other_faults)
        ids, pools = self.references.ids, self.references.pool[np.maximum(probes, 0)]
        in_use = np.unique(pools[probes >= 0]) if (probes >= 0).any() else pools[:1]
        by_pool = np.array([self._of_pool(pool)[subjects] for pool in in_use.tolist()])
        by_pool = np.where(enrolled, ids[np.maximum(samples, 0)], by_pool)
        place = np.minimum(in_use.searchsorted(pools), len(in_use) - 1)
        references = by_pool[0].take(across) if len(in_use) == 1 else by_pool[place[down], across]
        return (
            np.where(probes >= 0, ids[np.maximum(probes, 0)], NOWHERE).take(down),
            references,
            gone,
        )

    def _check(
        self, name: str, run: NamedScores, role: str, column: pa.Array, faults: dict[str, Mask]
    ) -> Mask:
        """Refuse a name with a fault, unless it has no score. Returns the withdrawn's scores."""
        problems, gone = [], np.zeros(len(run.scores), bool)
        for fault, wrong in faults.items():
            if not wrong.any():
                continue
            codes, places = column.indices.to_numpy(), np.flatnonzero(wrong)
            theirs = places[[*self.withdrawn(column.dictionary.take(places).to_pylist())]]
            gone |= np.isin(codes, theirs)
            if self.skip_bad and fault.startswith("is no "):
                continue
            rows = np.flatnonzero(wrong[codes] & ~gone & ~np.isnan(run.scores))
            rows = rows[np.unique(codes[rows], return_index=True)[1]]
            found = zip(run.lines[rows].tolist(), column.take(rows).to_pylist(), strict=True)
            problems += [Problem(fault, line, role, value) for line, value in found]
        if problems and (respelt := self._respelt(problems)):
            raise BadInput(name, respelt, RESPELT)
        if problems:
            unknown = problems[0].message.startswith("is no ")
            raise BadInput(name, problems, SKIP if unknown else "Nothing was stored.")
        return gone

    def _respelt(self, problems: Sequence[Problem]) -> list[Problem]:
        """Those whose name is one of the log's, written in another way."""
        names = (*self._subjects.to_pylist(), *self._samples.to_pylist())
        alike = {_bare(name): name for name in names}
        return [
            replace(problem, message=f"is not in the log, which has {quote(near)}")
            for problem in problems
            if problem.message.startswith("is no ")
            and (near := alike.get(_bare(problem.value or ""), problem.value)) != problem.value
        ]

    @cached_property
    def _shared(self) -> str:
        if len(self.references.matchers.names) > 1:
            return "is the sample of several attempts; give each score its `matcher`"
        return "is the sample of several attempts; give each sample an id of its own"

    @cached_property
    def _enrolling(self) -> Mask:
        return self.dataset.of_kind(Kind.ENROL)[self.dataset.runs.owner]

    def _find_references(self, pool: int) -> Ints:
        """Of each subject, and last of nobody. Someone who has not enrolled may yet do so."""
        found = self.references.of_pool(pool)
        return np.append(
            np.where(found == NOWHERE, self.references.unlogged, found), NOWHERE
        ).astype(np.int32)

    def _find_attempts(self, matcher: int | None, any_matcher: bool) -> Ints:
        """The row of each sample's attempt, and last of none."""
        references, owner = self.references, self.dataset.runs.owner
        samples, judges = references.samples.codes, references.matchers.codes
        found = np.full(len(self._samples) + 1, ELSEWHERE, np.int32)
        found[-1] = UNKNOWN
        wanted = known(samples) & ((judges == matcher) | ~known(judges) | (matcher is None))
        rows = np.flatnonzero(wanted)
        # An attempt that stands has a better claim to an id than one that was excluded or failed.
        claim = ~references.excluded[rows] * 2 + sampled(self.dataset)[rows]
        order = np.lexsort((rows, -judges[rows], claim))
        rows, claim = rows[order], claim[order]
        found[samples[rows]] = rows
        best = np.zeros(len(found), claim.dtype)
        best[samples[rows]] = claim
        chosen = found[samples[rows]]
        rival = (chosen != rows) & (claim == best[samples[rows]])
        rival &= ~(self._enrolling[rows] & (owner[rows] == owner[chosen]))  # one reference
        rival &= ~((judges[rows] != judges[chosen]) & any_matcher)
        found[samples[rows[rival]]] = SHARED
        return found


def _bare(name: str) -> str:
    """Without what spreadsheets and matchers add or drop: zeros, case, folder and extension."""
    return re.sub(r"^(.*[/\\])?0*|\.(0|[a-z]\w{1,3})$", "", name.casefold())


def _left_out(run: NamedScores, probes: Ints, rows: Ints) -> list[Problem]:
    names = (column.take(rows).to_pylist() for column in (run.probes, run.references))
    return [
        Problem(NO_PROBE, line, "probe", probe)
        if id_ == NOWHERE
        else Problem(NO_REFERENCE, line, "reference", reference)
        for line, id_, probe, reference in zip(
            run.lines[rows].tolist(), probes[rows].tolist(), *names, strict=True
        )
    ]


def _places(column: pa.DictionaryArray, names: pa.Array) -> Ints:
    """Of each of the column's distinct values among these names, or UNKNOWN."""
    places: Ints = pc.index_in(column.dictionary, names).fill_null(UNKNOWN).to_numpy()
    return places
