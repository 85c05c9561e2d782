"""Error rates of enrolment, verification, identification and attacks."""

from collections.abc import Iterator
from dataclasses import replace

from biotrial.analysis.measures.measure import DETAIL, Measure
from biotrial.analysis.measures.table import MEASURES, Scores, listed, repeats
from biotrial.analysis.percentages import percent
from biotrial.analysis.report import cells, charts, tables
from biotrial.analysis.report.charts import drawable
from biotrial.analysis.report.document import Block, Cell, Paragraph, Table, of_system
from biotrial.analysis.report.sections.attacks import accepted, detected
from biotrial.analysis.report.study import Study
from biotrial.analysis.results import Analysis
from biotrial.analysis.wording import NOT_MEASURABLE, reason_text
from biotrial.schema.errors import plural
from biotrial.schema.vocabulary import Kind

POINTS = [MEASURES[f"scores.{name}"] for name in ("eer", "fmr100", "fmr1000")]
THRESHOLDS = (
    "Each comparison gives a score, and matches if the score reaches a threshold. A stricter "
    "threshold lets in fewer impostors, but turns away more genuine users. This section shows "
    "that trade-off, from the recorded scores."
)


def _rates(title: str, measures: list[Measure], analysis: Analysis) -> Iterator[Block]:
    """Those that cannot be measured are named below the table, with why."""
    named = [(each.name, each.of(analysis)) for each in measures]
    if table := next(tables.rates(title, measures, analysis), None):
        yield replace(table, notes=cells.remarks(named))
    else:
        reasons = dict.fromkeys(cells.sentence(reason_text(figure.why)) for _, figure in named)
        yield Paragraph(" ".join(reasons), lead=f"{title}: {NOT_MEASURABLE}.")


def _listed(analysis: Analysis, section: str) -> list[Measure]:
    found = (each for each in listed(analysis, DETAIL) if each.section == section)
    return [each for each in found if not repeats(each, analysis)]


def enrolment(study: Study) -> Iterator[Block]:
    if study.dataset.of_kind(Kind.ENROL).any():
        yield from _rates("Enrolment", _listed(study.analysis, "enrolment"), study.analysis)


def verification(study: Study) -> Iterator[Block]:
    if not study.dataset.of_kind(Kind.VERIFY).any():
        return
    analysis, found = study.analysis, study.analysis.verification
    measures = _listed(analysis, "verification")
    yield from _rates(
        "Errors in whole transactions", [m for m in measures if not m.per_attempt], analysis
    )
    yield from _rates("Errors in single attempts", [m for m in measures if m.per_attempt], analysis)
    yield from tables.by_attempts(analysis, "verification")
    if len(found.by_attempts) > 1 and analysis.counts.transactions >= cells.FEWEST_DRAWN:
        yield from drawable(charts.attempts(study, Kind.VERIFY))
    yield from cells.causes(found.causes, study.public_reasons(found.fta_reasons))
    yield from _concentration(study)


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
            if found.share is not None and found.people_with_errors >= 2 * len(found.worst):
                said[-1] += f", and {len(found.worst)} of them account for {percent(found.share)}"
        rows += [
            [Cell(f"{noun}s"), Cell(one.subject), cells.count(one.errors), cells.count(one.trials)]
            for one in found.worst
        ]
    if said:
        yield Paragraph(". ".join(said) + ".", lead="Who had the errors.")
    if rows and study.options.identifiers:
        headings = ["Errors", "Subject", "Number", "Transactions"]
        yield Table("People with most errors", headings, rows, left=2)


def scores(study: Study) -> Iterator[Block]:
    analysis = study.analysis
    found = analysis.scores
    scored = _scored_apart(analysis)
    if scored or found.eer.measurable:
        yield Paragraph(THRESHOLDS)
    if found.eer.measurable and not (study.unlike and scored):
        yield from _rates("Error rates at other thresholds", _listed(analysis, "scores"), analysis)
    elif study.dataset.of_kind(Kind.VERIFY).any() and not (study.unlike and scored):
        yield cells.why_not(found.eer, "Error rates at other thresholds")
    yield from tables.operating_points(analysis, scored, POINTS)
    if scored or found.eer.measurable:
        yield from _score_charts(study, [*scored.values()] or [found])


def systems(study: Study) -> Iterator[Table]:
    """Where scores are not pooled, these take the place of the overall EER."""
    if study.analysis.systems:
        yield from tables.operating_points(study.analysis, _scored_apart(study.analysis), POINTS)


def _scored_apart(analysis: Analysis) -> dict[str, Scores]:
    apart = analysis.unlike_systems or analysis.devices
    parts = analysis.systems or {name: own.scores for name, own in apart.items()}
    return {name: own for name, own in parts.items() if own.eer.measurable}


def _score_charts(study: Study, scored: list[Scores]) -> Iterator[Block]:
    spreads = [each.distributions for each in scored if each.distributions]
    if max(min(it.mated.count, it.non_mated.count) for it in spreads) < cells.FEWEST_DRAWN:
        yield Paragraph("There are too few scores to draw curves or distributions.")
        return
    if any(each.eer.value for each in scored):
        yield from drawable(*charts.det_and_roc(study))
    else:
        yield Paragraph("Genuine and impostor scores do not overlap, so there is no curve to draw.")
    yield from drawable(charts.score_distributions(study))
    for name, own in (study.unlike or {"": study}).items():
        if len(own.analysis.verification.by_attempts) > 1:
            yield from of_system(name, drawable(charts.transaction_det(own)))


def identification(study: Study) -> Iterator[Block]:
    if not study.dataset.of_kind(Kind.IDENTIFY).any():
        return
    found, confidence = study.analysis.identification, study.analysis.confidence
    yield Paragraph(cells.search_sentence(found))
    measures = [each for each in _listed(study.analysis, "identification") if not each.member]
    yield from _rates("Errors in searches", measures, study.analysis)
    yield from tables.by_attempts(study.analysis, "identification")
    if len(found.by_attempts) > 1:
        yield from drawable(charts.attempts(study, Kind.IDENTIFY))
    if found.by_rank:
        table = cells.rate_rows(
            "Searches that listed the right person",
            ["Among the top", "Share"],
            found.by_rank,
            confidence,
        )
        yield replace(
            table, notes=[cells.sentence(reason_text(found.cmc_note))] if found.cmc_note else []
        )
    if len(found.cmc) > 1:
        yield from drawable(charts.cmc(study))
    yield from drawable(charts.transaction_det(study, Kind.IDENTIFY))
    yield from cells.causes(found.causes, study.public_reasons(found.fta_reasons))
    yield from tables.predictions(study.analysis)


def attacks(study: Study) -> Iterator[Block]:
    yield from accepted(study.analysis)
    yield from detected(study.analysis)
    if study.analysis.pad.scored and study.analysis.pad.presentations >= 2 * cells.FEWEST_DRAWN:
        yield from drawable(charts.detection_det(study))
