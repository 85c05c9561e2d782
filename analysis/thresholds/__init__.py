"""Replays at many thresholds: transaction curves and sweeps of policies."""
