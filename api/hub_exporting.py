"""A hub's records as an attempt log."""

import json
from dataclasses import replace

import numpy as np

from biotrial.analysis.dataset.period import window_of
from biotrial.api.hub_loading import opened, pooled_records
from biotrial.api.period_bounds import Moment, bounds_of
from biotrial.collector.export.log import Log
from biotrial.collector.export.selection import between
from biotrial.schema.clock import to_instant
from biotrial.schema.headers import standard_factor
from biotrial.schema.hub import Hub
from biotrial.schema.plan import Plan
from biotrial.schema.records import Records, factors_text
from biotrial.schema.vocabulary import SITE


def hub_log(hub: Hub, since: Moment, until: Moment, timezone: str | None) -> Log:
    """One site's is the log that its trial gives. Several sites' says which each row is of."""
    with opened(hub) as loader:
        bounds = bounds_of(since, until, lambda: timezone or loader.timezone())
        loader = loader.narrowed(window=window_of(bounds)) if any(bounds) else loader
        loader.refuse_too_much()
        start, end = (to_instant(at) if at else None for at in bounds)
        each = {}
        for site in loader.sites:
            records, account = loader.records(site, keys=True)
            each[site.name] = between(records, start, end), account.plan
    if len(each) == 1:
        return Log(*each.popitem()[1])
    return Log(pooled_records({s: (_at(s, own), plan) for s, (own, plan) in each.items()}), Plan())


def _at(site: str, records: Records) -> Records:
    def placed(levels: dict[str, str]) -> str:
        others = {name: own for name, own in levels.items() if standard_factor(name) != SITE}
        return factors_text(others | {SITE: site})

    factors = [placed({}), *(placed(json.loads(text)) for text in records.names.factors)]
    attempts = replace(records.attempts, factors=records.attempts.factors + np.int32(1))
    return replace(records, attempts=attempts, names=replace(records.names, factors=factors))
