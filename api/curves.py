"""DET, ROC and CMC curves as data."""

from typing import TYPE_CHECKING

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.direction import check_direction
from biotrial.analysis.dataset.levels import split
from biotrial.analysis.measures.curves import Curve
from biotrial.analysis.measures.scoring import scored
from biotrial.analysis.replay.replay import replay
from biotrial.analysis.thresholds.curve_tables import CurveColumns, Wanted, Which, table_of
from biotrial.api.analyzing import as_dataset
from biotrial.api.loading import Loadable, Where
from biotrial.schema.errors import BiotrialError
from biotrial.schema.policy import Policy

if TYPE_CHECKING:
    import pandas as pd


def curve(
    *sources: "Loadable | Dataset",
    distance: bool | None = None,
    where: Where | None = None,
    corners: bool = False,
) -> Curve:
    """FMR and FNMR at every distinct score, and one beyond the best.

    `corners` leaves out the thresholds along stretches where only FMR changes.
    """
    dataset = as_dataset(sources, Policy(distance=distance), where)
    check_direction(dataset)
    found = scored(replay(dataset, Policy()))
    if isinstance(found, str):
        raise BiotrialError("there is no curve: ", found)
    return found.curve(corners=corners)


def curve_table(
    *sources: "Loadable | Dataset",
    of: Which = "attempts",
    policy: Policy | None = None,
    rank: int = 1,
    points: int | None = None,
    where: Where | None = None,
) -> "pd.DataFrame":
    """What the `curve` command writes: the curve `of` attempts, transactions, searches or cmc."""
    import pandas as pd

    wanted = Wanted(of=of, policy=policy or Policy(), rank=rank, points=points)
    return pd.DataFrame(curve_tables(as_dataset(sources, wanted.policy, where), wanted)[""])


def curve_tables(
    dataset: Dataset, wanted: Wanted, by: str | None = None
) -> dict[str, CurveColumns | str]:
    """The curve of each level, or why it has none. With no `by`, the one level is blank."""
    check_direction(dataset)
    parts = [("", dataset)] if by is None else split(dataset, by)
    found = {level: table_of(part, wanted) for level, part in parts}
    reasons = [each for each in found.values() if isinstance(each, str)]
    if len(reasons) == len(found):
        raise BiotrialError("there is no curve: ", next(iter(reasons), "the log is empty"))
    return found
