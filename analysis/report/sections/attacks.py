"""Presentation attacks: how many succeeded, and how well the detectors told them apart."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.attacks import (
    DetectionPoints,
    WorstAttack,
    WorstDetection,
    worst_text,
)
from biotrial.analysis.measures.table import MEASURES
from biotrial.analysis.report import cells
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table
from biotrial.analysis.results import Analysis, Figures
from biotrial.analysis.wording import rate_text

IAPAR = (
    "A presentation attack tries to fool the system with a copy of someone, such as a photograph "
    "or a mask. The impostor attack presentation accept rate (IAPAR) is the share of attack "
    "transactions that were accepted. An attacker would use whatever works best, so each kind of "
    "attack is shown by itself."
)
DETECTION = (
    "An attack detector judges each attempt, and can err in two ways. It can take an attack for a "
    "real person: the attack presentation classification error rate (APCER). It can also take a "
    "real person for an attack: the bona fide presentation classification error rate (BPCER)."
)
METHOD = (
    "The measures of attacks follow the definitions of ISO/IEC 30107-3. The detector's rates count "
    "single attempts, including those of enrolment if it ran there. A failed capture on which it "
    "gave no answer counts as no response, and stays in the totals. Any other attempt with no "
    "answer is undetermined. A score equal to the detector's threshold counts as a real person. "
    "A worst case is one kind of attack on one device, with its own interval."
)


def headlines(analysis: Analysis) -> Iterator[tuple[str, Figure]]:
    """The worst figures of attacks, under names that say where they were found."""
    for key in ("worst_attack.iapar", "pad.worst.apcer"):
        if (figure := MEASURES[key].of(analysis)).measurable:
            yield MEASURES[key].label(analysis), figure


def accepted(analysis: Analysis) -> Iterator[Block]:
    if not analysis.attacks:
        return
    worst, several = analysis.worst_attack, len(analysis.attacks) + analysis.counts.devices > 2
    several |= bool(analysis.unlike_systems)
    yield Paragraph(IAPAR + _the_worst(worst, worst.iapar, "IAPAR") * several)
    table = cells.rate_rows(
        "Attacks accepted" + _pooled(analysis),
        ["Kind of attack", "IAPAR"],
        analysis.attacks,
        analysis.confidence,
    )
    apart, noun = analysis.unlike_systems, "system" if analysis.unlike_systems else "device"
    yield from [] if apart else [table]
    devices = {
        name: own.attacks for name, own in (apart or analysis.devices).items() if own.attacks
    }
    if apart or len(devices) > 1:
        rows = [
            [Cell("" if place else name), Cell(species), *cells.rate_columns(figure)]
            for name, own in devices.items()
            for place, (species, figure) in enumerate(own.items())
        ]
        headings = [noun.capitalize(), *table.headings]
        notes = cells.remarks(
            (f"{name}, {species}", figure)
            for name, own in devices.items()
            for species, figure in own.items()
        )
        yield Table(f"Attacks accepted by each {noun}", headings, rows, left=2, notes=notes)


def _pooled(analysis: Analysis) -> str:
    return ", on all devices together" * (analysis.counts.devices > 1)


def _the_worst(worst: WorstAttack | WorstDetection, figure: Figure, rate: str) -> str:
    if not (figure.value or figure.at_most):
        return ""
    return f" The highest {rate} here is {rate_text(figure)}, for {worst_text(worst)}."


def detected(analysis: Analysis) -> Iterator[Block]:
    found = analysis.pad
    if not found.presentations:
        return
    several = len(found.apcer) + analysis.counts.devices > 2
    yield Paragraph(DETECTION + _the_worst(found.worst, found.worst.apcer, "APCER") * several)
    bona_fide = (MEASURES[f"pad.{name}"] for name in ("bpcer", "bpnrr"))
    rates = {each.name: each.of(analysis) for each in bona_fide}
    rates |= {each.name: each.of(analysis) for each in MEASURES["pad.apcer"].members(analysis)}
    rates |= {each.name: each.of(analysis) for each in MEASURES["pad.apnrr"].members(analysis)}
    title = "Attack detection" + _pooled(analysis)
    each_device = [*_each_device(analysis)]
    if not (each_device and analysis.unlike_systems):
        yield cells.rate_rows(title, ["Measure", "Rate"], rates, analysis.confidence)
    yield from each_device
    if found.eer.measurable:
        names = (MEASURES[f"pad.{name}"] for name in DetectionPoints.__annotations__)
        worst = {each.name: each.of(analysis) for each in names}
        title = "The detector at other thresholds" + ", for the hardest kind of attack" * several
        table = cells.rate_rows(title, ["Measure", "Rate"], worst, analysis.confidence)
        pairs = zip(table.rows, worst.values(), strict=True)
        rows = [[*row, cells.score(figure.threshold)] for row, figure in pairs]
        yield replace(table, headings=[*table.headings, "Threshold"], rows=rows)
    elif found.scored:
        yield cells.why_not(found.eer, "The detector at other thresholds")
    yield from points(analysis)


def _each_device(analysis: Analysis) -> Iterator[Table]:
    devices = {name: own.pad for name, own in analysis.devices.items() if own.pad.presentations}
    rows, named = [], []
    for name, own in devices.items():
        sides = [("real people", own.bpcer, own.bpnrr)]
        sides += [(species, own.apcer[species], own.apnrr[species]) for species in own.apcer]
        named += [(f"{side} on {name}", each) for side, *figures in sides for each in figures]
        rows += [
            [Cell("" if place else name), Cell(side), *map(cells.rate, figures)]
            for place, (side, *figures) in enumerate(sides)
        ]
    if len(devices) > 1:
        headings = ["Device", "Presented with", "Judged wrongly", "No response"]
        notes = [cells.key(analysis.confidence), *cells.remarks(named)]
        yield Table("Attack detection by each device", headings, rows, left=2, notes=notes)


def points(analysis: Analysis) -> Iterator[Table]:
    """Of each species, or of each device and species where their scores are not pooled."""
    parts: Mapping[str, Figures] = {"": analysis} if analysis.pad.by_species else analysis.devices
    found = {
        " on ".join(filter(None, (species, device))): each
        for device, own in parts.items()
        for species, each in own.pad.by_species.items()
    }
    if len(found) > bool(analysis.pad.by_species):
        columns = {
            MEASURES[f"pad.{name}"].column: [cells.rate(vars(own)[name]) for own in found.values()]
            for name in DetectionPoints.__annotations__
        }
        title, key = "The detector at other thresholds, by attack", cells.key(analysis.confidence)
        yield from cells.side_by_side(title, "Attack", found, columns, key)
