"""Brings an older trial up to the present format, a module for each step."""
