"""What the tests share: the reference data, and the commands as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
WORKED_EXAMPLE = ROOT / "tests" / "data" / "worked-example.csv"
COMMAND = [sys.executable, "-m", "biotrial.cli"]


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the reference data is not at {path}")
    return path


def run(*arguments, stdin=None):
    """Run a command in this process. The result has exit_code, stdout and stderr."""
    from typer.testing import CliRunner

    from biotrial.cli.main import app

    return CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def spawn(*arguments, **options):
    """Start a command as a process of its own."""
    return subprocess.Popen([*COMMAND, *map(str, arguments)], text=True, **options)


def analyze_json(*arguments):
    result = run("analyze", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def counts(figure):
    return figure["errors"], figure["trials"]


def open_or_create(path):
    from biotrial.collector.trials.access import create_if_absent, write_trial

    create_if_absent(path)
    return write_trial(path)
