"""The period, and perhaps the one site, that an operational report covers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.sites import sites_of_devices
from biotrial.analysis.monitoring.overview import Site
from biotrial.analysis.monitoring.results import Operations
from biotrial.analysis.monitoring.service import Service, service_of
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.api.deployment import histories_of
from biotrial.api.monitoring import survey
from biotrial.api.when import When
from biotrial.schema.acts import Act
from biotrial.schema.clock import to_instant
from biotrial.schema.errors import BiotrialError
from biotrial.schema.records import Mask
from biotrial.schema.sites import find_site, named
from biotrial.schema.text import folded
from biotrial.schema.vocabulary import SITE


@dataclass(frozen=True)
class SitePeriod:
    selected: Dataset  # the site's records
    within: Dataset  # those of them in the period
    done: Operations
    judged: Site
    when: When  # as it must be given for the same period on any other day
    acts: Sequence[Act]  # all of the trials', whenever they were recorded

    def service(self, conditions: Iterable[str]) -> Service:
        """A choice of devices or sites keeps each one's traffic whole; any other makes gaps."""
        names = {folded(name.removesuffix("!")) for name in conditions}
        filtered = bool(names - {"device", SITE})
        return service_of(self.judged, self.done, self.within, self.acts, filtered=filtered)


def site_period(
    dataset: Dataset, when: When, site: str | None, trials: Sequence[Path], confidence: Confidence
) -> SitePeriod:
    """A site's alerts are judged beside the other sites' records, as monitoring judges them."""
    if len({*dataset.trail.site_of.values()}) == 1 and named(site or "", dataset.trail.sites):
        site = None  # all that was read of the hub
    if site is not None:
        site = find_site(site, {*dataset.plan.sites, *sites_of_devices(dataset).values()})
    done, judged = survey(dataset, when, trials=trials, confidence=confidence, site=site)
    start, end = to_instant(done.start), to_instant(done.end)
    codes = [n for n, name in enumerate(dataset.records.names.devices) if name in done.devices]
    ours = np.isin(dataset.transactions.device, codes) | (site is None)
    if not (inside := ours & (dataset.started >= start) & (dataset.started < end)).any():
        raise BiotrialError(
            f"nothing was logged{f' at {site}' * bool(site)} "
            f"from {done.start:%Y-%m-%d %H:%M} to {done.end:%Y-%m-%d %H:%M}"
        )
    if judged.clock.month(when.period, end):
        month = f"{done.start:%Y-%m}"
        whole = judged.clock.month(month, 2**62) == (start, end)
        when = replace(when, period=month, at=when.at if whole else done.end.isoformat())
    acts = {
        Act.of(row, judged.clock.zone) for own in histories_of(dataset, trials) for row in own.acts
    }
    ordered = sorted(acts, key=lambda act: (to_instant(act.recorded), act.id))
    return SitePeriod(_part(dataset, ours), _part(dataset, inside), done, judged, when, ordered)


def _part(dataset: Dataset, wanted: Mask) -> Dataset:
    return dataset if wanted.all() else dataset.subset(np.flatnonzero(wanted[dataset.runs.owner]))
