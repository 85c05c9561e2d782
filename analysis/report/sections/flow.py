"""From what was recorded to what was analysed, with nothing left unaccounted for."""

from collections.abc import Iterator

import numpy as np

from biotrial.analysis.audit import OF_ALL_RECORDS, number_removed
from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.limits import ACCEPTED
from biotrial.analysis.report import cells
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table
from biotrial.analysis.report.pooling import distinct, people
from biotrial.analysis.report.study import Study
from biotrial.schema.records import Mask, known
from biotrial.schema.trail import Removed
from biotrial.schema.vocabulary import Kind

NOTE = "“Analysed” is what is left of “Recorded” once the rows between them are taken away."


def flow(study: Study) -> Iterator[Block]:
    if study.analysis.counts.subjects and not study.operational:
        yield Table("People", ["Stage", "People"], list(_people(study)))
    ledger, notes = study.source.records.ledger, [NOTE]
    if ledger.withdrawals:
        notes.append(
            "Erased records are only counted. Nothing is kept about whose they were or how they "
            "ended."
        )
    if study.source.trail.is_of_a_period:
        notes.append("“Recorded” is the period's records, with all that were excluded or erased.")
    if not study.analysis.audit.removed.erased.complete:
        notes.append("An earlier version of the software erased records without counting them.")
    if len(study.selected.attempts) < len(study.source.attempts) and study.selected.partial.any():
        notes.append("A transaction that is only partly among the chosen records is undetermined.")
    yield Table(
        "Transactions and attempts",
        ["Stage", "Transactions", "Attempts"],
        [*_set_aside(study), *_kinds(study.dataset)],
        notes=notes,
    )
    if rows := [*_removed(study)]:
        notes = ["These are not among the records above. Some may have been imported again."]
        yield Table(
            "Records removed earlier", ["How", "Transactions", "Attempts"], rows, notes=notes
        )
    changes = {
        "Corrections applied to records": ledger.amendments,
        "Rows skipped as unreadable, and so never recorded": ledger.skipped_rows,
        "People who withdrew, whose records were erased": ledger.withdrawals,
        "Imported files that were withdrawn": ledger.withdrawn_imports,
    }
    if any(changes.values()):
        rows = [[Cell(what), cells.count(number)] for what, number in changes.items() if number]
        yield Table(
            "Other changes to the records",
            ["Change", "Number"],
            rows,
            notes=[OF_ALL_RECORDS] * study.covers_a_part,
        )
    else:
        yield Paragraph(
            "The records show no correction, no unreadable row, and no person or file withdrawn."
        )


def _removed(study: Study) -> Iterator[list[Cell]]:
    removed = study.analysis.audit.removed
    for how, some in {
        "Removed when imports were withdrawn": removed.withdrawn,
        "Deleted for their age in other trials, merged into this one": removed.deleted_elsewhere,
    }.items():
        if some.transactions or some.attempts or not some.complete:
            yield [Cell(how), *_numbers(some)]


def _numbers(some: Removed) -> list[Cell]:
    numbers = some.transactions, some.attempts
    return [cells.count(n) if some.complete else Cell(number_removed(n, some)) for n in numbers]


def _people(study: Study) -> Iterator[list[Cell]]:
    dataset, ledger, counts = study.dataset, study.source.records.ledger, study.analysis.counts
    who = people(dataset)

    def row(stage: str, wanted: Mask) -> Iterator[list[Cell]]:
        if number := len(distinct(who[wanted & known(who)])):
            yield [cells.within(stage), cells.count(number)]

    recruited = ledger.recruited + ledger.withdrawals  # erasure takes a person off the list
    yield [Cell("Recruited"), cells.count(recruited) if ledger.recruited else cells.NOT_RECORDED]
    yield [Cell("Withdrew"), cells.count(ledger.withdrawals)]
    if ledger.recruited > counts.subjects:
        yield [
            Cell("With no transaction analysed"),
            cells.count(ledger.recruited - counts.subjects),
        ]
    yield [Cell("Analysed", tone="strong"), _strong(counts.subjects)]
    enrolment, recognition = (
        dataset.of_kind(Kind.ENROL),
        dataset.of_kind(Kind.VERIFY, Kind.IDENTIFY),
    )
    yield from row("tried to enrol", enrolment)
    yield from row("enrolled on at least one device", enrolment & (dataset.outcome == ACCEPTED))
    yield from row("made genuine transactions", recognition & (dataset.mated == 1))
    yield from row("made impostor transactions", recognition & (dataset.mated == 0))


def _strong(number: int) -> Cell:
    return Cell(f"{number:,}", value=number, tone="strong")


def _set_aside(study: Study) -> Iterator[list[Cell]]:
    ledger = study.source.records.ledger
    loaded, selected, analysed = (
        np.array([len(dataset.transactions), len(dataset.attempts)])
        for dataset in (study.source, study.selected, study.dataset)
    )
    excluded = np.array([ledger.excluded_transactions, ledger.excluded_attempts])
    erased, deleted = study.analysis.audit.removed.erased, study.analysis.audit.removed.deleted
    gone = [[some.transactions, some.attempts] for some in (erased, deleted)]
    transactions, attempts = (loaded + excluded + np.sum(gone, axis=0)).tolist()
    complete = erased.complete and deleted.complete
    yield [Cell("Recorded"), *_numbers(Removed(transactions, attempts, complete))]
    if ledger.withdrawals:
        yield [Cell("Erased when people withdrew"), *_numbers(erased)]
    if deleted.transactions:
        yield [Cell("Deleted after the retention period"), *_numbers(deleted)]
    yield [Cell("Excluded"), *map(cells.count, excluded.tolist())]
    for stage, left in (
        ("Not among the records chosen for this report", loaded - selected),
        ("Outside the period, or with no reliable time", selected - analysed),
    ):
        if left.any():
            yield [Cell(stage), *map(cells.count, left.tolist())]
    yield [Cell("Analysed", tone="strong"), *map(_strong, analysed.tolist())]


def _kinds(dataset: Dataset) -> Iterator[list[Cell]]:
    """These add up to the transactions analysed."""
    kinds = {"enrolments": dataset.of_kind(Kind.ENROL)}
    for kind, noun in ((Kind.VERIFY, "verifications"), (Kind.IDENTIFY, "searches")):
        wanted = dataset.of_kind(kind)
        kinds[f"genuine {noun}"] = wanted & (dataset.mated == 1)
        kinds[f"impostor {noun}"] = wanted & (dataset.mated == 0)
        untold = " not known to be genuine or impostor" * bool(known(dataset.mated[wanted]).any())
        kinds[noun + untold] = wanted & ~known(dataset.mated)
    kinds["presentation attacks"] = known(dataset.transactions.attack)
    kinds["by card or PIN"] = dataset.of_kind(Kind.FALLBACK)
    kinds = {name: wanted & ~dataset.repeated for name, wanted in kinds.items()}
    kinds["repeats of these, judged by a further matcher"] = dataset.repeated
    for name, wanted in kinds.items():
        if wanted.any():
            numbers = (int(np.count_nonzero(rows)) for rows in (wanted, wanted[dataset.runs.owner]))
            yield [cells.within(name), *map(cells.count, numbers)]
