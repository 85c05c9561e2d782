"""The field's terms, for a client: notes on abbreviations, and a glossary."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from biotrial.analysis.plots.chart import Chart
from biotrial.analysis.report.document import Block, Bullets, Cell, Facts, Paragraph, Table, Tiles

ABBREVIATIONS = {
    "APCER": (
        "attack presentation classification error rate",
        "The share of attack attempts that the attack detector took for a real person",
    ),
    "APNRR": (
        "attack presentation non-response rate",
        "The share of attack attempts on which the detector gave no answer",
    ),
    "BPCER": (
        "bona fide presentation classification error rate",
        "The share of real people's attempts that the detector took for attacks",
    ),
    "BPNRR": (
        "bona fide presentation non-response rate",
        "The share of real people's attempts on which the detector gave no answer",
    ),
    "CIR": (
        "correct identification rate",
        "The share of enrolled people's searches that found them",
    ),
    "CMC": (
        "cumulative match characteristic",
        "How often the right person is first, in the top two, and so on, in a search's list",
    ),
    "D-EER": ("detection equal error rate", "The detector's error rate where its two are equal"),
    "DET": ("detection error trade-off", "A curve of one error rate against the other"),
    "EER": (
        "equal error rate",
        "The error rate at the threshold where false matches and false non-matches are as likely",
    ),
    "FAR": ("false accept rate", "The share of impostor transactions that were accepted"),
    "FMR": ("false match rate", "The share of impostors' samples that matched"),
    "FNIR": (
        "false negative identification rate",
        "The share of enrolled people's searches that did not find them",
    ),
    "FNMR": ("false non-match rate", "The share of genuine samples that did not match"),
    "FPIR": (
        "false positive identification rate",
        "The share of searches by people who were not enrolled that returned someone",
    ),
    "FRR": ("false reject rate", "The share of genuine transactions that were not accepted"),
    "FTA": ("failure-to-acquire rate", "The share of attempts that gave no usable sample"),
    "FTE": ("failure-to-enrol rate", "The share of people who tried to enrol and could not"),
    "GFAR": ("generalised false accept rate", "FAR, allowing for people who could not enrol"),
    "GFRR": ("generalised false reject rate", "FRR, with those who could not enrol as rejected"),
    "IAPAR": (
        "impostor attack presentation accept rate",
        "The share of attack transactions that the whole system accepted",
    ),
    "ROC": ("receiver operating characteristic", "A curve of true matches against false matches"),
}
# Each with what finds it in the text.
_WORDS = {
    ("95th percentile", "95th percentile"): "The time within which 95 of 100 transactions ended",
    ("Acquisition", "acqui"): "The capture of a usable sample, such as an image of a face",
    ("Attempt", "attempt"): "One presentation to the sensor, such as one look at the camera",
    ("Enrolment", "enrol"): "Registering a person, by storing a reference of their face or finger",
    ("Gallery", "gallery"): "All the enrolled people among whom a search looks",
    ("Genuine", "genuine"): "Made by a person as themselves. The standards say “mated”",
    ("Impostor", "impostor"): (
        "Made by someone with no right to be accepted, who does not try to imitate anyone. The "
        "standards say “non-mated”"
    ),
    ("Median", "median"): "The middle value: half are lower, and half are higher",
    ("Non-match", "non-match"): "A comparison that did not recognise the person",
    ("Offline", "offline"): "Compared after the visits, from stored samples",
    ("Policy", "policy"): "The rules of a decision, such as the attempts allowed and the threshold",
    ("Presentation attack", "attack"): (
        "An effort to fool the system, with a photograph or a mask for example. The standards "
        "call each kind a “species”, and a real person's attempt “bona fide”"
    ),
    ("Reference", "reference"): "What is stored at enrolment, and later compared with samples",
    ("Search", "search"): "A transaction in which the system must find out who the person is",
    ("Threshold", "threshold"): "The score that a comparison must reach to count as a match",
    ("Transaction", "transaction"): "All that a person does to get one decision, retries included",
    ("Undetermined", "undetermined"): "The records cannot tell how it ended, or would have ended",
    ("Verification", "verification"): "A transaction in which the system checks a claimed identity",
}
_ABBREVIATION = re.compile(rf"(?<![\w-])({'|'.join(ABBREVIATIONS)})(?![A-Za-z])")


def explained(parts: Mapping[str, Iterable[Block]]) -> dict[str, list[Block]]:
    """An abbreviation that is first used with no name beside it gets a note there."""
    known: set[str] = set()

    def noted(block: Block) -> Iterator[Block]:
        text = _text(block)
        new = [each for each in dict.fromkeys(_ABBREVIATION.findall(text)) if each not in known]
        known.update(new)
        bare = (each for each in new if f"({each})" not in text)
        note = " ".join(f"{each} is the {ABBREVIATIONS[each][0]}." for each in bare)
        if note and isinstance(block, Table):
            yield replace(block, notes=[*block.notes, note])
        elif note and isinstance(block, Chart):
            yield replace(block, caption=f"{block.caption} {note}")
        elif note and isinstance(block, Paragraph):
            yield replace(block, text=f"{block.text} {note}")
        else:
            yield from [block, Paragraph(note)] if note else [block]

    return {title: [it for each in some for it in noted(each)] for title, some in parts.items()}


def glossary(parts: Mapping[str, Iterable[Block]]) -> Iterator[Block]:
    """Of the terms that these parts use."""
    text = " ".join(_text(block) for blocks in parts.values() for block in blocks)
    used, lower = {*_ABBREVIATION.findall(text)}, text.lower()
    rows = [(term, Cell(f"{said}.")) for (term, sign), said in _WORDS.items() if sign in lower]
    rows += [
        (short, Cell(f"{name.capitalize()}. {said}."))
        for short, (name, said) in ABBREVIATIONS.items()
        if short in used
    ]
    yield Facts(sorted(rows, key=lambda row: row[0].casefold()))


def _text(block: Block) -> str:
    def of(cells: Iterable[Cell]) -> list[str]:
        return [f"{cell.text} {cell.detail}" for cell in cells]

    match block:
        case Paragraph():
            return f"{block.lead} {block.text}"
        case Bullets():
            return " ".join(block.items)
        case Tiles():
            return " ".join(f"{tile.label} {tile.cell.detail}" for tile in block.tiles)
        case Table():
            body = of(cell for row in block.rows for cell in row)
            return " ".join([block.title, *block.headings, *body, *block.notes])
        case Chart():
            return " ".join([block.title, block.caption, *block.columns])
    return ""
