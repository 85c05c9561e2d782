"""The short form of benchmarks/bench_faults.py."""

import sys

import pytest
from keeping import ok

from benchmarks import faults

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and file size limits")


def assert_whole(audit):
    assert len(audit.acknowledged) > 1
    assert (audit.lost, audit.doubled, audit.torn_imports, audit.sound) == (0, 0, 0, True)


def test_killed_writers_lose_and_double_nothing(tmp_path):
    audit = faults.kill_writers(tmp_path / "trial.db", kills=10, seed=0)
    assert (audit.errors, audit.kills) == ([], 10)
    assert_whole(audit)


@pytest.mark.parametrize("beside", [faults.import_beside_logging, faults.merge_beside_logging])
def test_live_logging_outlasts_bulk_work(tmp_path, beside):
    audit = beside(tmp_path / "trial.db", 30_000)
    assert audit.errors == []
    assert_whole(audit)


@pytest.mark.parametrize("job", [faults.recording, faults.importing])
def test_a_full_disk_gives_a_clear_error_and_an_intact_trial(tmp_path, job):
    audit = faults.fill_disk(trial := tmp_path / "trial.db", job, 400_000)
    (error,) = audit.errors
    assert "DatabaseError" in error
    assert "the disk is full" in error
    assert_whole(audit)
    assert "stored attempt" in ok("log", trial, "--decision", "match")
