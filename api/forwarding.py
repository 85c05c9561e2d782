"""Emptying a recorder's spool."""

from biotrial.collector.stations.forwarding import forward_spool, unload_spool

__all__ = ["forward_spool", "unload_spool"]
