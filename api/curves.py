"""DET and ROC curves as data."""

from biotrial.analysis.curves import Curve
from biotrial.analysis.direction import check_direction
from biotrial.analysis.levels import split
from biotrial.analysis.replay import replay
from biotrial.analysis.sample import Sample
from biotrial.analysis.scoring import scored
from biotrial.api.analyzing import as_sample
from biotrial.api.loading import Loadable, Where
from biotrial.schema.errors import BiotrialError
from biotrial.schema.policy import Policy


def curve(
    *sources: "Loadable | Sample",
    distance: bool | None = None,
    where: Where | None = None,
    corners: bool = False,
) -> Curve:
    """FMR and FNMR at every distinct score, and one beyond the best.

    `corners` leaves out the thresholds along stretches where only FMR changes.
    """
    sample = as_sample(sources, Policy(distance=distance), where)
    check_direction(sample)
    found = scored(replay(sample, Policy()))
    if isinstance(found, str):
        raise BiotrialError(f"there is no curve: {found}")
    return found.curve(corners=corners)


def curves_by(sample: Sample, by: str, *, corners: bool = False) -> dict[str, Curve | str]:
    """The curve of each level, or why it has none."""
    check_direction(sample)
    found = ((level, scored(replay(part, Policy()))) for level, part in split(sample, by))
    return {level: s if isinstance(s, str) else s.curve(corners=corners) for level, s in found}
