"""Several sites' records as one data set, in which no two sites share a device or a person."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from biotrial.analysis.dataset.candidates import identified
from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.limits import ACCEPTED
from biotrial.schema.advice import Advice, Option
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.hub import SITE_MARK
from biotrial.schema.plan import Plan
from biotrial.schema.records import Records, known
from biotrial.schema.sites import SiteSettings
from biotrial.schema.vocabulary import SITE, STAND_IN

T = TypeVar("T")
_APART = Advice("; choose one site with ", Option("where", (SITE, "NAME")))


class SitesUnlike(BiotrialError):
    """Pooled, some site's attempts would be judged otherwise than they are there."""


def at_site(site: str, name: str) -> str:
    return f"{site}{SITE_MARK}{name}"


def people_at(site: str, names: Sequence[str]) -> dict[str, str]:
    """A stand-in keeps its form, and each site's first run of retention is one piece; and so on."""
    runs = sorted({name.rpartition("-")[0] for name in names if name.startswith(STAND_IN)})

    def renamed(name: str) -> str:
        run, _, own = name.rpartition("-")
        if not name.startswith(STAND_IN):
            return at_site(site, name)
        return f"{STAND_IN}{runs.index(run)}-{site.encode().hex()}{SITE_MARK}{own}"

    return {name: renamed(name) for name in names}


def renamed_for(site: str, records: Records) -> Records:
    names = records.names
    people = people_at(site, [*names.subjects, *records.demographics])
    names = replace(
        names,
        devices=[at_site(site, name) for name in names.devices],
        subjects=[people[name] for name in names.subjects],
    )
    demographics = {people[name]: own for name, own in records.demographics.items()}
    return replace(records, names=names, demographics=demographics)


def common_plan(plans: Mapping[str, Plan], devices: Mapping[str, Sequence[str]]) -> Plan:
    """What the sites' plans agree on, with each device's own settings.

    The records must carry their policies, as the sites' own may differ.
    """
    first, *others = plans.values()
    shared: dict[str, Any] = {
        name: getattr(first, name)
        for name in first.model_fields_set - {"devices", "sites"}
        if all(getattr(other, name) == getattr(first, name) for other in others)
    }
    shared["devices"] = {
        at_site(site, name): plan.device(name).model_copy(
            update={"site": site} | ({} if "pad" in shared else {"pad": plan.detector(name)})
        )
        for site, plan in plans.items()
        for name in (devices[site] if "" in devices[site] else {*plan.devices, *devices[site]})
    }
    shared["sites"] = {site: _site_settings(plan) for site, plan in plans.items()}
    return Plan().model_copy(update=shared)


def _site_settings(plan: Plan) -> SiteSettings:
    own = next(iter(plan.sites.values())) if len(plan.sites) == 1 else SiteSettings()
    return own.model_copy(update={"timezone": own.timezone or plan.timezone})


def as_each_site_has_it(pooled: Dataset, sites: Iterable[tuple[str, Dataset]]) -> Dataset:
    """What a log leaves unsaid is settled by its own site's records, and not by another's."""
    outcome, mated, matches = pooled.outcome.copy(), pooled.mated.copy(), pooled.matches()
    of_devices = np.array([name.partition(SITE_MARK)[0] for name in pooled.records.names.devices])
    for site, own in sites:
        rows = (of_devices == site)[pooled.transactions.device]
        attempts = rows[pooled.runs.owner]
        if not (
            np.array_equal(matches[attempts], own.matches())
            and np.array_equal(pooled.flagged[attempts], own.flagged)
            and np.array_equal(pooled.bare[rows], own.bare)
        ):
            raise SitesUnlike(
                f"the log or the plan of {quote(site)} is too unlike the other sites' for their "
                "figures to be pooled",
                _APART,
            )
        outcome[rows], mated[rows] = own.outcome, own.mated
    named = identified(pooled.records, (outcome == ACCEPTED) & ~known(mated))
    return replace(pooled, outcome=outcome, mated=mated, identified=named)


def summed(each: Sequence[T]) -> T:
    """Dataclasses of counts. A flag holds if it holds of them all."""

    def total(values: list[Any]) -> Any:
        if isinstance(values[0], dict):
            return {key: total([own[key] for own in values]) for key in values[0]}
        if isinstance(values[0], int):
            return all(values) if isinstance(values[0], bool) else sum(values)
        return summed(values)

    first: Any = each[0]
    totals = {f.name: total([getattr(own, f.name) for own in each]) for f in fields(first)}
    return replace(first, **totals)  # type: ignore[no-any-return]
