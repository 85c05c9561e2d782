"""A share as a percentage, for the reasons within results as well as for every view."""

from math import floor, log10


def percent(share: float) -> str:
    """Enough digits that a rate which is not 0% or 100% never looks it."""
    if share in (0, 1):
        return f"{share:.0%}"
    nearest = min(abs(share), abs(1 - share)) * 100
    places = 1 if abs(share) >= 0.1 and nearest >= 0.1 else max(2, 1 - floor(log10(nearest)))
    return f"{share:.{min(places, 10)}%}"
