"""The figures of offline comparisons, for a screen and for a report."""

from collections.abc import Iterator
from dataclasses import replace

from biotrial.analysis.dataset.offline_scores import offline_scores_of
from biotrial.analysis.measures.table import of_section, repeats
from biotrial.analysis.report import cells, charts, tables
from biotrial.analysis.report.document import Block, Cell, Paragraph
from biotrial.analysis.report.offline_digest import offline_digest
from biotrial.analysis.report.study import Study
from biotrial.analysis.results import Figures
from biotrial.schema.errors import plural

METHOD = (
    "Each genuine verification was run again as if the person had claimed to be someone else: its "
    "attempts, failed captures included, were compared in order with the reference of every other "
    "person enrolled on that device, for the same finger, eye or face. It counts as accepted if "
    "the policy accepts those scores. If a score is missing, the transaction is undetermined "
    "unless its other attempts settle it. These figures are kept apart from those of live "
    "impostors, and their intervals allow for both people in each pair."
)


def section(study: Study) -> Iterator[Block]:
    if not offline_scores_of(study.dataset):
        return
    analysis, found = study.analysis, study.analysis.offline
    measures = [each for each in of_section("offline") if not repeats(each, analysis)]
    if table := next(tables.rates("Offline impostors", measures, analysis), None):
        missing = "Every comparison has a score."
        if found.missing_pairs:
            missing = f"There is no score for {plural(found.missing_pairs, 'comparison')}."
        yield Paragraph(
            f"After the visits, the stored samples of {plural(found.subjects, 'person')} were "
            "compared with each other's references. This gives many more impostor transactions "
            f"than can be made live. {missing}"
        )
        yield replace(table, notes=cells.remarks((m.name, m.of(analysis)) for m in measures))
        yield from tables.by_attempts(analysis, "offline")
        if (found.fmr.trials or 0) >= cells.FEWEST_DRAWN:
            yield from charts.drawable(charts.offline_det(study))
    elif not found.matchers:
        yield cells.why_not(found.far, "Offline false accept rate")
    yield from tables.offline_matchers(analysis)


def method(study: Study) -> Iterator[Block]:
    if offline_scores_of(study.dataset):
        drawn = " The bootstrap draws people, each with their samples and their reference."
        bootstrap = study.analysis.confidence.method == "bootstrap"
        yield Paragraph(METHOD + drawn * bootstrap, lead="Offline comparisons.")


def digest(study: Study) -> Iterator[tuple[str, Cell]]:
    if found := offline_digest(study.selected):
        about = "It covers the offline scores, which are needed as well if SOURCE is a log."
        yield "Digest of comparisons", Cell(found, about)


def too_few_attempts(figures: Figures) -> bool:
    found = figures.offline
    return found.far.measurable and (found.attempts_offered or 0) < (found.attempts_allowed or 0)
