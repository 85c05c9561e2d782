"""Lengths of time as people write them, and a site's clock."""

from biotrial.analysis.monitoring.sitetime import SiteClock, parse_length
from biotrial.schema.clock import now

__all__ = ["SiteClock", "now", "parse_length"]
