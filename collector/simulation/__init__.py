"""Seeded trials and sites whose true rates are known."""
