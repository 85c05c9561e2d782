"""The parts of a report. Each yields blocks, and nothing where the data has nothing for it."""
