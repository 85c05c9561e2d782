import inspect
from dataclasses import fields

import pytest
from keeping import refused, worked

from biotrial import api
from biotrial.schema.advice import Option, in_python, on_the_command_line


def test_reading_options_are_spelt_as_python_takes_them():
    for name in {each.name for each in fields(api.ReadOptions)} - {"timezone", "values"}:
        if name != "list_unknown_words":
            assert in_python(Option(name, "x")) == f"ReadOptions({name}='x')"
    assert on_the_command_line(Option("between", ["A", "B"])) == "--between A B"


def test_each_interface_names_its_own_way_to_add_a_factor(tmp_path):
    trial = worked(tmp_path / "trial.db")
    with pytest.raises(api.UsageError, match=r"needs factors\.$"):
        api.amend(trial, "T01", {"visit": 2}, why="slip")
    assert "factors" in inspect.signature(api.amend).parameters
    assert "needs --factor." in refused(
        "amend", trial, "T01", "--set", "visit=2", "--why", "slip", status=2
    )
    assert "personal details" in refused(
        "amend", trial, "T01", "--factor", "email=a@b.c", "--why", "slip"
    )
