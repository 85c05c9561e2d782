"""Spreadsheets, score files and DataFrames: the only place that guesses."""
