"""Two devices, visits, groups or sources side by side."""

from collections.abc import Sequence
from pathlib import Path

from biotrial.analysis.analyze import check_scores
from biotrial.analysis.comparison import Comparison, compare_samples, two_levels
from biotrial.analysis.levels import select
from biotrial.analysis.sample import Sample
from biotrial.analysis.scales import dividing_column, no_common_threshold
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.api.analyzing import as_confidence, as_sample
from biotrial.api.loading import Loadable, Where
from biotrial.schema.errors import BiotrialError
from biotrial.schema.policy import Policy


def compare(
    *sources: "Loadable | Sample",
    by: str | None = None,
    between: Sequence[str] | None = None,
    policy: Policy | None = None,
    confidence: Confidence | float = 0.95,
    where: Where | None = None,
) -> Comparison:
    """The first less the second, paired by subject as far as the same people are in both.

    It compares two levels of `by` (by default the device or, with only one, the score scale);
    `between` chooses them where there are
    more. Given two sources and neither option, it compares the sources.
    """
    policy, confidence = policy or Policy(), as_confidence(confidence)
    if compares_sources(sources, by, between):
        loaded = [as_sample([source], policy, where) for source in sources]
        return compare_sources(sources, loaded, policy, confidence)
    sample = as_sample(sources, policy, where, keys=by == "transaction")
    if by is None:
        by = "device" if len(sample.records.names.devices) > 1 else dividing_column(sample.lanes)
    samples = two_levels(sample, by, between)
    if policy.threshold is not None:  # it must suit both sides at once
        check_scores(select(sample, {by: list(samples)}), policy)
    return compare_samples(samples, policy, confidence, by)


def compare_sources(
    sources: Sequence[object], loaded: Sequence[Sample], policy: Policy, confidence: Confidence
) -> Comparison:
    """`loaded` holds the sample of each of the two sources."""
    samples = dict(zip(source_names(sources), loaded, strict=True))
    if policy.threshold is not None:
        _check_shared_scale(samples)
    return compare_samples(samples, policy, confidence)


def _check_shared_scale(samples: dict[str, Sample]) -> None:
    if reason := no_common_threshold([lane for each in samples.values() for lane in each.lanes]):
        raise BiotrialError(
            f"One threshold cannot judge both {' and '.join(samples)}, because {reason}. Leave "
            "out --threshold to compare their own decisions, or their EERs."
        )


def compares_sources(sources: Sequence[object], by: str | None, between: object) -> bool:
    return len(sources) == 2 and by is None and between is None


def source_names(sources: Sequence[object]) -> list[str]:
    paths = [Path(source) for source in sources if isinstance(source, Path | str)]
    for names in ([path.name for path in paths], [str(path) for path in paths]):
        if len(set(names)) == 2:
            return names
    return ["first", "second"]
