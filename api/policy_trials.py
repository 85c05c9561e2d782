"""What other thresholds and limits would have given."""

import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.direction import check_direction
from biotrial.analysis.report.policies_screen import ROWS_ON_SCREEN as ROWS_ON_SCREEN
from biotrial.analysis.report.policies_screen import policies_screen as policies_screen
from biotrial.analysis.sections import AnalysisOptions
from biotrial.analysis.thresholds import tradeoff
from biotrial.analysis.thresholds.policies import Grid, Policies, try_policies
from biotrial.analysis.thresholds.tradeoff import TransactionCurve
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.api.analyzing import as_confidence, as_dataset
from biotrial.api.loading import Loadable, Where
from biotrial.schema.policy import Policy
from biotrial.schema.vocabulary import Kind


def policies(
    *sources: "Loadable | Dataset",
    thresholds: Iterable[float] = (),
    max_attempts: Iterable[int] = (),
    time_limits: Iterable[float] = (),
    policy: Policy | None = None,
    target_far: float | None = None,
    holdout: float | None = None,
    rank: int = 1,
    confidence: Confidence | float = 0.95,
    where: Where | None = None,
) -> Policies:
    """Every combination of these settings, and the lowest FRR whose FAR bound meets a target.

    `policy` holds what they share. The target is by default the plan's requirement on FAR.
    `holdout` is the share of the crew on which the choice is then measured.
    """
    policy, rank = policy or Policy(), AnalysisOptions(rank=rank).rank
    dataset = as_dataset(sources, policy, where)

    def listed(values: Iterable[Any], shared: float | None) -> list[Any]:
        return [*values] or ([] if shared is None else [shared])

    grid = Grid(
        thresholds=listed(map(float, thresholds), policy.threshold),
        max_attempts=listed(map(operator.index, max_attempts), policy.max_attempts),
        time_limits=listed(map(float, time_limits), policy.time_limit),
        policy=replace(policy, threshold=None, max_attempts=None, time_limit=None),
        rank=rank,
    )
    if target_far is None:
        on_far = (
            r for r in dataset.plan.requirements if r.figure.split(".")[-1] in ("far", "fpir")
        )
        target_far = min((requirement.limit for requirement in on_far), default=None)
    return try_policies(dataset, grid, as_confidence(confidence), target_far, holdout)


def transaction_curves(
    *sources: "Loadable | Dataset",
    policy: Policy | None = None,
    kind: Literal["verify", "identify"] = "verify",
    rank: int = 1,
    where: Where | None = None,
) -> list[TransactionCurve]:
    """FRR against FAR for each attempt limit or, for searches, FNIR against FPIR.

    The list is empty unless there are mated and non-mated scores on one scale.
    """
    policy = policy or Policy()
    dataset = as_dataset(sources, policy, where)
    check_direction(dataset)
    return tradeoff.transaction_curves(
        dataset, policy, Kind.of(kind), AnalysisOptions(rank=rank).rank
    )
