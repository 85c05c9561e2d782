"""The hub's page is run as it stands, on a server that asks for no password."""

import os
import re
import shlex
import subprocess

from support import COMMAND, ROOT, WORKED_EXAMPLE

from benchmarks.postgres import programs, server
from biotrial import api

ENDLESS = ("export ", "biotrial serve")  # the dashboard has tests of its own


def test_the_commands_of_the_manual_run(postgres, tmp_path):
    page = (ROOT / "docs/tasks/hub.md").read_text("utf-8")
    lines = "".join(re.findall(r"^```console\n(.*?)^```$", page, re.MULTILINE | re.DOTALL))
    api.import_files(tmp_path / "site.db", WORKED_EXAMPLE)
    with server("fsync = off", passwords=False) as own:
        environment = os.environ | {"PGPORT": str(own.port), "PGUSER": "owner"}
        for line in lines.replace("hub.example.org", "127.0.0.1").splitlines():
            if not line.startswith(ENDLESS):
                program, *arguments = (word for word in shlex.split(line) if word != "--pwprompt")
                command = COMMAND if program == "biotrial" else [programs() / program]
                done = subprocess.run(
                    [*command, *arguments], cwd=tmp_path, env=environment, capture_output=True
                )
                assert done.returncode in (0, 3), f"{line}\n{done.stderr.decode()}"
        assert [(site.name, site.attempts) for site in api.hub_sites(own.address("fleet"))] == [
            ("north", 34)
        ]
