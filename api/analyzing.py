"""The figures of a trial or a log."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from biotrial.analysis.analyze import analyze_sample
from biotrial.analysis.intervals import Confidence
from biotrial.analysis.levels import select
from biotrial.analysis.results import Analysis
from biotrial.analysis.sample import Sample
from biotrial.analysis.sections import Asked
from biotrial.api.loading import Loadable, Where, load
from biotrial.schema.errors import UsageError
from biotrial.schema.plan import Requirement
from biotrial.schema.policy import Policy
from biotrial.schema.profiles import load_profile


def analyze(
    *sources: "Loadable | Sample",
    policy: Policy | None = None,
    confidence: Confidence | float = 0.95,
    by: str | Sequence[str] = (),
    where: Where | None = None,
    at_fmr: Sequence[float] = (),
    rank: int = 1,
    gallery_size: int | None = None,
    predict: Sequence[int] = (),
    profile: str | Path | None = None,
    require: Mapping[str, float] | Sequence[Requirement] = (),
    detail: bool = False,
) -> Analysis:
    """Every figure. With no `policy`, the recorded outcomes stand.

    `predict` holds gallery sizes. `profile` takes the place of the plan's, and `require` adds to
    the plan's requirements. `detail` adds habituation.

    For reading options, or to analyse one source many times, pass what `load` returns.
    """
    policy, by = policy or Policy(), [by] if isinstance(by, str) else by
    asked = Asked(rank=rank, gallery_size=gallery_size, predict=predict, at_fmr=at_fmr)
    sample = as_sample(sources, policy, where, keys="transaction" in by)
    if isinstance(require, Mapping):
        require = [Requirement(figure=name, limit=limit) for name, limit in require.items()]
    requirements: dict[str, Sequence[Requirement]] = {"the plan": sample.plan.requirements}
    if name := profile or sample.plan.profile:
        loaded = load_profile(name)
        requirements[loaded.title] = loaded.requirements
    return analyze_sample(
        sample,
        policy,
        as_confidence(confidence),
        by,
        asked=asked,
        requirements=requirements | {"as asked": require},
        detail=detail,
    )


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
