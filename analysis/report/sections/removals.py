"""What the first page says of the records that were left out or changed."""

import re
from collections.abc import Iterable, Iterator, Mapping

from biotrial.analysis.audit import OF_ALL_RECORDS, account_notes
from biotrial.analysis.report import cells
from biotrial.analysis.report.corrections import errors_removed
from biotrial.analysis.report.document import Block, Paragraph
from biotrial.analysis.report.sections.changes import was, were
from biotrial.analysis.report.study import Study
from biotrial.analysis.wording import reason_text
from biotrial.schema.errors import plural

_UNKNOWN_TRUTH = "of unknown truth", "not known to be genuine or impostor"


def left_out(study: Study) -> Iterator[Block]:
    """For the top of the first page."""
    if said := " ".join(_gone(study)):
        scope = f" {OF_ALL_RECORDS}" * study.covers_a_part
        yield Paragraph(said + scope, lead="What was left out or changed.")


def cautions(study: Study, notes: Iterable[str]) -> list[str]:
    """These notes of the analysis, without the tallies that `left_out` has put into sentences."""
    bare = {
        *account_notes(study.source.records.ledger, study.analysis.audit.removed),
        OF_ALL_RECORDS,
    }
    return [_spelt_out(note) for note in notes if note not in bare]


def _spelt_out(note: str) -> str:
    """A terminal's tally, such as "Unfinished transactions, counted as undetermined: 2."."""
    if not re.fullmatch(r"[A-Z][^.:]+: [\d,]+\.", note):
        return note
    said = re.sub(r", (left out|counted) ", r", which are \1 ", note[0].lower() + note[1:])
    return "Number of " + reason_text(said).replace(*_UNKNOWN_TRUTH)


def _gone(study: Study) -> Iterator[str]:
    ledger, audit, changed = study.source.records.ledger, study.analysis.audit, study.corrections
    if study.source.several_matchers and (ledger.withdrawals or ledger.excluded_attempts):
        yield "In these counts, a transaction counts once for each matcher that judged it."
    if ledger.withdrawals:
        erased, who = audit.removed.erased, plural(ledger.withdrawals, "person")
        what = "their records were erased; how many there were is not recorded"
        if erased.complete or erased.transactions:
            what = f"{were(erased.transactions, 'transaction')} erased"
            what = what if erased.complete else f"at least {what}"
        yield f"{who} withdrew, and {what}."
    if ledger.excluded_attempts:
        attempts, whole = ledger.excluded_attempts, ledger.excluded_transactions
        what = f"{were(attempts, 'attempt')} excluded"
        if whole and changed.whole:
            what = f"{plural(whole, 'transaction')} ({plural(attempts, 'attempt')} in all)"
            what += f" {was(whole)} excluded"
        elif whole:
            what += f" (among them, {plural(whole, 'whole transaction')})"
        effect = errors_text(errors_removed(changed.exclusions))
        yield what + (f", which {effect}." if effect else ".")
    if effect := errors_text(errors_removed(changed.amendments)):
        yield f"Corrections to the records {effect}."
    if ledger.skipped_rows:
        yield f"{were(ledger.skipped_rows, 'row')} skipped as unreadable, and never recorded."
    if (gone := audit.removed.withdrawn).attempts or not gone.complete:
        some = (
            plural(gone.attempts, "attempt") if gone.complete else "attempts that were not counted"
        )
        imports = were(ledger.withdrawn_imports, "imported file")
        yield f"{imports} withdrawn, which removed {some}."
    if deleted := audit.removed.deleted.transactions:
        yield f"{were(deleted, 'old transaction')} deleted under the retention period."
    if audit.verdicts_as_planned is None and any(not each.first for each in audit.revisions):
        yield "The plan was revised after collection began, but not its requirements or policies."


def errors_text(fewer: Mapping[str, int]) -> str:
    """Such as "removed 2 false accepts and added 1 false reject"."""
    sides = {
        verb: [plural(abs(n), kind) for kind, n in fewer.items() if n * sign > 0]
        for verb, sign in (("removed", 1), ("added", -1))
    }
    return ", and ".join(f"{verb} {cells.joined(some)}" for verb, some in sides.items() if some)
