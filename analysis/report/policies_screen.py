"""Policies side by side, as a terminal shows them."""

from collections.abc import Callable, Sequence

from biotrial.analysis.measures.table import MEASURES
from biotrial.analysis.report.document import Cell, Document, Paragraph, Table, screen
from biotrial.analysis.thresholds.policies import Policies, Tried
from biotrial.analysis.wording import per_hour_text, percent, rate_text, seconds_text
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import plural

ROWS_ON_SCREEN = 15


def policies_screen(found: Policies, *, every: bool = False) -> Document:
    best, passes, notes = found.recommended, found.rates[1].upper(), []
    shown, tried = found.policies if every else _on_screen(found), len(found.policies)
    noun = "policy" if tried == 1 else "policies"
    title = f"{'SIMULATED: ' * found.simulated}{tried:,} {noun} replayed"
    if len(shown) < tried:
        title = Message(
            title, Advice("; ", Option("all"), f" shows the other {tried - len(shown):,}")
        )
    if shown[0].far.measurable:
        notes.append(
            Paragraph(f"The bound on {passes} is one-sided, at {found.confidence.level * 100:g}%.")
        )
    if any(each.frr.undetermined or each.far.undetermined for each in shown):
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


def _table(found: Policies, shown: Sequence[Tried]) -> Table:
    first, timed = shown[0], any(each.mean_time.measurable for each in shown)
    misses = next(each.column for each in MEASURES.values() if each.field == found.rates[0])
    columns: list[tuple[str, object, Callable[[Tried], str]]] = [
        ("Threshold", first.threshold is not None, lambda t: f"{t.threshold:.10g}"),
        ("Tries", True, lambda t: str(t.max_attempts)),
        ("Limit", first.time_limit, lambda t: f"{t.time_limit:g} s"),
        (misses, first.frr.measurable, lambda t: rate_text(t.frr)),
        (found.rates[1].upper(), first.far.measurable, lambda t: rate_text(t.far)),
        (
            "Bound",
            first.far.measurable,
            lambda t: "" if t.far.high is None else percent(t.far.high),
        ),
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
