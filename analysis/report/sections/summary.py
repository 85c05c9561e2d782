"""The first page of a scenario report, for someone who will read no other."""

from collections.abc import Iterator

from biotrial.analysis.figure import Figure
from biotrial.analysis.report import cells
from biotrial.analysis.report.cells import joined, plural, rate_tile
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
from biotrial.analysis.report.names import TERMS, main_rates
from biotrial.analysis.report.sections import requirements
from biotrial.analysis.report.study import Study, pick
from biotrial.analysis.results import Analysis
from biotrial.analysis.wording import percent, policy_text, rate_text, seconds_text
from biotrial.schema.vocabulary import Kind

MOST_DEVICES = 4
FEW_PEOPLE = 25  # the smallest crew that any FIDO level accepts
SAYINGS = {
    "verification.frr": "{} of genuine users' transactions were rejected",
    "verification.rejection_rate": "{} of transactions were rejected",
    "verification.far": "{} of impostors' transactions were accepted",
    "identification.fnir": "{} of searches by enrolled people failed to find them",
    "identification.rejection_rate": "{} of searches were rejected",
    "identification.fpir": "{} of searches by people not enrolled returned someone",
}


def summary(study: Study) -> Iterator[Block]:
    analysis = study.analysis
    yield Paragraph(_tested(study), lead="What was tested.")
    if found := _found(analysis):
        yield Paragraph(found, lead="What was found.")
    yield Tiles(list(_tiles(study))[:9])
    yield from requirements.verdicts(analysis)
    if not analysis.requirements and 0 < len(analysis.devices) <= MOST_DEVICES:
        yield from _devices(analysis)
    yield from cautions([*_limits(study), *analysis.notes])


def cautions(notes: list[str]) -> Iterator[Block]:
    if notes:
        yield Heading("Read with care")
        yield Bullets(notes)


def _tested(study: Study) -> str:
    plan, counts, analysis = study.sample.plan, study.analysis.counts, study.analysis
    names = [name for name in study.device_names if name] or list(plan.devices)[: counts.devices]
    noun = f"{plan.modality or 'biometric'} system"
    systems = f"one {noun}" if counts.devices == 1 else plural(counts.devices, noun)
    systems += f" ({joined(names)})" if names else ""
    work = f"{plural(counts.transactions, 'transaction')} ({plural(counts.attempts, 'attempt')})"
    crew = f" by {plural(counts.subjects, 'person')}" if counts.subjects else ""
    said = [cells.sentence(f"{systems}, in {work}{crew}")]
    if study.sample.recognition.any():
        how, _, rules = policy_text(analysis.policy).partition(": ")
        said.append(f"Outcomes are {how.lower()}{' under this policy' * analysis.policy.replayed}:")
        said.append(f"{rules}.")
    return " ".join(said)


def _found(analysis: Analysis) -> str:
    rates = main_rates(analysis)
    parts = [SAYINGS[path].format(rate_text(rates[path])) for path in rates if path in SAYINGS]
    said = [f"{', and '.join(parts[at : at + 2])}." for at in range(0, len(parts), 2)]
    if (fte := analysis.enrolment.fte).measurable:
        each = ", counting each once per device" * (analysis.counts.devices > 1)
        said.append(f"{rate_text(fte)} of people could not enrol{each}.")
    if (worst := analysis.worst_attack).iapar.measurable:
        said.append(f"Attacks were accepted at most {rate_text(worst.iapar)} of the time.")
    if said and analysis.counts.devices > 1:
        said.append("These figures pool all the devices.")
    return " ".join(said)


def _tiles(study: Study) -> Iterator[Tile]:
    analysis, sample = study.analysis, study.sample
    rates: dict[str, Figure] = {}
    expected = {
        Kind.VERIFY: ("verification.frr", "verification.far"),
        Kind.IDENTIFY: ("identification.fnir", "identification.fpir"),
    }
    for kind, paths in expected.items():
        if not study.operational and sample.of_kind(kind).any():
            rates |= {path: pick(analysis, path) for path in paths}
    rates |= main_rates(analysis)
    if analysis.scores.eer.measurable:
        rates["scores.eer"] = analysis.scores.eer
    for path, figure in rates.items():
        yield rate_tile(TERMS[path].name, figure, analysis.confidence)
    if (worst := analysis.worst_attack).species:
        yield rate_tile(f"Worst attack: {worst.species}", worst.iapar, analysis.confidence)
    word = max(("verify", "identify"), key=lambda word: analysis.times[word].count)
    if (times := analysis.times[word]).count or (times := analysis.times["enrol"]).count:
        detail = f"{plural(times.count, 'transaction')}\n95% within {seconds_text(times.p95)}"
        yield Tile("Median time", Cell(seconds_text(times.median), detail, times.median))
    if (capacity := analysis.throughput.capacity_per_hour).measurable:
        detail = "transactions an hour,\nwith no gaps between people"
        yield Tile(
            "Capacity of one lane", Cell(cells.per_hour(capacity).text, detail, capacity.value)
        )
    if not rates:
        yield Tile("Transactions", cells.count(analysis.counts.transactions))


def _devices(analysis: Analysis) -> Iterator[Table]:
    if paths := list(main_rates(analysis))[:2]:
        headings = [text for path in paths for text in (TERMS[path].short, "Count", "Interval")]
        rows = [
            [Cell(name), *(cell for path in paths for cell in cells.rate_columns(pick(own, path)))]
            for name, own in analysis.devices.items()
        ]
        yield Table("Each device", ["Device", *headings], rows)


def _limits(study: Study) -> Iterator[str]:
    analysis = study.analysis
    if 0 < analysis.counts.subjects < FEW_PEOPLE:
        crew = plural(analysis.counts.subjects, "person")
        yield f"With only {crew}, the figures say little about anyone else: go by the intervals."
    if conditions := study.conditions():
        yield f"Only records with {joined(conditions, 20)} are analysed."
    for path, figure in main_rates(analysis).items():
        name = TERMS[path].short
        if figure.undetermined:
            yield f"{name} is given as a range, because {figure.reason}."
        elif figure.errors == 0 and figure.high and path in SAYINGS:
            yield f"{name}: none was seen, but the true rate could be up to {percent(figure.high)}."
