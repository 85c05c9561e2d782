"""What the plan tells the readers."""

from dataclasses import replace

from biotrial.collector.files.options import ReadOptions
from biotrial.schema.plan import Plan


def in_site_zone(options: ReadOptions | None, plan: Plan) -> ReadOptions:
    """Local times are in the plan's zone unless the options name another."""
    options = options or ReadOptions()
    return replace(options, timezone=options.timezone or plan.timezone)
