"""Why each group has no figure, or why its figure needs care. None stands for no reason."""

from collections.abc import Iterable, Sequence

from biotrial.analysis.figure import Figure
from biotrial.analysis.uncertainty.derived import cautioned
from biotrial.schema.records import Mask

Reasons = Sequence[str | None]


def where(groups: Mask, reason: str | Reasons) -> Reasons:
    if isinstance(reason, str):
        return [reason if applies else None for applies in groups.tolist()]
    return [own if applies else None for applies, own in zip(groups.tolist(), reason, strict=True)]


def first_of(first: Reasons, *others: Reasons) -> Reasons:
    for other in filter(any, others):
        first = [own or later for own, later in zip(first, other, strict=True)]
    return first


def unless(reasons: Reasons, figures: Iterable[Figure] | None = None) -> list[Figure]:
    """The figures of the groups that have no reason. It needs none if they all have one."""
    # By identity, since reasons of the same words may differ in their advice.
    stated = {id(reason): reason for reason in reasons if reason}
    absent = {key: Figure.not_measurable(reason) for key, reason in stated.items()}
    if figures is None:
        return [absent[id(reason)] for reason in reasons]
    return [absent.get(id(why), figure) for why, figure in zip(reasons, figures, strict=True)]


def with_cautions(figures: list[Figure], cautions: Reasons) -> list[Figure]:
    """Only those that are measurable get one."""
    if not any(cautions):
        return figures
    return [
        cautioned(figure, caution) if caution and figure.measurable else figure
        for figure, caution in zip(figures, cautions, strict=True)
    ]
