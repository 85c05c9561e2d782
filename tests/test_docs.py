"""The manual is run, and must cover every command, table and Python name.

A page's blocks run in order, in a folder that holds `demo/trial.db` and `attempts.csv`: `sh` and
`python` blocks are executed, and a block whose info string names a file is written to that file.
Each line of an `output` block must have been printed by the `sh` block before it, with `…` for any
text. The worked examples start in an empty folder, as their readers do.
"""

import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support import COMMAND, ROOT, WORKED_EXAMPLE, run

from biotrial import api
from biotrial.cli.main import COMMANDS
from biotrial.schema.log import LOG

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)
NAMES = [name for panel in COMMANDS.values() for name in panel]
BLOCK = re.compile(r"^```(\w+)(?: (\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Exit status 3 is a verdict or an alert, not a failure.
PRELUDE = f"""biotrial() {{ {shlex.join(COMMAND)} "$@"; }}
trap 'status=$?; [ $status = 3 ] || exit $status' ERR
set -o pipefail
"""


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    assert run("demo", folder / "demo").exit_code == 0
    shutil.copy(WORKED_EXAMPLE, folder / "attempts.csv")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run(page, start, tmp_path):
    if not page.name.startswith("first-"):
        shutil.copytree(start, tmp_path, dirs_exist_ok=True)
    printed = ""
    program = ""  # a page's Python blocks are one program, run up to each shell block

    def execute(*command):
        environment = os.environ | {"MPLBACKEND": "agg"}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert done.returncode in (0, 3), f"{command[-1]}\n{done.stderr.decode()}"
        return " ".join(done.stdout.decode().split())

    for language, name, text in BLOCK.findall(page.read_text("utf-8")):
        if name:
            (tmp_path / name).write_text(text, "utf-8")
        elif language == "python":
            program += text
        elif language == "sh":
            if program:
                execute(sys.executable, "-c", program)
                program = ""
            printed = execute("bash", "-c", PRELUDE + text)
        elif language == "output":
            for line in text.splitlines():
                parts = " ".join(line.split()).split("…")
                assert re.search(".*?".join(map(re.escape, parts)), printed), f"{line}\n{printed}"
        elif language == "sql":
            with closing(sqlite3.connect(tmp_path / "demo" / "trial.db")) as connection:
                assert connection.execute(text).fetchall()
    if program:
        execute(sys.executable, "-c", program)


@pytest.mark.parametrize("name", NAMES)
def test_every_command_is_documented_and_has_help(name):
    assert re.search(rf"biotrial {name}\b(?!-)", MANUAL)
    assert run(name, "--help").exit_code == 0


def test_every_python_name_is_documented_and_loads():
    page = (ROOT / "docs" / "reference" / "python.md").read_text("utf-8")
    assert [name for name in api.__all__ if not (getattr(api, name) and f"`{name}" in page)] == []


def test_every_table_and_column_is_documented(start):
    page = (ROOT / "docs" / "reference" / "database.md").read_text("utf-8")
    with closing(sqlite3.connect(start / "demo" / "trial.db")) as connection:
        found = connection.execute(
            "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c "
            "WHERE m.type = 'table'"
        ).fetchall()
    assert [pair for pair in found if not all(f"`{name}`" in page for name in pair)] == []
    page = (ROOT / "docs" / "reference" / "attempt-log.md").read_text("utf-8")
    assert [name for name in LOG.names if f"`{name}`" not in page] == []


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    """The file and the heading that each link names."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub("`[^`]*`", "", prose(page)))
    return [((page.parent / (file or page.name)).resolve(), anchor) for file, anchor in found]


def test_links_lead_somewhere():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [*PAGES, ROOT / "CHANGELOG.md"]
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_leads_to_the_index_and_that_to_every_page():
    index = ROOT / "docs" / "README.md"
    assert index in dict(links(PAGES[0]))
    assert set(PAGES[1:]) - {index, *dict(links(index))} == set()
