"""No command replaces a file of the user's, or leaves a copy of the records behind."""

import os
import signal
import subprocess
import sys
import zipfile

import pytest
from keeping import ok, refused, worked
from support import WORKED_EXAMPLE

OUTPUTS = [
    *(("export", suffix) for suffix in ("csv", "jsonl", "parquet", "xlsx")),
    *(("report", suffix) for suffix in ("html", "pdf", "docx", "xlsx")),
    *(("plot det", suffix) for suffix in ("svg", "png", "pdf")),
    *(
        (f"curve {options}", suffix)
        for options in ("", "--by device")
        for suffix in ("csv", "json")
    ),
]


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    return worked(tmp_path_factory.mktemp("output") / "trial.db")


@pytest.mark.parametrize(("command", "suffix"), OUTPUTS)
def test_only_a_commands_own_output_is_replaced(trial, tmp_path, command, suffix):
    (output := tmp_path / f"out.{suffix}").write_text(mine := "pseudonym,name\nP1,Kim\n")
    arguments = (*command.split(), trial, "-o", output)
    assert "--force" in refused(*arguments)
    assert output.read_text() == mine
    ok(*arguments, "--force")
    ok(*arguments)
    assert list(tmp_path.iterdir()) == [output]


def test_another_commands_output_and_an_edited_one_are_spared(trial, tmp_path):
    ok("report", trial, "-o", workbook := tmp_path / "out.xlsx")
    refused("export", trial, "-o", workbook)
    with zipfile.ZipFile(workbook, "a") as archive:
        assert archive.testzip() is None
        archive.writestr("xl/comments1.xml", "<mine/>")
    refused("report", trial, "-o", workbook)
    ok("report", trial, "-o", page := tmp_path / "out.html")
    page.write_text(page.read_text("utf-8").replace("<h1", "<p>Our view</p><h1"), "utf-8")
    refused("report", trial, "-o", page)
    assert "is a database" in refused("export", trial, "-o", worked(tmp_path / "t.csv"), "--force")


def test_a_users_file_that_is_named_like_a_draft_is_spared(tmp_path):
    (mine := tmp_path / "z.db.new").write_text("mine")
    ok("erase", worked(tmp_path / "z.db"), "--subject", "A", "--yes")
    assert mine.read_text() == "mine"


# Runs a command, which is sent a signal just as it has all its records in hand.
STOPPED = """
import os, sys
from biotrial.api import loading
from biotrial.cli.main import main
import biotrial.collector.trials.access as access
from biotrial.schema import output
number = int(sys.argv.pop(1))
def stop(*_, **__):
    os.kill(os.getpid(), number)
    sys.exit("the signal did not stop it")
output.put_in_place = access.put_in_place = loading.load_records = stop
main()
"""


@pytest.mark.skipif(os.name == "nt", reason="sends signals")
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("backup TRIAL -o copy.db", "SIGTERM"),
        ("export TRIAL -o log.xlsx", "SIGHUP"),
        ("merge all.db TRIAL", "SIGTERM"),
        ("import new.db -", "SIGHUP"),
        ("analyze TRIAL -", "SIGKILL"),
    ],
)
def test_a_command_that_is_stopped_leaves_no_copy(trial, tmp_path, command, name):
    number = getattr(signal, name)
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            STOPPED,
            str(number.value),
            *command.replace("TRIAL", str(trial)).split(),
        ],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        input=WORKED_EXAMPLE.read_bytes(),
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    assert done.returncode == -number
    assert [path.name for path in tmp_path.rglob("*") if path.stat().st_size] == []
