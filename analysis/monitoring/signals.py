"""What each test counts as a hit, and the levels that its alerts quote."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biotrial.analysis.monitoring.cusum import DRIFT, FAILURES, LESSER, LIMITS, Design
from biotrial.analysis.monitoring.results import Against, Watched
from biotrial.analysis.monitoring.traffic import Traffic
from biotrial.schema.plan import ServiceLimits
from biotrial.schema.records import Floats, known

Column = NDArray[Any]
TAIL = 1 / 3  # the share of usual times or scores that are hits
SLOWER = 1.15  # than the median, at the least, is a time that is a hit


@dataclass(frozen=True)
class Signal:
    """`read` gives each transaction's hits and trials; for a drift, its value in place of hits."""

    measure: Watched
    design: Design
    read: Callable[[Traffic], tuple[Column, Column]]
    sign: int = 1
    limit: float | None = None
    # The least rate that is taken as usual, at a quiet device and at a busy one; and the most.
    floors: tuple[float, float] = (0.015, 0.002)
    ceiling: float = 0.999

    @property
    def against(self) -> Against:
        return "history" if self.limit is None else "limit"

    @property
    def is_drift(self) -> bool:
        return self.design is DRIFT

    @property
    def allowed(self) -> float | None:
        """The share of hits that its limit allows."""
        return 0.05 if self.limit and self.measure == "time" else self.limit

    def cuts(self, usual: Floats) -> Floats:
        """Beyond which a time or a score is a hit, for each row of a device's usual ones."""
        ordered = np.sort(self.sign * usual).T
        cuts: Floats = ordered[int(len(ordered) * (1 - TAIL))]
        slower = ordered[len(ordered) // 2] * SLOWER
        return np.maximum(cuts, slower) if self.measure == "time" else cuts


def signals(limits: ServiceLimits) -> list[Signal]:
    def rejections(traffic: Traffic) -> tuple[Column, Column]:
        return traffic.rejected == 1, known(traffic.rejected)

    def acquisitions(traffic: Traffic) -> tuple[Column, Column]:
        return traffic.failures, traffic.presentations * known(traffic.failures)

    def fallbacks(traffic: Traffic) -> tuple[Column, Column]:
        return traffic.fallback, traffic.fallback | traffic.biometric

    def slow(traffic: Traffic) -> tuple[Column, Column]:
        return traffic.seconds > (limits.p95_time or 0), known(traffic.seconds)

    fixed = [
        Signal("rejection_rate", LIMITS, rejections, limit=limits.rejection_rate),
        Signal("fta", LIMITS, acquisitions, limit=limits.fta),
        Signal("time", LIMITS, slow, limit=limits.p95_time),
    ]
    return [
        Signal("rejection_rate", FAILURES, rejections, ceiling=0.6),
        Signal("fta", LESSER, lambda t: (t.first_failed == 1, known(t.first_failed))),
        Signal("fallback_rate", LESSER, fallbacks, floors=(0.04, 0.01)),
        Signal("time", DRIFT, lambda t: (t.seconds, known(t.seconds)), floors=(0.05, 0.02)),
        # Either way: scores that rise after an update may let impostors in.
        *(
            Signal("score", DRIFT, lambda t: (t.score, known(t.score)), sign, floors=(0.05, 0.02))
            for sign in (1, -1)
        ),
        *(signal for signal in fixed if signal.limit),
    ]
