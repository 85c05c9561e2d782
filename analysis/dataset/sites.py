"""Where each attempt and each device is: as the plan says, or else as the log does.

Where neither says, it is at the plan's sole site, if there is one.

An attempt from a hub is at the site under whose name it was sent.
"""

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.schema.factors import Levels, standard_levels
from biotrial.schema.records import known, recode
from biotrial.schema.vocabulary import SITE, UNKNOWN


def site_levels(dataset: Dataset) -> Levels:
    if sites := dataset.trail.sites:
        place = {site: code for code, site in enumerate(sites)}
        of_devices = [place[dataset.trail.site_of[name]] for name in dataset.records.names.devices]
        return Levels(recode(dataset.transactions.device, of_devices)[dataset.runs.owner], sites)
    plan, logged = dataset.plan, standard_levels(dataset.records, SITE)
    places: dict[str, int] = {}
    planned, stated = (
        [places.setdefault(site, len(places)) if site else UNKNOWN for site in sites]
        for sites in (
            [plan.site_of(device) for device in dataset.records.names.devices],
            [plan.site_named(level) for level in logged.names],
        )
    )
    rest = places.setdefault(sole, len(places)) if (sole := plan.sole_site) else UNKNOWN
    if not places:
        return logged
    codes = recode(dataset.transactions.device, planned)[dataset.runs.owner]
    codes = np.where(known(codes), codes, recode(logged.codes, stated))
    return Levels(np.where(known(codes), codes, rest) if sole else codes, list(places))


def sites_of_devices(dataset: Dataset) -> dict[str, str]:
    """Those that are stated. A device that the log has at several sites is at the latest."""
    plan, names = dataset.plan, dataset.records.names.devices
    sites = {device: site for device in (*plan.devices, *names) if (site := plan.site_of(device))}
    if sites.keys() >= {*names} or not (logged := standard_levels(dataset.records, SITE)).names:
        return sites
    rows = np.flatnonzero(known(logged.codes))
    owners = dataset.runs.owner[rows]
    devices, times = dataset.transactions.device[owners], np.nan_to_num(dataset.started[owners])
    latest = np.full(len(names), -np.inf)
    np.maximum.at(latest, devices, times)
    last = times == latest[devices]
    codes = np.full(len(names), UNKNOWN)
    np.maximum.at(codes, devices[last], logged.codes[rows[last]])
    found = zip(names, codes.tolist(), strict=True)
    return {name: plan.site_named(logged.names[c]) for name, c in found if c != UNKNOWN} | sites


def zone_of(dataset: Dataset) -> str | None:
    """That of its records' sites if they share one, as after a choice of site; else the plan's."""
    plan = dataset.plan
    if not plan.sites or not known((found := site_levels(dataset)).codes).all():
        return plan.timezone
    zones = {plan.zone_of(found.names[code]) for code in np.unique(found.codes)}
    return (zones.pop() if len(zones) == 1 else None) or plan.timezone
