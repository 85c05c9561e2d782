"""The figures of a trial or a log."""

from collections.abc import Sequence

from biotrial.analysis.analyze import analyze_sample
from biotrial.analysis.intervals import Confidence
from biotrial.analysis.levels import select
from biotrial.analysis.results import Analysis
from biotrial.analysis.sample import Sample
from biotrial.api.loading import Loadable, Where, load
from biotrial.schema.errors import UsageError
from biotrial.schema.policy import Policy


def analyze(
    *sources: "Loadable | Sample",
    policy: Policy | None = None,
    confidence: Confidence | float = 0.95,
    by: str | Sequence[str] = (),
    where: Where | None = None,
) -> Analysis:
    """Every figure. With no `policy`, the recorded outcomes stand.

    For reading options, or to analyse one source many times, pass what `load` returns.
    """
    policy, by = policy or Policy(), [by] if isinstance(by, str) else by
    sample = as_sample(sources, policy, where, keys="transaction" in by)
    return analyze_sample(sample, policy, as_confidence(confidence), by)


def as_sample(
    sources: "Sequence[Loadable | Sample]",
    policy: Policy,
    where: Where | None,
    *,
    keys: bool = False,
) -> Sample:
    loadable = [source for source in sources if not isinstance(source, Sample)]
    if len(loadable) == len(sources):
        return load(*loadable, where=where, distance=policy.distance, keys=keys)
    sample, *others = sources
    if others or not isinstance(sample, Sample):
        raise UsageError("pass one loaded sample, or sources to load, but not both")
    if policy.distance is not None and any(p.distance != policy.distance for p in sample.policies):
        raise UsageError("the score direction of a loaded sample is set by load(distance=...)")
    return select(sample, where or {})


def as_confidence(confidence: Confidence | float) -> Confidence:
    return confidence if isinstance(confidence, Confidence) else Confidence(level=confidence)
