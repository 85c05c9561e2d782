import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("BIOTRIAL_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def postgres():
    from benchmarks.postgres import programs, server

    if not programs():
        pytest.skip("the hub's tests need PostgreSQL's server programs, such as initdb")
    with server("fsync = off") as own:
        yield own


@pytest.fixture
def hub(postgres):
    """The address of an empty database, for its owner."""
    with postgres.database() as address:
        yield address
