"""Each kind of curve as named columns, ready to be written out."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.measures.identification import cumulative_matches
from biotrial.analysis.measures.rates import RateEstimator
from biotrial.analysis.replay.replay import replay
from biotrial.analysis.sections import AnalysisOptions
from biotrial.analysis.thresholds.scoring import scored
from biotrial.analysis.thresholds.tradeoff import POINTS, transaction_curves, why_no_curves
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.schema.errors import UsageError
from biotrial.schema.policy import Policy
from biotrial.schema.vocabulary import Kind

Which = Literal["attempts", "transactions", "searches", "cmc"]
Table = dict[str, Any]  # each is an array, or one count that holds for every row
MOST_REPLAYS = 10_000


@dataclass(frozen=True, kw_only=True)
class Wanted:
    of: Which = "attempts"
    policy: Policy = field(default_factory=Policy)
    rank: int = 1
    points: int | None = None
    corners: bool = False

    def __post_init__(self) -> None:
        if self.of not in get_args(Which):
            raise UsageError(f"a curve is of one of these: {', '.join(get_args(Which))}")
        replayed, most = self.of in ("transactions", "searches"), self.points
        faults = {
            "a policy bears only on --transactions and --searches": (
                self.policy.replays and not replayed
            ),
            "--rank bears only on --searches": (
                AnalysisOptions(rank=self.rank).rank != 1 and self.of != "searches"
            ),
            "--corners bears only on the curve of attempts": self.corners and self.of != "attempts",
            "--points has no bearing on the CMC": most is not None and self.of == "cmc",
            "--points must be at least 4": most is not None and most < 4,
            f"each point is a replay, so --points must be at most {MOST_REPLAYS:,}": (
                replayed and (most or 0) > MOST_REPLAYS
            ),
        }
        for fault, applies in faults.items():
            if applies:
                raise UsageError(fault)


def table_of(dataset: Dataset, wanted: Wanted) -> Table | str:
    """Or why there is no such curve."""
    kind = Kind.IDENTIFY if wanted.of in ("searches", "cmc") else Kind.VERIFY
    counter = RateEstimator(replay(dataset, wanted.policy), kind, Confidence())
    if wanted.of == "attempts":
        return _of_attempts(counter, wanted)
    if wanted.of == "cmc":
        return _cmc(counter)
    return why_no_curves(counter) or _replayed(counter, wanted)


def _of_attempts(counter: RateEstimator, wanted: Wanted) -> Table | str:
    found = scored(counter.replay)
    if isinstance(found, str):
        return found
    curve = found.curve(corners=wanted.corners or wanted.points is not None)
    return (curve.thinned(wanted.points) if wanted.points else curve).columns()


def _replayed(counter: RateEstimator, wanted: Wanted) -> Table:
    curves = transaction_curves(
        counter.replay.dataset, wanted.policy, counter.kind, wanted.rank, wanted.points or POINTS
    )
    table = {
        name: np.concatenate([np.broadcast_to(vars(c)[name], c.threshold.shape) for c in curves])
        for name in vars(curves[0])
    }
    if counter.kind == Kind.IDENTIFY:
        table = {k.replace("frr", "fnir").replace("far", "fpir"): v for k, v in table.items()}
    return table | {"non_mated": int(counter.non_mated.sum()), "mated": int(counter.mated.sum())}


def _cmc(counter: RateEstimator) -> Table | str:
    shares, note, by_rank = cumulative_matches(counter)
    if not shares:
        return str(note)
    cmc, mated = np.array(shares), by_rank["1"].trials or 0
    found = np.round(cmc * mated).astype(np.int64)
    return {"rank": np.arange(1, len(cmc) + 1), "cmc": cmc, "found": found, "mated": mated}
