"""Small attempt logs, written as rows."""

from reading import read_objects

from biotrial.analysis.dataset.dataset import prepare
from biotrial.collector.files.options import ReadOptions
from biotrial.collector.ingest.validation import Validation
from biotrial.schema.plan import parse_plan


def sample_of(rows, plan="", distance=None):
    records = Validation(read_objects(rows, ReadOptions(), name="log")).records()
    return prepare(records, parse_plan(plan), distance=distance)


def tally(figure):
    """Errors, undetermined and trials."""
    return figure.errors, figure.undetermined or 0, figure.trials
