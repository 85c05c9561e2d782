"""How large a test must be."""

from typing import Any

from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.analysis.uncertainty.sizing import Claim, size_for
from biotrial.analysis.uncertainty.sizing import Size as Size


def size(limit: float, *, confidence: Confidence | float = 0.95, **assumptions: Any) -> Size:
    """The crew that it takes to show a rate within `limit`. `assumptions` are fields of `Claim`.

    A plain number for `confidence` is one-sided, as for a requirement.
    """
    if not isinstance(confidence, Confidence):
        confidence = Confidence(level=confidence, sides=1)
    return size_for(Claim(limit=limit, confidence=confidence, **assumptions))
