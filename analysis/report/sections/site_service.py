"""Availability, outages, and the verdicts on the plan's service limits."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from biotrial.analysis.dataset.levels import natural
from biotrial.analysis.monitoring.availability import Outage
from biotrial.analysis.monitoring.service import WORST_FIRST, ServiceLevel
from biotrial.analysis.monitoring.wording import COLUMNS, device_text
from biotrial.analysis.percentages import percent
from biotrial.analysis.report import cells
from biotrial.analysis.report.cells import joined, moment_text
from biotrial.analysis.report.document import Block, Bullets, Cell, Paragraph, Table
from biotrial.analysis.report.sections import requirements
from biotrial.analysis.report.sections.site_words import (
    MOST_LISTED,
    SiteStudy,
    available_cell,
    count_text,
    hours_text,
)
from biotrial.analysis.requirements import MET, NOT_MET, NOT_SHOWN, Verdict
from biotrial.analysis.uncertainty.derived import extremes
from biotrial.analysis.wording import verdict_text

TOGETHER = timedelta(hours=3)  # between the beginnings of one outage of several devices
SHARE_A_ROW = 5
CAUSES = {
    "unreachable": "Unreachable",
    "silence": "No transactions",
    "fallback": "Nobody recognised; cards or PINs used",
    "rejections": "Everyone rejected",
}
LIMITS = {
    "availability": "Availability",
    "rejection_rate": "Rejected",
    "fta": COLUMNS["fta"].name,
    "p95_time": f"{COLUMNS['time.p95'].name} (95th percentile)",
}


def outages(report: SiteStudy) -> list[list[Outage]]:
    """Those of one site that began together are one. The longest come first."""
    groups: list[list[Outage]] = []
    latest: dict[object, list[Outage]] = {}
    for each in report.service.outages:
        kind = report.done.devices[each.device].site, each.cause
        group = latest.get(kind)
        if not group or each.start - group[0].start > TOGETHER or _apart(each, group):
            group = latest[kind] = []
            groups.append(group)
        group.append(each)
    return sorted(groups, key=lambda group: -sum(each.hours for each in group))


def outage_start(group: Iterable[Outage]) -> datetime:
    """From when all of its devices were out."""
    firsts = {each.device: each.start for each in reversed([*group])}
    return max(firsts.values(), key=datetime.timestamp)


def _apart(outage: Outage, group: list[Outage]) -> bool:
    return any(each.end and each.end <= outage.start for each in group)


def availability(report: SiteStudy) -> Iterator[Block]:
    yield Paragraph(
        "Availability is the share of a device's hours of use in which it was not out of action. "
        "Its hours of use are those in which people usually come, less public holidays, closures "
        "and announced maintenance. An outage is a silence at a time that is usually busy, or a "
        "spell in which people came and the reader recognised none of them, even if a card or PIN "
        "let them through. A silence may also mean that the records were lost. A device that "
        "is checked over the network also has an outage whenever it does not answer."
    )
    yield from _devices(report)
    found = outages(report)
    shown = found[:MOST_LISTED] if report.several_sites else found
    if rows := [_outage(report, group) for group in shown]:
        notes = ["Time lost counts only this period's hours of use, added up over the devices."]
        notes[0] += " Times are those of each site." * report.several_zones
        notes += report.rest(len(found) - len(shown), "that were shorter")
        headings = ["Where", "What", "From", "To", "Time lost"]
        yield Table("Outages, the longest first", headings, rows, 4, notes)
    elif any(own.availability.share.measurable for own in report.service.devices.values()):
        yield Paragraph("The records show no outage.")


def _outage(report: SiteStudy, group: list[Outage]) -> list[Cell]:
    ends, hours = [each.end for each in group if each.end], sum(each.hours for each in group)
    over = len(ends) == len(group)
    return [
        report.place(sorted({each.device for each in group}, key=natural)),
        Cell(CAUSES[group[0].cause]),
        Cell(moment_text(outage_start(group))),
        Cell(moment_text(max(ends, key=datetime.timestamp)))
        if over
        else Cell("Not over", tone="bad"),
        Cell(hours_text(hours), value=hours),
    ]


def _devices(report: SiteStudy) -> Iterator[Block]:
    found = {name: own.availability for name, own in report.service.devices.items()}
    unseen: dict[str, list[str]] = {}
    for name, own in found.items():
        if own.reason:
            unseen.setdefault(own.reason, []).append(device_text(name))
    notes = [
        f"Outages could go unseen at {joined(names, 4)}, because {reason}."
        for reason, names in unseen.items()
    ]
    if not any(own.share.measurable for own in found.values()):
        why = cells.sentence(report.service.overall.availability.share.why)
        yield Paragraph(" ".join(notes) if len(unseen) > 1 else why, lead="Not measurable.")
        return
    title, names = "Availability of each device", [*found]
    if report.abridged:
        names = sorted(
            (name for name in found if found[name].lost_hours),
            key=lambda name: -found[name].lost_hours / found[name].due_hours,
        )
        notes += report.rest(len(names) - MOST_LISTED, "with outages")
        title, names = "Availability of the devices that had outages", names[:MOST_LISTED]
    number = Counter(each.device for each in report.service.outages)
    rows = []
    for name in names:
        own, share = found[name], available_cell(found[name])
        hours = [Cell(hours_text(h), value=h) for h in (own.due_hours, own.lost_hours)]
        seen = cells.count(number[name])
        if share is cells.UNMEASURED:  # its hours of use still count in the total
            hours, seen = [hours[0] if own.due_hours else Cell(""), Cell("")], Cell("")
        share = Cell(share.text, value=share.value, tone=share.tone)
        rows.append([report.place([name]), hours[0], seen, hours[1], share])
    if any(own.share.value is not None for own in found.values()):
        notes.insert(0, "A silence too short to affect about 25 people is not counted.")
    if any(row[1].text for row in rows):
        headings = ["Device", "Hours of use", "Outages", "Time lost", "Availability"]
        yield Table(title, headings, rows, notes=notes)
    else:
        yield from map(Paragraph, notes)


def _tally(levels: Iterable[ServiceLevel], limit: str) -> Counter[str]:
    return Counter(own.verdicts[limit].verdict for own in levels if limit in own.verdicts)


def word(verdict: str, detail: str = "") -> Cell:
    return Cell(verdict_text(verdict).capitalize(), detail, tone=requirements.TONES[verdict])


def worst(level: ServiceLevel) -> str | None:
    return min((v.verdict for v in level.verdicts.values()), key=WORST_FIRST.index, default=None)


def _limit(verdict: Verdict) -> str:
    if verdict.figure.startswith("times"):
        return f"at most {verdict.limit:g} s"
    return f"at {'least' if verdict.side == 'minimum' else 'most'} {verdict.limit * 100:.10g}%"


def headline(report: SiteStudy) -> Iterator[Block]:
    if not (verdict := worst(report.service.overall)):
        yield Paragraph("None was set, so there is no verdict on them.", lead="Service limits.")
        return
    said = []
    for name, own in report.service.overall.verdicts.items():
        devices = [
            device_text(device)
            for device, level in report.service.devices.items()
            if name in level.verdicts and level.verdicts[name].verdict == own.verdict
        ]
        judged = (tally := _tally(report.service.devices.values(), name)).total()
        where = joined(devices) if len(devices) < 4 else f"{len(devices):,} of {judged:,} devices"
        if len(devices) == judged > 1:
            where = "any device" if own.verdict == NOT_MET else "every device"
        if own.verdict == NOT_MET and tally[NOT_SHOWN]:
            where += f", and inconclusive at {tally[NOT_SHOWN]:,} more"
        said.append(f"{LIMITS[name]}, {_limit(own)}: {verdict_text(own.verdict)} at {where}.")
    leads = {MET: "All are met.", NOT_MET: "Not all are met.", NOT_SHOWN: "None is broken."}
    if any(verdict_text(NOT_SHOWN) in each for each in said):
        leads[verdict] += " “Inconclusive” means too little evidence to confirm that one is met."
    yield Paragraph(leads[verdict], lead="Service limits.")
    yield Bullets(said)


def limits(report: SiteStudy) -> Iterator[Block]:
    service = report.service
    if not (set_ := service.overall.verdicts):
        return
    yield Paragraph(
        "The limits hold for each device over the whole period, and the verdicts are about this "
        "period alone. “Inconclusive” means that the result is within the limit, but the device "
        "was used too little to be sure, or an outage could have gone unseen. A site meets a limit "
        "only if all its devices do."
    )
    rows = []
    for name, verdict in set_.items():
        tally = _tally(service.devices.values(), name)
        counts = [cells.count(tally[each]) for each in (MET, NOT_SHOWN, NOT_MET)]
        rows.append([Cell(LIMITS[name]), Cell(_limit(verdict)), *counts, word(verdict.verdict)])
    headings = ["Measure", "Limit", "Met", "Inconclusive", "Not met", "Verdict"]
    yield Table("The limits, and the number of devices with each verdict", headings, rows, left=2)
    columns = [LIMITS[name] for name in set_]
    if report.several_sites:
        ranked = sorted(service.sites, key=lambda site: (_rank(service.sites[site]), natural(site)))
        alike: dict[tuple[Cell, ...], list[str]] = {}
        for site in ranked:
            alike.setdefault(tuple(_of_site(report, site, name) for name in set_), []).append(site)
        rows = [[name, *found] for found, sites in alike.items() for name in _named(sites)]
        yield Table("Verdicts of each site", ["Site", *columns], rows, len(set_) + 1)
    names, title = [*service.devices], "Verdicts of each device"
    doubt = (
        "A short outage looks like a pause in traffic. The figure “at worst” is the availability "
        "if the longest pauses were really outages."
    )
    notes = [doubt] * ("availability" in set_)
    if report.abridged:
        names = [name for name in names if worst(service.devices[name]) == NOT_MET]
        names.sort(key=lambda name: -_excess(service.devices[name]))
        notes += report.rest(len(names) - MOST_LISTED, "that missed a limit")
        names, title = names[:MOST_LISTED], "Devices that missed a limit, the furthest first"
    if rows := [
        [report.place([name]), *(_of_device(service.devices[name], each) for each in set_)]
        for name in names
    ]:
        yield Table(title, ["Device", *columns], rows, len(set_) + 1, notes)


def _named(sites: list[str]) -> list[Cell]:
    """Many sites with the same verdicts share a row."""
    if len(sites) > SHARE_A_ROW:
        return [Cell(f"{len(sites):,} sites", joined(sites, len(sites)))]
    return [*map(Cell, sites)]


def _excess(level: ServiceLevel) -> float:
    """How many times what a limit allows was seen, at the worst."""
    found = ((max(extremes(each.estimate), default=0), each) for each in level.verdicts.values())
    return max(
        (1 - result) / (1 - each.limit) if each.side == "minimum" else result / each.limit
        for result, each in found
        if each.verdict == NOT_MET
    )


def _rank(level: ServiceLevel) -> list[int]:
    tally = Counter(each.verdict for each in level.verdicts.values())
    return [-tally[each] for each in WORST_FIRST]


def _of_site(report: SiteStudy, site: str, limit: str) -> Cell:
    own = [it for n, it in report.service.devices.items() if report.done.devices[n].site == site]
    if not (tally := _tally(own, limit)):
        return Cell("not in use", tone="muted")
    verdict = report.service.sites[site].verdicts[limit].verdict
    return word(verdict, f"{tally[verdict]:,} of {tally.total():,} devices" * (len(tally) > 1))


def _beside(share: float, limit: float) -> str:
    """98.96% must not read as 99.0% beside a limit of 99%."""
    return f"{share:.3%}" if percent(share) == percent(limit) else percent(share)


def _of_device(level: ServiceLevel, limit: str) -> Cell:
    if not (verdict := level.verdicts.get(limit)):
        return Cell("not in use", tone="muted")
    if limit == "availability":
        result, share = available_cell(level.availability).text, verdict.estimate
        if share.measurable:
            result = result.replace(percent(at := max(extremes(share))), _beside(at, verdict.limit))
        bound = "" if verdict.bound is None else _beside(verdict.bound, verdict.limit)
    else:
        result, bound = requirements.result_and_bound(verdict)[0].text, ""
        result += f", {count_text(verdict.estimate)}" * bool(verdict.estimate.trials)
    doubt = f"\nat worst {bound}" if bound and verdict.verdict != NOT_MET else ""
    if verdict.verdict == NOT_SHOWN and verdict.estimate.value is not None and not bound:
        doubt = "\ntoo few transactions"
    return word(verdict.verdict, result + doubt)
