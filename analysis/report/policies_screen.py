"""Policies side by side, as a terminal shows them."""

from collections.abc import Callable, Sequence

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.table import MEASURES
from biotrial.analysis.percentages import percent
from biotrial.analysis.report.document import Cell, Document, Paragraph, Table, screen
from biotrial.analysis.thresholds.policies import Policies, Tried
from biotrial.analysis.wording import per_hour_text, rate_text, seconds_text
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import plural

ROWS_ON_SCREEN = 15
OFFERED = "An offline transaction has only the attempts that its live one offered."


def policies_screen(found: Policies, *, every: bool = False) -> Document:
    best, passes, notes = found.recommended, found.rates[1].upper(), []
    shown, tried = found.policies if every else _on_screen(found), len(found.policies)
    noun = "policy" if tried == 1 else "policies"
    title = f"{'SIMULATED: ' * found.simulated}{tried:,} {noun} replayed"
    if len(shown) < tried:
        title = Message(
            title, Advice("; ", Option("all"), f" shows the other {tried - len(shown):,}")
        )
    if shown[0].far.measurable or shown[0].offline_far.measurable:
        notes.append(
            Paragraph(f"The bound on {passes} is one-sided, at {found.confidence.level * 100:g}%.")
        )
    if shown[0].offline_far.measurable:
        notes.append(Paragraph(OFFERED))
    if any(f.undetermined for each in shown for f in (each.frr, each.far, each.offline_far)):
        notes.append(
            Paragraph("A range means undetermined transactions, which the times leave out.")
        )
    if best and found.target_far:
        rules = [plural(best.max_attempts, "attempt")]
        rules += [] if best.threshold is None else [f"threshold {best.threshold:.10g}"]
        rules += [] if best.time_limit is None else [f"{best.time_limit:g} s allowed"]
        target = f"{passes} {percent(found.target_far)}"
        notes.append(Paragraph(f"* Recommended for {target}: {', '.join(rules)}.", tone="strong"))
    held_out = [_table(found, [found.held_out])] if found.held_out else []
    return screen(title, [_table(found, shown)], [*notes, Paragraph(found.note), *held_out])


def _on_screen(found: Policies) -> list[Tried]:
    """Evenly spaced thresholds, one of them the recommended."""
    thresholds = list(dict.fromkeys(each.threshold for each in found.policies))
    room = max(3, ROWS_ON_SCREEN * len(thresholds) // len(found.policies))
    step = -(-len(thresholds) // room)
    anchor = thresholds.index(found.recommended.threshold) if found.recommended else step // 2
    kept = set(thresholds[anchor % step :: step])
    return [each for each in found.policies if each.threshold in kept]


def _bound(figure: Figure) -> str:
    return "" if figure.high is None else percent(figure.high)


def _table(found: Policies, shown: Sequence[Tried]) -> Table:
    first, timed = shown[0], any(each.mean_time.measurable for each in shown)
    misses = next(each.column for each in MEASURES.values() if each.field == found.rates[0])
    columns: list[tuple[str, object, Callable[[Tried], str]]] = [
        ("Threshold", first.threshold is not None, lambda t: f"{t.threshold:.10g}"),
        ("Tries", True, lambda t: str(t.max_attempts)),
        ("Limit", first.time_limit, lambda t: f"{t.time_limit:g} s"),
        (misses, first.frr.measurable, lambda t: rate_text(t.frr)),
        (found.rates[1].upper(), first.far.measurable, lambda t: rate_text(t.far)),
        ("Bound", first.far.measurable, lambda t: _bound(t.far)),
        ("Offline FAR", first.offline_far.measurable, lambda t: rate_text(t.offline_far)),
        ("Its bound", first.offline_far.measurable, lambda t: _bound(t.offline_far)),
        ("Time", timed, lambda t: seconds_text(t.mean_time.value) * t.mean_time.measurable),
        ("Per hour", timed, lambda t: per_hour_text(t.capacity_per_hour) * t.mean_time.measurable),
        ("", True, lambda t: "*" * (t is found.recommended)),
    ]
    kept = {heading: text for heading, present, text in columns if present}
    rows = [
        [
            Cell(text(t), tone="strong" if t is found.recommended else "plain")
            for text in kept.values()
        ]
        for t in shown
    ]
    return Table("", [*kept], rows, left=0)
