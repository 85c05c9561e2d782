"""Each kind of curve as named columns, ready to be written out."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.measures.detection import detection_table
from biotrial.analysis.measures.identification import cumulative_matches
from biotrial.analysis.measures.rates import RateEstimator
from biotrial.analysis.measures.scoring import scored
from biotrial.analysis.replay.replay import replay
from biotrial.analysis.sections import AnalysisOptions
from biotrial.analysis.thresholds.tradeoff import POINTS, transaction_curves, why_no_curves
from biotrial.schema.advice import Option
from biotrial.schema.errors import UsageError
from biotrial.schema.policy import Policy
from biotrial.schema.vocabulary import Kind

Which = Literal["attempts", "transactions", "searches", "cmc", "pad"]
CurveColumns = dict[str, Any]  # each is an array, or one count that holds for every row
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
        searches, points = Option("searches"), Option("points")
        if self.policy.replays and not replayed:
            raise UsageError("a policy applies only to ", Option("transactions"), " and ", searches)
        if AnalysisOptions(rank=self.rank).rank != 1 and self.of != "searches":
            raise UsageError(Option("rank"), " applies only to ", searches)
        if self.corners and self.of not in ("attempts", "pad"):
            raise UsageError(Option("corners"), " applies only to the curves `attempts` and `pad`")
        if most is not None and self.of == "cmc":
            raise UsageError(points, " does not apply to the CMC")
        if most is not None and most < 4:
            raise UsageError(points, " must be at least 4")
        if replayed and (most or 0) > MOST_REPLAYS:
            too_many = f" must be at most {MOST_REPLAYS:,}"
            raise UsageError("each point is a replay, so ", points, too_many)


def table_of(dataset: Dataset, wanted: Wanted) -> CurveColumns | str:
    """Or why there is no such curve."""
    kind = Kind.IDENTIFY if wanted.of in ("searches", "cmc") else Kind.VERIFY
    estimator = RateEstimator(replay(dataset, wanted.policy), kind)
    if wanted.of == "attempts":
        return _of_attempts(estimator, wanted)
    if wanted.of == "pad":
        return detection_table(estimator.replay, wanted.points, corners=wanted.corners)
    if wanted.of == "cmc":
        return _cmc(estimator)
    return why_no_curves(estimator) or _replayed(estimator, wanted)


def _of_attempts(estimator: RateEstimator, wanted: Wanted) -> CurveColumns | str:
    found = scored(estimator.replay)
    if isinstance(found, str):
        return found
    curve = found.curve(corners=wanted.corners or wanted.points is not None)
    return (curve.thinned(wanted.points) if wanted.points else curve).columns()


def _replayed(estimator: RateEstimator, wanted: Wanted) -> CurveColumns:
    curves = transaction_curves(
        estimator.replay.dataset,
        wanted.policy,
        estimator.kind,
        wanted.rank,
        wanted.points or POINTS,
    )
    table = {
        name: np.concatenate([np.broadcast_to(vars(c)[name], c.threshold.shape) for c in curves])
        for name in vars(curves[0])
    }
    if estimator.kind == Kind.IDENTIFY:
        table = {k.replace("frr", "fnir").replace("far", "fpir"): v for k, v in table.items()}
    return table | {
        "non_mated": int(estimator.non_mated.sum()),
        "mated": int(estimator.mated.sum()),
    }


def _cmc(estimator: RateEstimator) -> CurveColumns | str:
    shares, note, by_rank = cumulative_matches(estimator)[0]
    if not shares:
        return note or ""
    cmc, mated = np.array(shares), by_rank["1"].trials or 0
    found = np.round(cmc * mated).astype(np.int64)
    return {"rank": np.arange(1, len(cmc) + 1), "cmc": cmc, "found": found, "mated": mated}
