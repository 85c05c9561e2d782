"""Attempts that travel over a network, on the station's side and on the collector's."""
