"""Site logs built plainly, apart from the product's own simulator."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from biotrial import api

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)


def day(number, hour=0):
    return MONDAY + timedelta(days=number, hours=hour)


def gate(days, *, device="A", per_hour=100, hours=(8, 18), zone="UTC", seed=0, first=MONDAY):
    """One attempt a transaction, in opening hours by the local clock; 4% are rejected."""
    random, times = np.random.default_rng(seed), []
    for number in range(days) if isinstance(days, int) else days:
        local = (first + timedelta(days=number, hours=hours[0])).replace(tzinfo=None)
        length = hours[1] - hours[0]
        seconds = np.sort(random.uniform(0, length * 3600, random.poisson(per_hour * length)))
        opening = pd.Timestamp(local, tz=zone).tz_convert("UTC")
        times.append(pd.Series(opening + pd.to_timedelta(seconds.round(3), "s")))
    started = pd.concat(times, ignore_index=True).dt.round("ms")
    count = len(started)
    return pd.DataFrame(
        {
            "transaction": [f"{device}{seed}-{i}" for i in range(count)],
            "device": device,
            "claimed": [f"P{i}" for i in random.integers(800, size=count)],
            "started": started,
            "duration": random.lognormal(1, 0.3, count).round(2),
            "acquisition": "acquired",
            "decision": np.where(random.random(count) < 0.04, "non-match", "match"),
        }
    )


def between(log, start, end=None):
    return (log.started >= start) & (log.started < (end or day(9999)))


def rejecting(log, rate, start, end=None, seed=1):
    rows = between(log, start, end)
    rejected = np.random.default_rng(seed).random(rows.sum()) < rate
    log.loc[rows, "decision"] = np.where(rejected, "non-match", "match")
    return log


def judge(*logs, at=None, timezone="UTC", plan=None, **when):
    sample = api.load(pd.concat(logs, ignore_index=True), plan=plan)
    return api.operations(sample, api.When(at=at, timezone=timezone, **when))


def stored(trial, *logs):
    path = trial.with_suffix(".csv")
    pd.concat(logs).to_csv(path, index=False)
    api.import_files(trial, path)
    return trial


def named(alerts):
    return [(alert.device, alert.measure) for alert in alerts]
