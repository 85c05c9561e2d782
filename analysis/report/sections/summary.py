"""The first page of a scenario report, for someone who will read no other."""

from collections.abc import Iterator, Mapping

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.attacks import worst_text
from biotrial.analysis.measures.measure import GROUPS, SUMMARY
from biotrial.analysis.measures.rates import MATED, NON_MATED, OF_ACQUIRED
from biotrial.analysis.measures.table import listed, main_rates
from biotrial.analysis.percentages import percent
from biotrial.analysis.report import cells, side_by_side, tables
from biotrial.analysis.report.cells import joined, rate_tile
from biotrial.analysis.report.document import (
    Block,
    Bullets,
    Cell,
    Heading,
    Paragraph,
    Table,
    Tile,
    Tiles,
)
from biotrial.analysis.report.sections import changes, offline, recognition, removals, requirements
from biotrial.analysis.report.study import Study
from biotrial.analysis.results import Analysis, Figures
from biotrial.analysis.wording import people_text, rate_text, reason_text, seconds_text
from biotrial.schema.errors import plural
from biotrial.schema.vocabulary import Kind

MOST_DEVICES = 4
MOST_TOLD = 2  # systems, whose main results are also put into sentences
FEW_PEOPLE = 25  # the smallest crew that any FIDO level accepts


def summary(study: Study) -> Iterator[Block]:
    analysis = study.analysis
    yield Paragraph(_tested(study), lead="What was tested.")
    yield from removals.left_out(study)
    if study.unlike:
        yield from _each_system(study)
        yield from changes.beside_verdicts(study)
        yield from requirements.verdicts(analysis)
    else:
        if found := _found(analysis):
            yield Paragraph(found, lead="What was found.")
        yield Tiles(list(_tiles(study))[:9])
        yield from changes.beside_verdicts(study)
        yield from requirements.verdicts(analysis)
        if not analysis.requirements and 0 < len(analysis.devices) <= MOST_DEVICES:
            yield from _devices(analysis)
        yield from recognition.systems(study)
    yield from cautions([*_limits(study), *removals.cautions(study, analysis.notes)])


def _each_system(study: Study) -> Iterator[Block]:
    analysis, systems = study.analysis, study.analysis.unlike_systems
    said = [_errors_of(name, own) for name, own in systems.items() if len(systems) <= MOST_TOLD]
    said = said or ["Each system's error rates and times are given below, side by side."]
    if found := " ".join(filter(None, [*said, *_worst_attacks(analysis)])):
        yield Paragraph(found, lead="What was found.")
    # The first page has room for the detector's rates and the EER only in the place of others.
    rates = [each for each in main_rates(*systems.values()) if each.section != "pad"]
    rates = rates or main_rates(*systems.values(), shown=GROUPS)
    yield from side_by_side.on_a_page(analysis, rates, "Median time", "Capacity per hour")


def _errors_of(name: str, figures: Figures) -> str:
    said = [
        f"{rate_text(figure)} of {plural(figure.trials or 0, noun)} were {fate}"
        if figure.errors or figure.undetermined
        else f"none of {plural(figure.trials or 0, noun)} was {fate}"
        for each in main_rates(figures)
        if each.saying and each.section != "offline"
        for figure, (noun, fate) in [(each.of(figures), each.saying)]
    ]
    return f"On {name}, {joined(said)}." if said else ""


def cautions(notes: list[str]) -> Iterator[Block]:
    if notes:
        yield Heading("Read with care")
        yield Bullets(notes)


def _tested(study: Study) -> str:
    plan, counts, analysis = study.dataset.plan, study.analysis.counts, study.analysis
    names = [name for name in study.device_names if name] or list(plan.devices)[: counts.devices]
    noun = f"{plan.modality or 'biometric'} system"
    if counts.devices == 1 and len(analysis.systems) > 1:
        names = list(analysis.systems)
    names = list(study.unlike) or names
    number = len(study.unlike) or max(counts.devices, len(names))
    systems = f"one {noun}" if number == 1 else plural(number, noun)
    systems += f" ({cells.listing(names, 6)})" if names else ""
    said = [cells.sentence(systems)]
    if counts.transactions:
        work = plural(counts.transactions, "transaction")
        who = people_text(counts, "person")
        said.append(
            cells.sentence(f"{who} made {work}" if who else f"the records hold {work}")[:-1]
            + f", with {plural(counts.attempts, 'attempt')} in all. A transaction is one person's "
            "turn at a device, retries included."
        )
    if study.dataset.recognition.any():
        rules = "" if study.unlike else cells.rules_text(analysis.policy)
        if analysis.policy.replayed:
            under = f"this policy: {rules}" if rules else "the policies given under “The test”"
            said.append(f"The outcomes are recalculated from the attempts, under {under}.")
        elif rules and main_rates(analysis) and not analysis.policy.varies:
            said.append(f"The policy was: {rules}.")
    return " ".join(said)


def _found(analysis: Analysis) -> str:
    rates, several = main_rates(analysis), analysis.counts.devices > 1
    said = [_saying(each.of(analysis), *each.saying) for each in rates if each.saying]
    if any(each.kind == Kind.IDENTIFY and each.trials in (MATED, NON_MATED) for each in rates):
        said.append(cells.search_sentence(analysis.identification))
    if (fte := analysis.enrolment.fte).measurable:
        said.append(_enrolment(fte, several=several))
    if (bpcer := analysis.pad.bpcer).measurable:
        said.append(_saying(bpcer, "attempt", "taken for an attack", " by real people"))
    if not said and (eer := analysis.scores.eer).measurable:
        said.append(
            "At the threshold where false matches and false non-matches are equally likely, "
            f"{rate_text(eer)} of comparisons go wrong."
        )
    if said and several:
        said.append("These figures are for all the devices together.")
    return " ".join([*said, *_worst_attacks(analysis)])


def _enrolment(fte: Figure, *, several: bool) -> str:
    """On several devices, a person counts once on each, so the count is not one of people."""
    if not (fte.errors or fte.undetermined):
        return "Everyone who tried to enrol succeeded."
    if several:
        return _saying(fte, "enrolment", "unsuccessful", " of a person on a device")
    return _saying(fte, "person", "unable to enrol", " who tried")


def _worst_attacks(analysis: Analysis) -> Iterator[str]:
    worst, missed = analysis.worst_attack, analysis.pad.worst
    if worst.iapar.measurable:
        which = f" of the most successful kind ({worst_text(worst)})"
        yield _saying(worst.iapar, "attack", "accepted", which)
    if missed.apcer.measurable:
        which = f" of the kind hardest to detect ({worst_text(missed)})"
        yield _saying(missed.apcer, "attack attempt", "taken for a real person", which)


def _saying(figure: Figure, noun: str, fate: str, which: str = "") -> str:
    errors, more = figure.errors or 0, figure.undetermined or 0
    number = f"{errors:,} to {errors + more:,}" if more else f"{errors:,}"
    share = f"{number} ({rate_text(figure)})" if errors + more else "none"
    verb = "were" if errors + more > 1 else "was"
    return f"Of {plural(figure.trials or 0, noun)}{which}, {share} {verb} {fate}."


def _tiles(study: Study) -> Iterator[Tile]:
    analysis = study.analysis
    # A scenario test is expected to give these, so the first page says why if it does not.
    expected = [
        each
        for each in listed(analysis, SUMMARY)
        if each.trials in (MATED, NON_MATED) and each.applies(analysis) and not study.operational
        if each.key != "verification.far" or not analysis.offline.far.measurable
    ]
    rates = dict.fromkeys([*expected, *main_rates(analysis), *main_rates(analysis, shown=GROUPS)])
    for each in rates:
        yield rate_tile(each.label(analysis), each.of(analysis), analysis.confidence)
    if (times := tables.main_times(analysis)).count:
        detail = f"{plural(times.count, 'transaction')}\n95% within {seconds_text(times.p95)}"
        yield Tile("Median time", Cell(seconds_text(times.median), detail, times.median))
    if (capacity := analysis.throughput.capacity_per_hour).measurable:
        detail = "transactions an hour,\nif used without a pause"
        yield Tile(
            "Capacity of one device", Cell(cells.per_hour(capacity).text, detail, capacity.value)
        )
    if not rates:
        yield Tile("Transactions", cells.count(analysis.counts.transactions))


def _devices(analysis: Analysis) -> Iterator[Table]:
    if rates := main_rates(analysis)[:2]:
        headings = [text for each in rates for text in (each.column, "Count", "Interval")]
        rows = [
            [Cell(name), *(cell for each in rates for cell in cells.rate_columns(each.of(own)))]
            for name, own in analysis.devices.items()
        ]
        yield Table("Each device", ["Device", *headings], rows)


def _limits(study: Study) -> Iterator[str]:
    analysis = study.analysis
    if 0 < analysis.counts.subjects < FEW_PEOPLE and not analysis.counts.unnamed:
        people = plural(analysis.counts.subjects, "person")
        yield (
            f"Only {people} took part, so other people's results may be very different. The "
            "intervals show by how much."
        )
    if conditions := study.conditions_text():
        yield f"This report covers only the records in which {conditions}."
    systems: Mapping[str, Figures] = analysis.unlike_systems or {"": analysis}
    for system, own in systems.items():
        yield from _reservations(own, f" on {system}" * bool(system))
    if short := [name for name, own in systems.items() if offline.too_few_attempts(own)]:
        where = f" on {cells.listing(short, 6)}" * bool(analysis.unlike_systems)
        yield (
            f"The offline false accept rate{where} comes from stored transactions, which hold "
            "fewer attempts than are allowed. An impostor who used them all would succeed more "
            "often."
        )


def _reservations(figures: Figures, where: str) -> Iterator[str]:
    for measure in main_rates(figures):
        name, figure = measure.name + where, measure.of(figures)
        if OF_ACQUIRED in (figure.caution or ""):
            yield f"{name}: {cells.caution_text(OF_ACQUIRED)}."
        if figure.undetermined:
            yield f"{name}: this is given as a range, because {reason_text(figure.why)}."
        elif figure.errors == 0 and figure.high and measure.saying:
            high = percent(figure.high)
            yield f"{name}: no error was seen, but the true rate could be up to {high}."
