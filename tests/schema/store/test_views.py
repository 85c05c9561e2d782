"""The SQL views of a trial against the analysis, and against answers from outside."""

import json
import shutil
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from statistics import fmean

import numpy as np
import pytest
from gates import gate_log, scan_log
from serving import query
from support import ROOT, WORKED_EXAMPLE, shared
from varied import VIEW_KEYS, VariedTrial, view, write_log

from biotrial import api
from biotrial.analysis.dataset.sites import site_levels
from biotrial.analysis.monitoring.traffic import traffic_of
from biotrial.analysis.replay.replay import replay
from biotrial.schema.clock import time_zone, to_datetime
from biotrial.schema.policy import Policy
from biotrial.schema.records import known
from biotrial.schema.store.opening import open_for_writing
from biotrial.schema.vocabulary import Decision, Kind, Outcome


def cells(column, spell=lambda value: value):
    pairs = zip(column.tolist(), known(column), strict=True)
    return [spell(value) if is_known else None for value, is_known in pairs]


def words(column, term):
    return cells(column, lambda code: term(code).word)


def times(column):
    return cells(column, lambda instant: f"{to_datetime(instant):%Y-%m-%dT%H:%M:%S.%fZ}")


def as_rows(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def analysed(trial):
    """What each view should hold."""
    dataset = api.load(trial, keys=True)
    t, a, names, owner = (
        dataset.transactions,
        dataset.attempts,
        dataset.records.names,
        dataset.runs.owner,
    )
    zone, sites = time_zone(dataset.plan.timezone or "UTC"), site_levels(dataset)
    counted = dataset.presentations(*Kind) & dataset.shows_errors
    whose = {
        "site": [
            next(filter(None, map(sites.of, range(first, last + 1))), None)
            for first, last in zip(dataset.runs.first, dataset.runs.last, strict=True)
        ],
        "device": cells(t.device, lambda code: names.devices[code] or None),
        "transaction": t.key.to_pylist(),
    }
    who = {
        "kind": words(t.kind, Kind),
        "subject": cells(t.subject, names.subjects.__getitem__),
        "claimed": cells(t.claimed, names.subjects.__getitem__),
        "mated": cells(dataset.mated),
        "attack": cells(t.attack, names.labels.__getitem__),
    }
    transactions = whose | who | {
        "started": times(dataset.started),
        "day": cells(dataset.started, lambda moment: str(to_datetime(moment, zone).date())),
        "seconds": cells(dataset.seconds),
        "attempts": np.bincount(owner).tolist(),
        "outcome": words(dataset.outcome, Outcome),
        "counted": counted.tolist(),
    }  # fmt: skip

    def spread(name):
        return [transactions[name][row] for row in owner]

    attempts = {
        **{name: spread(name) for name in whose},
        "attempt": a.number.tolist(),
        **{name: spread(name) for name in who},
        "transaction_started": spread("started"),
        "started": times(a.started),
        "ended": times(a.ended),
        "duration": cells(a.duration),
        "acquired": cells(dataset.acquired),
        "reason": cells(a.reason, names.labels.__getitem__),
        "quality": cells(a.quality),
        "score": cells(a.score),
        "decision": words(a.decision, Decision),
        "matching_time": cells(a.matching_time),
        "factors": cells(a.factors, names.factors.__getitem__),
        "outcome": spread("outcome"),
        "counted": (counted[owner] & dataset.tell_acquisition).tolist(),
    }
    return {
        "corrected_transactions": as_rows(transactions),
        "corrected_attempts": as_rows(attempts),
        "device_days": list(days(dataset, as_rows(transactions))),
    }


def days(dataset, transactions):
    traffic, places = traffic_of(replay(dataset, Policy())), defaultdict(list)
    for place, row in enumerate(traffic.row):
        places[tuple(transactions[row][name] for name in VIEW_KEYS["device_days"])].append(place)
    for key, own in places.items():
        day = traffic[np.array(own)]
        counted, rejected = day.counted.sum(), (day.rejected == 1).sum()
        undetermined = (day.counted & ~known(day.rejected)).sum()
        presentations, failures = day.presentations.sum(), day.failures[known(day.failures)].sum()
        yield dict(zip(VIEW_KEYS["device_days"], key, strict=True)) | {
            "transactions": day.biometric.sum(),
            "fallbacks": day.fallback.sum(),
            "counted": counted,
            "rejected": rejected,
            "undetermined": undetermined,
            "rejection_rate": rejected / counted if counted and not undetermined else None,
            "presentations": presentations,
            "failures_to_acquire": failures,
            "fta": failures / presentations
            if presentations and known(day.failures).all()
            else None,
            "mean_seconds": fmean(timed) if len(timed := day.seconds[known(day.seconds)]) else None,
        }


def withheld(trial):
    """The columns with a NULL where the analysis has a value. All else must equal the analysis."""
    columns = set()
    for name, rows in analysed(trial).items():
        expected, found = (
            {tuple(row[column] for column in VIEW_KEYS[name]): row for row in each}
            for each in (rows, view(trial, name))
        )
        assert found.keys() == expected.keys()
        assert len(view(trial, name)) == len(rows) > 0
        for key, row in found.items():
            assert list(row) == list(expected[key])
            for column, value in row.items():
                wanted = expected[key][column]
                if value is None and wanted is not None:
                    columns.add("fallback's " * (row.get("kind") == "fallback") + column)
                elif column == "factors":
                    assert json.loads(value or "0") == json.loads(wanted or "0"), key
                else:
                    assert value == wanted or value == pytest.approx(wanted), (name, key, column)
    return columns


@pytest.mark.parametrize("seed", range(12))
def test_the_views_of_a_usual_trial_equal_the_analysis(seed, tmp_path):
    trial = VariedTrial(seed).stored(tmp_path)
    assert len(view(trial, "corrections")) > 5
    assert withheld(trial) <= {"fallback's outcome"}


@pytest.mark.parametrize("seed", range(4))
def test_rules_that_the_views_cannot_follow_give_null_and_no_guess(seed, tmp_path):
    columns = withheld(VariedTrial(seed, unusual=True).stored(tmp_path)) - {"fallback's outcome"}
    assert "outcome" in columns
    assert columns <= {"outcome", "rejected", "undetermined", "rejection_rate", "mean_seconds"}


def stored(folder, log, plan="", name="trial.db", **reading):
    (folder / "plan.toml").write_text(plan)
    api.create_trial(folder / name, folder / "plan.toml" if plan else None)
    log = write_log(folder / f"{name}.csv", log) if isinstance(log, list) else log
    api.import_files(folder / name, log, read=api.ReadOptions(**reading))
    return folder / name


def frr_and_far(trial):
    return query(
        trial,
        """SELECT sum((outcome = 'accept') <> mated), count(outcome) FROM corrected_transactions
        WHERE counted AND kind = 'verify' GROUP BY mated ORDER BY mated DESC""",
    )


def test_the_worked_example_by_sql(tmp_path):
    trial = stored(tmp_path, WORKED_EXAMPLE)
    fte = """SELECT sum(NOT enrolled), count(*) FROM (SELECT max(outcome = 'accept') AS enrolled
        FROM corrected_transactions WHERE counted AND kind = 'enrol' GROUP BY subject)"""
    fta = """SELECT sum(NOT acquired), count(*) FROM corrected_attempts
        WHERE counted AND kind = 'verify'"""
    assert query(trial, fte) + query(trial, fta) == [(1, 5), (8, 26)]
    assert frr_and_far(trial) == [(3, 8), (1, 4)]
    figures = "SELECT day, rejection_rate, fta, mean_seconds FROM device_days"
    assert query(trial, figures) == [("2026-05-04", 3 / 8, 8 / 26, 6.5)]


@pytest.mark.parametrize(
    ("rules", "false_rejects", "false_accepts"),
    [
        ("max_attempts = 1", 242, 196),
        ("max_attempts = 3", 46, 426),
        ("", 24, 600),
        ("max_attempts = 3\nmatches = 2", 149, 186),
    ],
)
def test_real_distances_by_sql(rules, false_rejects, false_accepts, tmp_path):
    plan = f"[policy]\ndistance = true\nthreshold = 45\n{rules}"
    trial = stored(tmp_path, shared("cmu-keystroke/attempts.csv"), plan)
    assert frr_and_far(trial) == [(false_rejects, 2040), (false_accepts, 2550)]


def one_attempt(key="T1", **cells):
    return {"transaction": key, "device": "gate", "started": "2026-05-04T23:30:00Z"} | cells


def test_a_card_that_was_accepted_has_its_outcome(tmp_path):
    trial = stored(tmp_path, [one_attempt(kind="fallback", decision="match")])
    assert withheld(trial) == set()


def outcomes(trial):
    assert withheld(trial) == set()
    return [row["outcome"] for row in view(trial, "corrected_transactions")]


def test_with_no_limit_an_open_transaction_is_over_once_it_is_the_longest(tmp_path):
    failure = {"decision": "non-match", "caveats": "unfinished"}
    log = [one_attempt(key, attempt=n, **failure) for key, n in (("A", 1), ("B", 1), ("B", 2))]
    trial = stored(tmp_path, log)
    assert outcomes(trial) == [None, "reject"]
    api.exclude(trial, "B", why="a test")
    assert outcomes(trial) == ["reject"]


def test_comparisons_are_bare_only_beside_real_presentations(tmp_path):
    log = [one_attempt("A", decision="non-match", caveats="ungrouped|comparisons")]
    trial = stored(tmp_path, [*log, one_attempt("B", decision="match")], "policy.max_attempts = 3")
    assert outcomes(trial) == ["abandoned", "accept"]
    api.exclude(trial, "B", why="a test")
    assert outcomes(trial) == ["reject"]


def test_an_amended_candidate_list_is_judged_anew(tmp_path):
    trial = stored(tmp_path, [one_attempt(kind="identify", candidates="ann")])
    assert outcomes(trial) == ["accept"]
    api.amend(trial, "T1", {"candidates": "none"}, why="a test")
    assert outcomes(trial) == ["reject"]


def test_a_score_within_one_bit_of_the_threshold_is_not_judged(tmp_path):
    scores = [np.nextafter(0.3, 0), 0.3, 0.3000001]
    log = [one_attempt(f"T{at}", score=score) for at, score in enumerate(scores)]
    trial = stored(tmp_path, log, "[policy]\nthreshold = 0.3")
    found = [row["outcome"] for row in view(trial, "corrected_transactions")]
    assert found == [None, "accept", "accept"]


@pytest.mark.parametrize("regrouped_by", ["matchers", "an amendment", "scans"])
def test_a_trial_whose_rows_are_regrouped_has_no_figures(regrouped_by, tmp_path):
    if regrouped_by == "scans":
        api.import_files(
            trial := tmp_path / "gate.db", gate_log(tmp_path), truth=scan_log(tmp_path)
        )
    elif regrouped_by == "matchers":
        trial = stored(tmp_path, [one_attempt(decision="match", Matcher=name) for name in "ab"])
    else:
        trial = stored(tmp_path, [one_attempt(decision="match", matcher_version="2")])
        assert withheld(trial) == set()
        api.amend(trial, "T1", {}, factors={"matcher": "a"}, why="a test")
    for name, columns in {
        "corrected_transactions": "mated started day seconds attempts outcome counted",
        "corrected_attempts": "attempt mated transaction_started outcome counted",
        "device_days": " ".join(list(view(trial, "device_days")[0])[3:]),
    }.items():
        assert {row[column] for row in view(trial, name) for column in columns.split()} == {None}


def whereabouts(trial):
    assert api.check(trial).passed
    assert withheld(trial) == set()
    return query(trial, "SELECT DISTINCT site, day, outcome FROM corrected_transactions")


PLAN = 'timezone = "Asia/Tokyo"\n[devices.gate]\nsite = "Osaka"\nthreshold = 0.6\n'


def test_the_views_follow_the_plan_through_the_life_of_a_trial(tmp_path):
    log = [one_attempt(f"T{who}", subject=who, score=0.5) for who in ("ann", "Osaka")]
    trial = stored(tmp_path, log)
    other = api.backup(trial, tmp_path / "other.db")
    assert whereabouts(trial) == whereabouts(other) == [(None, "2026-05-04", None)]
    (tmp_path / "plan.toml").write_text(PLAN)
    api.amend_plan(other, tmp_path / "plan.toml", why="a test")
    api.merge(trial, other)
    assert whereabouts(trial) == whereabouts(other) == [("Osaka", "2026-05-05", "reject")]
    api.erase(trial, "Osaka")
    api.apply_retention(trial, 0)
    assert whereabouts(trial) == [("Osaka", "2026-05-05", "reject")]


def test_a_plan_need_hold_only_for_the_devices_that_it_lists(tmp_path):
    plan = """policy = {must_match = "all", max_attempts = 2}
        modalities = {face = {}, iris = {}, finger = {}}
        devices.gate = {modalities = ["face", "iris"], site = "Osaka"}"""
    trial = stored(tmp_path, [one_attempt(outcome="accept", modality="face")], plan)
    assert whereabouts(trial) == [("Osaka", "2026-05-04", "accept")]


def test_without_a_plan_the_day_is_in_the_zone_on_which_the_imports_agree(tmp_path):
    def local(name, zone):
        log = [one_attempt(name, started="2026-05-05 00:30", decision="match")]
        return stored(tmp_path, log, name=name, timezone=zone)

    trial, empty = local("tokyo.db", "Asia/Tokyo"), tmp_path / "empty.db"
    api.create_trial(empty)
    api.merge(empty, trial)
    assert whereabouts(trial) == whereabouts(empty) == [(None, "2026-05-05", "accept")]
    api.merge(trial, local("delhi.db", "+05:30"))
    assert whereabouts(trial) == [(None, "2026-05-04", "accept")]
    api.withdraw_import(trial, 1, why="a test")
    assert whereabouts(trial) == [(None, "2026-05-05", "accept")]


@pytest.mark.parametrize("zone", ["America/Havana", "Asia/Beirut", "America/Recife"])
def test_days_begin_to_the_second_where_clocks_change_at_midnight(zone, tmp_path):
    hours = (datetime(2000, 1, 1, tzinfo=UTC) + timedelta(hours=n) for n in range(366 * 24))
    moments = [m - timedelta(seconds=n) for m in hours if m.month in (3, 4, 10) for n in (0, 1)]
    log = [one_attempt(f"T{n}", started=m.isoformat(), score=1) for n, m in enumerate(moments)]
    found = view(stored(tmp_path, log, f'timezone = "{zone}"'), "corrected_transactions")
    assert [row["day"] for row in found] == [
        str(moment.astimezone(time_zone(zone)).date()) for moment in moments
    ]


def test_a_migrated_trial_has_the_views(tmp_path):
    trial = shutil.copyfile(ROOT / "tests" / "data" / "format-1.db", tmp_path / "trial.db")
    open_for_writing(trial).close()
    assert view(trial, "planned_devices")
    assert withheld(trial) == set()
