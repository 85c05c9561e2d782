"""Checks rows of the attempt log, and makes them keyed records for the writer."""
