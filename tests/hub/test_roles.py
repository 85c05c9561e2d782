"""Who may do what in a hub, how it is laid out, and that no password is shown."""

import random

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from hubs import figures, import_rows, new_role, query, rows_of
from sqlalchemy import create_engine, text
from support import ROOT, run

from benchmarks.postgres import server
from biotrial import api
from biotrial.schema.store.hub.connection import REVISION
from biotrial.schema.store.hub.tables import HubRow

RELATIONS = "attempts parts hours documents corrected_attempts corrected_transactions device_days"


@pytest.fixture
def sites(tmp_path, hub):
    """Each site's trial and the address of its own role."""
    assert run("hub-setup", hub).exit_code == 0
    found = {}
    for seed, site in enumerate(("north", "south")):
        role, address = new_role(hub)
        assert run("hub-allow", hub, role, "--site", site, "--write").exit_code == 0
        trial = import_rows(tmp_path / f"{site}.db", rows_of(random.Random(seed), 40))
        api.sync(trial, address, site=site)
        found[site] = trial, address
    return found


def test_a_site_writes_only_its_own_rows(sites, hub):
    trial, north = sites["north"]
    with pytest.raises(api.BiotrialError, match="no site 'south'"):
        api.sync(trial, north, site="south", replace=True)
    for statement in (
        "DELETE FROM attempts",
        "DELETE FROM biotrial_sites.attempts_2",
        "SELECT * FROM biotrial_sites.attempts_2_2026_03",
        "SELECT add_month(2, '2030-01-01')",
        "UPDATE sites SET name = 'south too'",
        "INSERT INTO access (role, writes) VALUES (current_user, true)",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            query(north, statement)
    with pytest.raises(psycopg.errors.CheckViolation):
        query(north, "INSERT INTO biotrial_sites.documents_1 VALUES ('south', 'x', '', '')")
    assert query(north, "UPDATE sites SET complete = true RETURNING name") == [("north",)]
    assert figures(north) == figures(trial)


def test_a_reader_sees_only_its_sites_and_writes_nothing(sites, hub):
    role, reader = new_role(hub)
    api.allow_on_hub(hub, role, sites=["SOUTH"])
    for relation in RELATIONS.split():
        assert query(reader, f"SELECT DISTINCT site FROM {relation}") == [("south",)]
    assert figures(reader) == figures(sites["south"][0])
    with pytest.raises(api.BiotrialError, match="no site 'north'"):
        figures(reader, where={"site": "north"})
    with pytest.raises(api.BiotrialError, match="but not sync it"):
        api.sync(sites["south"][0], reader, site="south")
    with pytest.raises(api.BiotrialError, match="only the role that set"):
        api.allow_on_hub(reader, role)
    api.allow_on_hub(hub, role)
    assert [(site.name, site.readers) for site in api.hub_sites(reader)] == [
        ("north", [role]),
        ("south", [role]),
    ]
    assert run("hub-revoke", hub, role).exit_code == 0
    with pytest.raises(api.BiotrialError, match="refuses this role"):
        figures(reader)


def test_a_role_that_nothing_confines_is_refused(sites, hub):
    with pytest.raises(api.BiotrialError, match="its rights cannot be limited"):
        api.allow_on_hub(hub, "owner", sites=["north"])


def test_a_removed_site_is_gone_and_its_role_cannot_bring_it_back(sites, hub):
    assert run("hub-remove", hub, "--site", "north", stdin="n\n").exit_code == 1
    assert "north" in run("hub-sites", hub).stdout
    assert run("hub-remove", hub, "--site", "north", "--yes").exit_code == 0
    assert "north" not in run("hub-sites", hub).stdout
    assert query(hub, "SELECT DISTINCT site FROM attempts") == [("south",)]
    with pytest.raises(api.BiotrialError, match="no site 'north'"):
        api.sync(*sites["north"], site="north")


def test_a_site_and_a_month_read_only_their_own_partition(sites, hub):
    select = (
        "SELECT * FROM corrected_transactions WHERE site = 'south' AND started >= '2026-04-01Z'"
    )
    plan = str(query(sites["south"][1], f"EXPLAIN {select} AND started < '2026-04-15Z'"))
    assert (plan.count(" on attempts_"), "attempts_2_2026_04" in plan) == (1, True)


def test_the_migrations_give_the_tables_that_the_classes_declare(hub):
    assert (api.set_up_hub(hub), api.set_up_hub(hub)) == (True, False)
    folder = ROOT / "schema/store/hub/migrations"
    assert ScriptDirectory(folder).get_current_head() == REVISION
    address = hub.replace("postgresql:", "postgresql+psycopg:")
    engine = create_engine(address, connect_args={"options": "-c search_path=biotrial"})
    with engine.connect() as connection:
        assert connection.scalar(text("SELECT count(*) FROM hub")) == 1
        assert compare_metadata(MigrationContext.configure(connection), HubRow.metadata) == []
    engine.dispose()


def test_a_hub_of_a_later_version_is_left_alone(sites, hub):
    query(hub, "UPDATE alembic_version SET version_num = '9999'")
    for arguments in (["analyze"], ["hub-setup"], ["sync", "--site", "north", sites["north"][0]]):
        assert "a newer version of biotrial" in run(*arguments, hub).stderr


def test_a_replica_serves_an_analysis_and_refuses_a_sync(sites, hub, postgres):
    with server(replica_of=postgres) as replica:
        address = replica.address(hub.rpartition("/")[2])
        assert figures(address, by="site") == figures(hub, by="site")
        with pytest.raises(api.BiotrialError, match="read-only"):
            api.sync(sites["north"][0], address, site="north")


def test_a_missing_password_is_explained(hub):
    role = new_role(hub)[0].replace(" ", "%20")
    assert "PGPASSWORD" in run("hub-sites", hub.replace("owner@", f"{role}@")).stderr


def test_a_mistyped_site_to_write_is_said_to_be_new(sites, hub):
    role = new_role(hub)[0]
    assert "new site" not in run("hub-allow", hub, role, "--site", "north", "--write").stdout
    assert "'nroth' to the hub as a new site" in (
        run("hub-allow", hub, role, "--site", "nroth", "--write").stdout
    )


def test_the_password_may_come_from_the_password_file(sites, hub, tmp_path, monkeypatch):
    role, _ = new_role(hub, "s3cret")
    api.allow_on_hub(hub, role)
    (file := tmp_path / "pgpass").write_text(f"*:*:*:{role}:s3cret\n")
    file.chmod(0o600)
    monkeypatch.setenv("PGPASSFILE", str(file))
    assert len(api.hub_sites(hub.replace("owner", role.replace(" ", "%20")))) == 2


@pytest.mark.parametrize(
    "form",
    [
        "{0}nobody:hunter2@{1}",
        "{0}nobody:a/b@c?hunter2@{1}",
        "{0}nobody@{1}?password=hunter2&bad=1",
    ],
)
def test_no_password_is_printed(hub, tmp_path, form):
    address = form.format("postgresql://", hub.partition("@")[2])
    trial = import_rows(tmp_path / "site.db", rows_of(random.Random(0), 3))
    for arguments in (
        ["sync", trial, address, "--site", "north"],
        ["sync", address, trial, "--site", "north"],
        ["analyze", address],
        ["analyze", trial, f"--plan={address}"],
        ["report", address, "-o", tmp_path / "report.html"],
        ["status", address],
        ["status", trial, address],
        [address],
    ):
        result = run(*arguments)
        assert (result.exit_code in (1, 2), "hunter2" in result.output) == (True, False), arguments
    with pytest.raises(api.BiotrialError) as raised:
        api.analyze(address)
    assert "hunter2" not in f"{raised.value} {api.Hub(address)!r} {api.Hub(address)}"


@pytest.mark.parametrize(
    "address",
    [
        "host=127.0.0.1 user=north password=hunter2 dbname=fleet",
        "Server=127.0.0.1;Database=fleet;User Id=north;Password=hunter2",
        "jdbc:postgresql://127.0.0.1/fleet?user=north&password=hunter2",
        "postgressql://north:hunter2@127.0.0.1/fleet",
        "psql://north:hunter2@127.0.0.1/fleet",
    ],
)
def test_an_address_in_another_form_is_refused_unseen(address):
    for command in ("analyze", "status", "monitor", "hub-sites"):
        result = run(command, address)
        assert (result.exit_code, "hunter2" in result.output) == (2, False)
        assert "postgresql://USER@HOST/DATABASE" in result.output
    with pytest.raises(api.BiotrialError, match=r"^a hub's address looks like [^ ]*$"):
        api.analyze(address)
