"""A fleet's figures are those of each site's own monitor, and those counted from the rows."""

import csv
from datetime import UTC, datetime, timedelta
from random import Random

import numpy as np
import pytest

from biotrial import api

# Each opens a day before its clocks change, if they do.
ZONES = {
    "Europe/London": datetime(2026, 3, 28, 1, tzinfo=UTC),
    "America/St_Johns": datetime(2026, 10, 31, 4, tzinfo=UTC),
    "Asia/Kathmandu": datetime(2026, 3, 28, 1, tzinfo=UTC),
    "Australia/Lord_Howe": datetime(2026, 4, 3, 15, tzinfo=UTC),
}
STYLES = "decisions open scores outcomes successes unacquired unstated searches fallbacks untimed"
CAVEATS = {"open": "unfinished", "successes": "successes-only", "unacquired": "no-acquisitions"}
HOURS = 60


def attempts(random, style, at):
    if style == "fallbacks" and random.random() < 0.5:
        yield {"kind": "fallback", "started": at, "outcome": "accept"}
        return
    kind = "identify" if style == "searches" else "verify"
    for number in range(1, random.choice([1, 1, 2, 3]) + 1):
        score = round(random.uniform(0.7 * (style == "successes"), 1), 3)
        row = {"kind": kind, "attempt": number, "started": at + timedelta(seconds=20 * number - 20)}
        row |= {"caveats": CAVEATS.get(style, ""), "claimed": "P1" * (kind == "verify")}
        row |= (
            {} if style == "untimed" else {"duration": round(random.lognormvariate(0, 1) % 19, 3)}
        )
        if style == "outcomes":
            yield row | {"outcome": random.choice(["accept", "reject", "abandoned", "error"])}
            return
        if score < 0.2 and style != "unacquired":
            row["acquisition"] = "failed"
        elif style == "scores":
            row["score"] = score
        elif style == "unstated" and score < 0.4:
            yield row | {"outcome": "reject"}
            return
        else:
            row |= {"acquisition": "acquired", "decision": "match" if score > 0.6 else "non-match"}
        yield row
        if score > 0.6:
            return


def trial_of(path, zone, rows):
    """With no stated limit, `monitor` would infer one from less of the log than a sync does."""
    (plan := path.with_suffix(".toml")).write_text(f'timezone = "{zone}"\npolicy.max_attempts = 3')
    api.create_trial(path, plan)
    with (log := path.with_suffix(".csv")).open("w", newline="") as file:
        writer = csv.DictWriter(file, [*{name: None for row in rows for name in row}])
        writer.writeheader()
        writer.writerows(rows)
    api.import_files(path, log)
    return path


def random_rows(random, opening, styles):
    """A device for each style, and one that has them all."""
    rows = []
    for key in range(300):
        style, at = random.choice(styles), opening + timedelta(minutes=random.randrange(HOURS * 60))
        shared = {"transaction": f"T{key}", "device": random.choice([style, style, "mixed"])}
        rows += [shared | row for row in attempts(random, style, at)]
    return rows


def assert_same(ours, theirs):
    for count in ("transactions", "attempts", "fallbacks"):
        assert getattr(ours, count) == getattr(theirs, count)
    for rate in ("rejection_rate", "fta"):
        one, other = getattr(ours, rate), getattr(theirs, rate)
        for part in ("value", "errors", "trials", "undetermined", "at_least", "at_most"):
            assert getattr(one, part) == getattr(other, part), (rate, part)
        assert (one.low, one.high) == (None, None)
    assert ours.time.count == theirs.time.count
    assert ours.time.mean == pytest.approx(theirs.time.mean)
    assert_near([ours.time.median, ours.time.p95], [theirs.time.median, theirs.time.p95], 0.01)
    assert stamps([ours.last_seen]) == stamps([theirs.last_seen])


def assert_near(ours, theirs, within):
    """None equals only None."""
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), within, strict=True)


def stamps(moments):
    """Python holds a time in a repeated hour unequal to the same time in another zone."""
    return [moment and moment.timestamp() for moment in moments]


def assert_same_series(ours, theirs):
    for name, values in vars(ours).items():
        assert_near(values, vars(theirs)[name], 0.01 if "time" in name else 0)


@pytest.mark.parametrize("seed", range(8))
def test_figures_are_those_of_the_sites_own_monitor(tmp_path, hub, seed):
    random, (zone, opening) = Random(seed), [*ZONES.items()][seed % 4]
    styles = STYLES.split() if seed < 4 else random.sample(STYLES.split(), 3)
    trial = trial_of(tmp_path / "own.db", zone, random_rows(random, opening, styles))
    api.sync(trial, hub, site="north")
    api.sync(
        trial_of(tmp_path / "b.db", "UTC", random_rows(random, opening, styles)), hub, site="b"
    )
    for period in ("1h", "90m", "7h", "1d", "3d"):
        when = api.When(at=opening + timedelta(hours=random.uniform(1, HOURS)), period=period)
        ours = api.monitor(hub, when, site="north")
        theirs = api.monitor(trial, api.When(at=ours.end, since=ours.start))
        assert_same(ours.site, theirs.site)
        assert ours.devices.keys() == theirs.devices.keys()
        for name, own in theirs.devices.items():
            assert_same(ours.devices[name], own)
            assert_same_series(ours.daily.devices[name], theirs.daily.devices[name])
        assert stamps(ours.daily.starts) == stamps(theirs.daily.starts)
        assert_same_series(ours.daily.site, theirs.daily.site)
        if "Howe" not in zone:  # whose own trend is off the hour on the day of a change
            assert stamps(ours.hourly.starts) == stamps(theirs.hourly.starts)
            assert_same_series(ours.hourly.site, theirs.hourly.site)
            assert ours.site.busiest_hour == max(theirs.hourly.site.transactions)
        if before := ours.previous:
            earlier = api.monitor(trial, api.When(at=before.end, since=before.start))
            assert_same(before.site, earlier.site)
        device = random.choice([*theirs.devices])
        assert_same(
            api.monitor(hub, when, site="north", device=device).site, theirs.devices[device]
        )
        # Among other sites, whose clock is UTC, it keeps its own whole hours.
        among = api.monitor(hub, when).sites["north"]
        assert_same(among, api.monitor(trial, api.When(at=among.end, since=among.start)).site)


def test_the_whole_fleet_is_counted_from_every_sites_rows(tmp_path, hub):
    """More than a part of each site falls in one hour, and both use the same names."""
    random, opening, rows = np.random.default_rng(0), ZONES["Europe/London"], []
    for site, count, pace in (("north", 9000, 2), ("south", 5000, 9)):
        seconds = random.lognormal(np.log(pace), 0.5, count).round(3)
        own = [
            {
                "transaction": key,
                "device": "gate",
                "started": opening + timedelta(seconds=key / 2),
                "duration": seconds[key],
                "decision": "match" if key % (5 * pace) else "non-match",
            }
            for key in range(count)
        ]
        api.sync(trial_of(tmp_path / f"{site}.db", "UTC", own), hub, site=site)
        rows += own
    fleet, seconds = api.monitor_fleet(hub, api.When(at="last")), [row["duration"] for row in rows]
    whole = fleet.site
    assert (fleet.start, fleet.end) == (opening - timedelta(hours=22), opening + timedelta(hours=2))
    assert (whole.transactions, whole.rejection_rate.errors) == (14_000, 900 + 112)
    assert (whole.busiest_hour, whole.busiest_hour_start) == (7200 + 5000, opening)
    assert fleet.sites["north"].busiest_hour == 7200
    assert fleet.hourly.site.transactions[-3:] == [0, 12_200, 1800]
    assert whole.time.mean == pytest.approx(np.mean(seconds))
    percentiles = np.percentile(seconds, [50, 95])
    assert [whole.time.median, whole.time.p95] == pytest.approx(percentiles, rel=0.01)
    assert (fleet.devices, fleet.previous) == ({}, None)
    year = api.monitor_fleet(hub, api.When(at="last", period="400d"))
    assert (year.hourly, year.site, year.daily.site.transactions[-1]) == (None, whole, 14_000)
    assert api.monitor_fleet(api.Hub(hub, ["south"]), api.When(at="last")).site.transactions == 5000
    march = api.monitor_fleet(hub, api.When(at="2026-04-30T23:30", period="last-month"))
    assert (march.start.month, march.site.transactions) == (3, 14_000)
