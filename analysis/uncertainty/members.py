"""Numbers the people of each group, so that one pass counts the trials of them all."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from biotrial.analysis.dataset.groups import Groups, narrowest
from biotrial.analysis.dataset.spans import Spans
from biotrial.schema.records import Ints, Mask, gathered, is_blank, known
from biotrial.schema.vocabulary import UNKNOWN


@dataclass(frozen=True)
class Members:
    """A member is one person in one group. Those whom a group does not name are one more."""

    roles: tuple[Ints, ...]  # each row's member: who presented and, if given, who was claimed
    person: Ints  # of each member, or UNKNOWN
    spans: Spans  # the members of each group

    @classmethod
    def of(cls, people: Ints, others: Ints | None = None, groups: Groups | None = None) -> Self:
        """`people` and `others` hold people's codes, or UNKNOWN."""
        groups = groups or Groups.one(len(people))
        roles = [people] if others is None else [people, others]
        width = max(_highest(role) for role in roles) + 2
        cells = [_cells(groups, role, width) for role in roles]
        if groups.size * width <= 2 * len(people) + 1024:
            used = np.arange(groups.size * width)
        else:  # so that a group costs nothing for each person who is not in it
            used, codes = np.unique(np.concatenate(cells), return_inverse=True)
            cells = np.split(codes.astype(narrowest(len(used))), len(cells))
        group, person = np.divmod(used, width)
        return cls(
            tuple(cells),
            (person - 1).astype(np.int32),
            Spans(np.bincount(group, minlength=groups.size)),
        )

    def __len__(self) -> int:
        return len(self.person)

    def take(self, rows: Ints | Mask, *, paired: bool = False) -> Self:
        """Only `paired` trials rest on who was claimed."""
        return replace(self, roles=tuple(gathered(role, rows) for role in self.roles[: 1 + paired]))

    @property
    def named(self) -> Mask:
        return known(self.person)


def _highest(role: Ints) -> int:
    return int((role[:1] if is_blank(role) else role).max(initial=UNKNOWN))


def _cells(groups: Groups, role: Ints, width: int) -> Ints:
    if width == 1:
        return groups.codes
    cells: Ints = np.add(role, 1, dtype=narrowest(groups.size * width), casting="unsafe")
    if groups.size > 1:
        cells += np.multiply(groups.codes, width, dtype=cells.dtype)
    return cells
