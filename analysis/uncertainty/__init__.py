"""Intervals that allow for people, and the crew that a claim needs."""
