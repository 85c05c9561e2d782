"""Small attempt logs, written as rows."""

from biotrial.analysis.sample import prepare
from biotrial.collector.readers import ReadOptions, read_objects
from biotrial.collector.validation.intake import Intake
from biotrial.schema.plan import parse_plan


def sample_of(rows, plan="", distance=None):
    records = Intake(read_objects(rows, ReadOptions(), name="log")).records()
    return prepare(records, parse_plan(plan), distance=distance)


def tally(figure):
    """Errors, undetermined and trials."""
    return figure.errors, figure.undetermined or 0, figure.trials
