"""An analysis as blocks for the terminal. JSON has no need to import them."""

from biotrial.analysis.report.analysis_screen import analysis_screen

__all__ = ["analysis_screen"]
