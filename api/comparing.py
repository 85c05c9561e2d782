"""Two devices, visits, groups or sources side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from biotrial.analysis.analyze import check_scores
from biotrial.analysis.comparison import Comparison, compare_datasets, two_levels
from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.levels import select
from biotrial.analysis.dataset.scales import dividing_column, no_common_threshold
from biotrial.analysis.dataset.score_scales import score_scales
from biotrial.analysis.margins import Margin
from biotrial.analysis.margins import as_margins as as_margins
from biotrial.analysis.report.comparison_screen import comparison_screen as comparison_screen
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.api.analyzing import as_confidence, as_dataset
from biotrial.api.loading import Loadable, Where
from biotrial.schema.advice import Advice, Option
from biotrial.schema.errors import BiotrialError
from biotrial.schema.headers import standard_factor
from biotrial.schema.hub import Hub, is_hub
from biotrial.schema.policy import Policy
from biotrial.schema.vocabulary import MATCHER, SITE

T = TypeVar("T")


def compare(
    *sources: "Loadable | Dataset",
    by: str | None = None,
    between: Sequence[str] | None = None,
    policy: Policy | None = None,
    confidence: Confidence | float = 0.95,
    where: Where | None = None,
    margin: Mapping[str, float | str] | None = None,
) -> Comparison:
    """The first less the second, paired by subject as far as the same people are in both.

    It compares two levels of `by` (by default the device or, with only one, the matcher or the
    score scale); `between` chooses them where there are more. Given two sources and neither
    option, it compares the sources.

    `margin` says, for each figure that it names, how much worse the first may be.
    """
    policy, confidence = policy or Policy(), as_confidence(confidence)
    margins = [*as_margins(margin or {})]
    if compares_sources(sources, by, between):
        loaded = [as_dataset([source], policy, where) for source in sources]
        return compare_sources(sources, loaded, policy, confidence, margins)
    sources = [between_sites(source, by, between) for source in sources]  # type: ignore[assignment]
    dataset = as_dataset(sources, policy, where, keys=by == "transaction")
    if by is None:
        several = len(dataset.records.names.devices) > 1
        within = MATCHER if dataset.several_matchers else dividing_column(score_scales(dataset))
        by = "device" if several else within
    datasets = two_levels(dataset, by, between)
    if policy.threshold is not None:  # it must suit both sides at once
        check_scores(select(dataset, {by: list(datasets)}), policy)
    return compare_datasets(datasets, policy, confidence, by, margins)


def compare_sources(
    sources: Sequence[object],
    loaded: Sequence[Dataset],
    policy: Policy,
    confidence: Confidence,
    margins: Sequence[Margin] = (),
) -> Comparison:
    """`loaded` holds the data set of each of the two sources."""
    datasets = dict(zip(source_names(sources), loaded, strict=True))
    if policy.threshold is not None:
        scales = [scale for each in loaded for scale in score_scales(each)]
        if reason := no_common_threshold(scales):
            cause = f"One threshold cannot judge both {' and '.join(datasets)}, because {reason}."
            instead = " to compare their own decisions, or their EERs."
            raise BiotrialError(cause, Advice(" Leave out ", Option("threshold"), instead))
    return compare_datasets(datasets, policy, confidence, margins=margins)


def between_sites(source: T, by: str | None, between: Sequence[str] | None) -> T | Hub:
    """Of a hub, only the two sites that are compared are read."""
    if is_hub(source) and between and standard_factor(by or "") == SITE:
        return replace(Hub.of(source), sites=between)
    return source


def compares_sources(sources: Sequence[object], by: str | None, between: object) -> bool:
    return len(sources) == 2 and by is None and between is None


def source_names(sources: Sequence[object]) -> list[str]:
    paths = [
        Path(source) for source in sources if isinstance(source, Path | str) and not is_hub(source)
    ]
    for names in ([path.name for path in paths], [str(path) for path in paths]):
        if len(set(names)) == 2:
            return names
    return ["first", "second"]
