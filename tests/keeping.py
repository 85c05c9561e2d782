"""What the tests of the record-keeping commands share."""

import csv
import json

from support import WORKED_EXAMPLE, analyze_json, run


def ok(*arguments, **options):
    result = run(*arguments, **options)
    assert result.exit_code == 0, result.stdout + result.stderr
    return result.stdout


def refused(*arguments, status=1, **options):
    result = run(*arguments, **options)
    assert result.exit_code == status, result.stdout + result.stderr
    return result.stderr


def worked(path):
    ok("import", path, WORKED_EXAMPLE)
    return path


def trial_of(path, rows):
    """Import rows, each a dict, under their exact names."""
    source = path.with_suffix(".source.jsonl")
    source.write_text("".join(json.dumps(row | {"collection_policy": None}) + "\n" for row in rows))
    ok("import", path, source)
    source.unlink()
    return path


def log_of(trial):
    """The exported log's rows, in order of key, without their empty cells."""
    output = trial.with_suffix(".log.csv")
    ok("export", trial, "-o", output)
    with output.open(encoding="utf-8-sig", newline="") as file:
        rows = [{k: v for k, v in row.items() if v} for row in csv.DictReader(file)]
    output.unlink()
    return sorted(rows, key=lambda row: (row["transaction"], row.get("device", ""), row["attempt"]))


def figures(*arguments):
    """The sections of an analysis that hold figures."""
    found = analyze_json(*arguments)
    sections = ("enrolment", "verification", "scores", "identification", "attacks", "times")
    return {name: found.get(name) for name in (*sections, "throughput", "groups")}


def bytes_of(trial):
    """All that the trial keeps on disk. No connection of this process may be open."""
    return b"".join(file.read_bytes() for file in trial.parent.glob(f"{trial.name}*"))
