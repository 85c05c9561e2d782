"""Error rates of enrolment, verification, identification and attacks."""

from collections.abc import Iterator

from biotrial.analysis.figure import Figure
from biotrial.analysis.measures.scores import Scores
from biotrial.analysis.report import cells, charts
from biotrial.analysis.report.cells import rate, rate_table
from biotrial.analysis.report.charts import drawable
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table
from biotrial.analysis.report.study import Study, pick
from biotrial.analysis.results import Analysis, Figures
from biotrial.analysis.wording import confidence_text, percent, rate_text, search_text
from biotrial.schema.errors import plural
from biotrial.schema.vocabulary import Kind


def _rates(study: Study, section: str, *names: str) -> dict[str, Figure]:
    return {f"{section}.{name}": pick(study.analysis, f"{section}.{name}") for name in names}


def enrolment(study: Study) -> Iterator[Block]:
    if study.dataset.of_kind(Kind.ENROL).any():
        rates = _rates(study, "enrolment", "fte", "fte_transactions", "fta")
        yield from rate_table("Enrolment", rates, study.analysis.confidence)


def verification(study: Study) -> Iterator[Block]:
    if not study.dataset.of_kind(Kind.VERIFY).any():
        return
    analysis = study.analysis
    found, confidence = analysis.verification, analysis.confidence
    names = ["frr", "far"]
    names += ["far_acquired"] * (found.far_acquired.trials != found.far.trials)
    names += ["rejection_rate"] * (found.rejection_rate != found.frr)
    names += ["gfrr", "gfar", "gfar_both_enrolled"] * analysis.enrolment.fte.measurable
    yield from rate_table("Transactions", _rates(study, "verification", *names), confidence)
    names = ["fta", "fta_mated", "fta_first", "fnmr", "fnmr_first", "fmr"]
    yield from rate_table("Single attempts", _rates(study, "verification", *names), confidence)
    if len(found.by_attempts) > 1:
        yield from _by_attempts(study)
        if analysis.counts.transactions >= cells.FEWEST_DRAWN:
            yield from drawable(charts.attempts(study, Kind.VERIFY))
    yield from cells.causes(found.causes, study.public_reasons(found.fta_reasons))
    yield from _concentration(study)


def _by_attempts(study: Study) -> Iterator[Block]:
    limits = study.analysis.verification.by_attempts
    columns = {}
    if limits[0].frr.measurable:
        columns["FRR, counted"] = [rate(limit.frr) for limit in limits]
        columns["FRR, first-order"] = [cells.share(limit.frr_first_order) for limit in limits]
    elif limits[0].rejection_rate.measurable:
        columns["Rejected"] = [rate(limit.rejection_rate) for limit in limits]
    if limits[0].far.measurable:
        columns["FAR, counted"] = [rate(limit.far) for limit in limits]
        columns["FAR, first-order"] = [cells.share(limit.far_first_order) for limit in limits]
    notes = [cells.key(study.analysis.confidence)]
    if any("first-order" in name for name in columns):
        notes[0] += (
            " The first-order estimate treats each retry as a fresh first attempt. One person's "
            "attempts tend to fail or succeed together, so rely on the counted figure."
        )
    rows = zip(
        [cells.count(limit.max_attempts) for limit in limits], *columns.values(), strict=True
    )
    if columns:
        yield Table("By attempts allowed", ["Attempts allowed", *columns], list(rows), notes=notes)


def _concentration(study: Study) -> Iterator[Block]:
    """Whether errors fall on a few people or on everyone."""
    worst, said, rows = study.analysis.worst_subjects, [], []
    for noun, found in (
        ("false reject", worst.false_rejects),
        ("false accept", worst.false_accepts),
    ):
        if found.errors > 1 and found.people >= study.options.min_group:
            people = f"{found.people_with_errors:,} of {plural(found.people, 'person')}"
            said.append(f"The {plural(found.errors, noun)} came from {people}")
            if found.share is not None and found.people_with_errors > len(found.worst):
                said[-1] += f"; the {len(found.worst)} with most account for {percent(found.share)}"
        rows += [
            [Cell(f"{noun}s"), Cell(one.subject), cells.count(one.errors), cells.count(one.trials)]
            for one in found.worst
        ]
    if said:
        yield Paragraph(". ".join(said) + ".", lead="Spread over people.")
    if rows and study.options.identifiers:
        headings = ["Errors", "Subject", "Number", "Transactions"]
        yield Table("People with most errors", headings, rows, left=2)


def scores(study: Study) -> Iterator[Block]:
    analysis = study.analysis
    found = analysis.scores
    if found.eer.measurable:
        names = ["eer", "eer_interpolated"] + ["eer_with_failures"] * (
            found.eer_with_failures != found.eer
        )
        rates = _rates(study, "scores", *names, "fmr100", "fmr1000", "zero_fmr", "zero_fnmr")
        rates |= {f"scores.fnmr_at_fmr.{at}": figure for at, figure in found.fnmr_at_fmr.items()}
        yield from rate_table("Operating points", rates, analysis.confidence)
    elif study.dataset.of_kind(Kind.VERIFY).any():
        yield Paragraph(cells.sentence(str(found.eer.reason)), lead="No overall score figures.")
    scored = _scored_apart(analysis)
    yield from _operating_points(analysis, scored)
    if scored or found.eer.measurable:
        yield from _score_charts(study, [*scored.values()] or [found])


def systems(study: Study) -> Iterator[Table]:
    """Where scores are not pooled, these take the place of the overall EER."""
    if study.analysis.systems:
        yield from _operating_points(study.analysis, _scored_apart(study.analysis))


def _scored_apart(analysis: Analysis) -> dict[str, Scores]:
    parts = analysis.systems or {name: own.scores for name, own in analysis.devices.items()}
    return {name: own for name, own in parts.items() if own.eer.measurable}


def _operating_points(analysis: Analysis, scored: dict[str, Scores]) -> Iterator[Table]:
    noun = "device" if scored.keys() <= analysis.devices.keys() else "system"
    if rows := [
        [Cell(name), *map(rate, (own.eer, own.fmr100, own.fmr1000))] for name, own in scored.items()
    ]:
        headings = [noun.capitalize(), "EER", "FMR100", "FMR1000"]
        notes = [cells.key(analysis.confidence)]
        yield Table(f"Operating points of each {noun}", headings, rows, notes=notes)


def _score_charts(study: Study, scored: list[Scores]) -> Iterator[Block]:
    spreads = [each.distributions for each in scored if each.distributions]
    if max(min(it.mated.count, it.non_mated.count) for it in spreads) < cells.FEWEST_DRAWN:
        yield Paragraph("There are too few scores to draw curves or distributions.")
        return
    if any(each.eer.value for each in scored):
        yield from drawable(*charts.det_and_roc(study))
    else:
        yield Paragraph("Mated and non-mated scores do not overlap, so there is no curve to draw.")
    yield from drawable(charts.score_distributions(study))
    if len(study.analysis.verification.by_attempts) > 1:
        yield from drawable(charts.transaction_det(study))


def identification(study: Study) -> Iterator[Block]:
    if not study.dataset.of_kind(Kind.IDENTIFY).any():
        return
    found, confidence = study.analysis.identification, study.analysis.confidence
    yield Paragraph(f"{search_text(found)}.")
    names = ["cir", "fnir", "fpir", "fta"]
    names += ["rejection_rate"] * (found.rejection_rate.trials != found.fnir.trials)
    yield from rate_table("Searches", _rates(study, "identification", *names), confidence)
    if len(found.by_attempts) > 1:
        rows = [
            [cells.count(at.max_attempts), *map(rate, (at.fnir, at.fpir, at.rejection_rate))]
            for at in found.by_attempts
        ]
        headings = ["Attempts allowed", "FNIR", "FPIR", "Rejected"]
        yield Table("Searches by attempts allowed", headings, rows, notes=[cells.key(confidence)])
        yield from drawable(charts.attempts(study, Kind.IDENTIFY))
    if found.by_rank:
        rows = [[Cell(rank), *cells.rate_columns(at)] for rank, at in found.by_rank.items()]
        headings = ["Rank", "Found", "Count", confidence_text(confidence)]
        notes = [cells.sentence(found.cmc_note)] if found.cmc_note else []
        yield Table("The right person by rank", headings, rows, notes=notes)
    if len(found.cmc) > 1:
        yield from drawable(charts.cmc(study))
    yield from drawable(charts.transaction_det(study, Kind.IDENTIFY))
    yield from cells.causes(found.causes, study.public_reasons(found.fta_reasons))
    if predicted := [each for each in found.predictions if each.fpir.measurable]:
        rows = [[cells.count(p.gallery_size), rate(p.fnir), rate(p.fpir)] for p in predicted]
        notes = [f"Not counted, but {predicted[0].basis}, as if comparisons were independent."]
        yield Table(
            "Predictions for one attempt", ["Gallery size", "FNIR", "FPIR"], rows, notes=notes
        )


def attacks(study: Study) -> Iterator[Block]:
    analysis = study.analysis
    if not analysis.attacks:
        return
    said = (
        "The impostor attack presentation accept rate (IAPAR) is the share of attack transactions "
        "that were accepted. An attacker uses what works best, so species are never averaged."
    )
    worst = analysis.worst_attack
    if worst.iapar.value and len(analysis.attacks) > 1:
        said += f" The worst here is {worst.species}, at {rate_text(worst.iapar)}."
    yield Paragraph(said)
    rows = [[Cell(name), *cells.rate_columns(it)] for name, it in analysis.attacks.items()]
    headings = ["Species", "IAPAR", "Count", confidence_text(analysis.confidence)]
    yield Table("Attacks accepted", headings, rows, notes=cells.remarks(analysis.attacks.items()))
    devices: dict[str, Figures] = {n: own for n, own in analysis.devices.items() if own.attacks}
    if len(devices) > 1:
        rows = [
            [Cell("" if place else name), Cell(species), *cells.rate_columns(figure)]
            for name, own in devices.items()
            for place, (species, figure) in enumerate(own.attacks.items())
        ]
        yield Table("Attacks accepted by each device", ["Device", *headings], rows, left=2)
