"""The operational report: its sections, its first page, its sites and its methods."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta

from biotrial.analysis.dataset.levels import natural
from biotrial.analysis.monitoring.results import Operations
from biotrial.analysis.monitoring.service import Service
from biotrial.analysis.monitoring.wording import COLUMNS, device_text
from biotrial.analysis.report import cells
from biotrial.analysis.report.cells import joined, moment_text
from biotrial.analysis.report.document import Block, Cell, Facts, Paragraph, Table, Tile, Tiles
from biotrial.analysis.report.sections import (
    changes,
    flow,
    groups,
    recognition,
    removals,
    requirements,
    site_alerts,
    site_figures,
    site_service,
    truth,
)
from biotrial.analysis.report.sections.site_words import (
    RATES,
    SiteStudy,
    available_cell,
    count_text,
    rate_cell,
)
from biotrial.analysis.report.sections.summary import cautions
from biotrial.analysis.report.study import Study
from biotrial.analysis.requirements import NOT_MET
from biotrial.analysis.wording import rate_text, seconds_text
from biotrial.schema.errors import plural
from biotrial.schema.vocabulary import Kind

SITES_ON_FIRST_PAGE = 5
NARRATIVE = {"organisation": "Run by", "guidance": "How people are guided"}


def parts(study: Study, done: Operations, service: Service) -> dict[str, Iterable[Block]]:
    report, enrols = SiteStudy(study, done, service), study.dataset.of_kind(Kind.ENROL).any()
    return {
        "Summary": _summary(report),
        "Sites": _sites(report) if len(done.sites) > SITES_ON_FIRST_PAGE else (),
        site_alerts.TITLE: site_alerts.section(report),
        "Availability": site_service.availability(report),
        "Service limits": site_service.limits(report),
        "Requirements": requirements.evidence(study.analysis),
        "Against the period before": site_figures.change(report),
        "Traffic": site_figures.traffic(report),
        "Rejections": site_figures.rejections(report),
        "Times": site_figures.times(report),
        "Devices": site_figures.devices(report),
        "Enrolment": recognition.enrolment(study) if enrols else (),
        "Verification": recognition.verification(study) if study.has_truth else (),
        "Identification": recognition.identification(study) if study.has_truth else (),
        "Presentation attacks": recognition.attacks(study),
        "Groups": groups.groups(study),
        "The installation": _installation(report),
        "Records": flow.flow(study),
        "Ground truth from scans": truth.scans(study.analysis.truth),
    }


def _summary(report: SiteStudy) -> Iterator[Block]:
    study = report.study
    yield from site_alerts.headline(report)
    yield Paragraph(" ".join(_found(report)), lead="In this period.")
    yield from removals.left_out(study)
    yield Tiles([*_tiles(report)])
    yield from changes.beside_verdicts(study)
    yield from site_service.headline(report)
    if study.analysis.requirements:
        yield from requirements.verdicts(study.analysis)
    if report.several_sites:
        yield from _sites(report, SITES_ON_FIRST_PAGE)
    # The two analyses open some notes with the same sentence.
    notes = {n.partition(". ")[0]: n for n in (*study.analysis.notes, *report.done.notes)}
    notes = {start: note for start, note in notes.items() if not start.startswith("Card or PIN")}
    yield from cautions([*_reservations(report), *removals.cautions(study, notes.values())])


def _found(report: SiteStudy) -> Iterator[str]:
    done, whole = report.done, report.done.site
    used = [own.site for own in done.devices.values() if own.transactions or own.fallbacks]
    places, sites = len({*used} - {None}), ""
    if len(done.sites) > 1:
        sites = f" at {places:,} of the" if places < len(done.sites) else " at"
        sites += f" {len(done.sites):,} sites"
    cards = f" and {whole.fallbacks:,} by card or PIN" * bool(whole.fallbacks)
    transactions = plural(whole.transactions, "biometric transaction")
    yield f"{plural(len(used), 'device')}{sites} handled {transactions}{cards}."
    yield "A transaction is one person's turn at a device, with any retries."
    if not (rejected := whole.rejection_rate).measurable:
        return
    number, _, trials = count_text(rejected).partition(" of ")
    among = f"the {trials}" + " biometric ones" * bool(cards)
    if rejected.trials != whole.transactions:
        yield (
            f"Only {trials} of them count towards the rejection rate: the rest come from logs that "
            "cannot show a failure, or from known impostors."
        )
        among = f"those {trials}"
    said = f"Of {among}, {number} {'was' if number == '1' else 'were'} rejected"
    said += f" ({rate_text(rejected)})"
    alike = site_figures.comparable(report.service.overall)
    if alike and done.previous and (before := done.previous.site.rejection_rate).measurable:
        said += f", against {count_text(before)} ({rate_text(before)}) in the period before"
    yield f"{said}."


def _tiles(report: SiteStudy) -> Iterator[Tile]:
    whole, found = report.done.site, report.service.overall.availability
    if (available := available_cell(found)) is cells.UNMEASURED:
        available = Cell(available.text, cells.sentence(found.share.why), tone="muted")
    figure = available.text.removeprefix("at most ")
    label = "Availability" + ", at most" * (figure != available.text)
    yield Tile(label, replace(available, text=figure))
    for key in ("rejection_rate", "first_attempt_success"):
        if (figure := getattr(whole, key)).measurable:
            cell = rate_cell(figure)
            yield Tile(RATES[key], Cell(cell.text, f"{cell.detail} transactions", cell.value))
        elif key == "rejection_rate":
            yield cells.rate_tile(RATES[key], figure, report.study.analysis.confidence)
    if time := whole.time if whole.time.count else None:
        detail = f"of {time.count:,} timed; 95% within {seconds_text(time.p95)}"
        yield Tile(
            COLUMNS["time.median"].name, Cell(seconds_text(time.median), detail, time.median)
        )


def _reservations(report: SiteStudy) -> Iterator[str]:
    study, done = report.study, report.done
    if study.where:
        yield f"Only records in which {study.conditions_text()} are analysed."
    if done.site.rejection_rate.measurable and not study.has_truth:
        yield (
            "Rejections include people who were rightly refused. The log does not say who really "
            "came, so wrong acceptances cannot be counted."
        )
    if (share := report.service.overall.availability.share).at_most is not None:
        yield f"Availability may be lower than stated, because {share.reason}."
    first, last = map(study.clock.moment, study.span) if study.span else (done.start, done.end)
    margin, zone = max((done.end - done.start) / 7, timedelta(days=1)), done.end.tzinfo
    if first - done.start > margin:
        yield f"The period has no records before {moment_text(first.astimezone(zone))}."
    if done.end - last > margin:
        yield (
            f"The period has no records after {moment_text(last.astimezone(zone))}. If the log "
            "merely ends there, any silence from then on is no fault of the devices."
        )
    alerting = {alert.device for alert in done.alerts}
    if idle := [
        device_text(name)
        for name, own in done.devices.items()
        if not (own.transactions or own.fallbacks or name in alerting)
    ]:
        yield f"There were no transactions at {joined(idle, 4)}."


def _sites(report: SiteStudy, most: int | None = None) -> Iterator[Table]:
    done, service, found = report.done, report.service, site_alerts.faults(report)
    faults = {site: [f for f in found if f.alerts[0].site == site] for site in done.sites}

    def need(site: str) -> tuple[object, ...]:
        own, level = faults[site], service.sites[site]
        return (
            found.index(own[0]) if own and own[0].standing else len(found),
            site_service.worst(level) != NOT_MET,
            -level.availability.lost_hours / (level.availability.due_hours or 1),
            -len(own),
            -(done.sites[site].rejection_rate.value or 0),
            natural(site),
        )

    rows = []
    for site in sorted(done.sites, key=need)[:most]:
        standing = sum(bool(fault.standing) for fault in faults[site])
        tally = [f"{standing:,} open"] * bool(standing)
        tally += [f"{len(faults[site]) - standing:,} ended"] * (len(faults[site]) > standing)
        own, level = done.sites[site], service.sites[site]
        rejected, available = rate_cell(own.rejection_rate), available_cell(level.availability)
        rows.append(
            [
                Cell(site),
                Cell(", ".join(tally) or "none", tone="bad" if standing else "plain"),
                site_service.word(worst) if (worst := site_service.worst(level)) else Cell(""),
                Cell(available.text, value=available.value, tone=available.tone),
                Cell(rejected.text, value=rejected.value, tone=rejected.tone),
                Cell(rejected.detail or plural(own.transactions, "transaction")),
            ]
        )
    headings = ["Site", "Faults", "Service limits", "Availability", "Rejected", "Count"]
    if not service.overall.verdicts:
        headings, rows = headings[:2] + headings[3:], [row[:2] + row[3:] for row in rows]
    title, notes = "Sites, the most in need first", []
    if len(rows) < len(done.sites):
        title = f"The {len(rows)} sites most in need, of {len(done.sites):,}"
    elif most is None:
        notes = ["Sites are ranked by open faults, then missed limits, time lost and rejections."]
    if loose := sum(own.site is None for own in done.devices.values()):
        notes.append(f"Left out: {plural(loose, 'device')} with no site.")
    yield Table(title, headings, rows, len(headings) - 3, notes)


def _installation(report: SiteStudy) -> Iterator[Block]:
    """What the plan says of it."""
    plan, done = report.study.dataset.plan, report.done
    facts = {"Biometric": plan.modality}
    facts |= {NARRATIVE.get(name, name.capitalize()): text for name, text in plan.narrative}
    described: dict[str, list[str]] = {}
    for name in done.devices:
        if name in plan.devices and (description := plan.devices[name].description):
            described.setdefault(description, []).append(name)
    facts["Devices"] = "\n".join(f"{joined(own, 4)}: {text}" for text, own in described.items())
    facts["Time zone"] = done.timezone
    if report.several_zones:
        facts["Time zone"] = (
            f"The period and its days are those of {done.timezone}. Faults, outages and hours of "
            "use follow each site's own clock."
        )
    if not report.several_sites and (site := plan.sites.get(next(iter(done.sites), ""))):
        days = site.closed_days(done.start.date(), (done.end - timedelta(seconds=1)).date())
        facts["Holidays and closed days"] = joined([*map(cells.day_text, days)], 20)
    yield Facts([(name, Cell(text)) for name, text in facts.items() if text])
