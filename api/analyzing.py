"""The figures of a trial or a log."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from biotrial.analysis.analyze import analyze_dataset
from biotrial.analysis.audit import audit
from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.levels import crossed_names, select
from biotrial.analysis.plan_changes import TermsOfTest
from biotrial.analysis.requirement_terms import Required, as_requirements
from biotrial.analysis.results import Analysis
from biotrial.analysis.sections import AnalysisOptions
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.api.bare_scores import BareScores
from biotrial.api.loading import Loadable, LoadOptions, Where, hub_among, load
from biotrial.api.period_bounds import Moment
from biotrial.schema.errors import UsageError
from biotrial.schema.headers import standard_factor
from biotrial.schema.policy import Policy
from biotrial.schema.profiles import load_profile
from biotrial.schema.vocabulary import SITE


def analyze(
    *sources: "Loadable | Dataset",
    policy: Policy | None = None,
    confidence: Confidence | float = 0.95,
    by: str | Sequence[str] = (),
    where: Where | None = None,
    since: Moment = None,
    until: Moment = None,
    at_fmr: Sequence[float] = (),
    rank: int = 1,
    gallery_size: int | None = None,
    predict: Sequence[int] = (),
    profile: str | Path | None = None,
    require: Required = (),
    detail: bool = False,
    devices: bool = True,
    **loading: Unpack[LoadOptions],
) -> Analysis:
    """Every figure. With no `policy`, the recorded outcomes stand.

    `predict` holds gallery sizes. `profile` takes the place of the plan's, and `require` adds to
    the plan's requirements. `detail` adds habituation; `devices=False` saves working out
    the figures of each device.

    The other options are those of `load`. To analyse a source many times, pass what that returns.
    """
    policy, by = policy or Policy(), [by] if isinstance(by, str) else by
    asked = AnalysisOptions(rank=rank, gallery_size=gallery_size, predict=predict, at_fmr=at_fmr)
    require = as_requirements(require)
    bare = BareScores(distance=bool(loading.get("distance", policy.distance)))
    asks_more = (
        by,
        detail,
        policy.stated,
        where,
        since,
        until,
        loading.get("plan"),
        profile,
        require,
    )
    thin = None if any(asks_more) else bare.thinned
    keys = any("transaction" in crossed_names(name) for name in by)

    def loaded(*sources: Any, where: Where | None, since: Moment, until: Moment) -> Dataset:
        period = {"since": since, "until": until}
        return as_dataset(sources, policy, where, keys=keys, thin=thin, **period, **loading)

    def analyzed(dataset: Dataset, by: Sequence[str], *, alone: bool = True) -> Analysis:
        """A site among others is not `alone`, and needs only its figures."""
        name = profile or dataset.plan.profile
        terms = TermsOfTest(dataset.plan, load_profile(name) if name else None)
        analysis = analyze_dataset(
            dataset,
            policy,
            as_confidence(confidence),
            by,
            asked=asked,
            requirements=terms.requirements | {"as asked": require} if alone else {},
            detail=detail and alone,
            devices=devices and alone,
        )
        if not alone:
            return analysis
        audited = audit(dataset, terms, require, policy, analysis.confidence, asked)
        return bare.completed(replace(analysis, audit=audited), at_fmr)

    if (hub := hub_among(sources)) and SITE in map(standard_factor, by):
        from biotrial.api.hub_analyzing import site_by_site

        zone = read.timezone if (read := loading.get("read")) else None
        return site_by_site(hub, loaded, analyzed, by, where or {}, (since, until, zone))
    return analyzed(loaded(*sources, where=where, since=since, until=until), by)


def as_dataset(
    sources: "Sequence[Loadable | Dataset]",
    policy: Policy,
    where: Where | None,
    **loading: Any,
) -> Dataset:
    """`loading` holds options of `load`."""
    loadable = [source for source in sources if not isinstance(source, Dataset)]
    if len(loadable) == len(sources):
        loading = {"distance": policy.distance, "for_report": False} | loading
        return load(*loadable, where=where, **loading)
    dataset, *others = sources
    if others or not isinstance(dataset, Dataset):
        raise UsageError("pass one loaded data set, or sources to load, but not both")
    if any(
        loading.get(name) is not None for name in (*LoadOptions.__annotations__, "since", "until")
    ):
        raise UsageError("a data set that is loaded already takes no options of load")
    if policy.distance is not None and any(p.distance != policy.distance for p in dataset.policies):
        raise UsageError("the score direction of a loaded data set is set by load(distance=...)")
    return select(dataset, where or {})


def as_confidence(confidence: Confidence | float) -> Confidence:
    return confidence if isinstance(confidence, Confidence) else Confidence(level=confidence)
