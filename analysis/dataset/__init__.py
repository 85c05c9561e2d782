"""Records made ready for analysis."""
