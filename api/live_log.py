"""Logging rows one at a time."""

from biotrial.collector.session.live_log import LiveLog

__all__ = ["LiveLog"]
