"""The pieces into which retention has cut a crew.

The stand-ins of one run are different people, and so are the pseudonyms. But one person may be in
every piece, and nothing says which names are theirs.
"""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from biotrial.analysis.dataset.groups import Groups
from biotrial.analysis.dataset.spans import Spans
from biotrial.schema.records import Ints, Mask, known
from biotrial.schema.vocabulary import STAND_IN


class Pieces:
    def __init__(self, subjects: Sequence[str]) -> None:
        self._piece: Ints | None = None  # of each subject, if there are several
        first = bisect_left(subjects, STAND_IN)
        if any(name.startswith(STAND_IN) for name in subjects[first : first + 1]):
            runs = [name.rpartition("-")[0] * name.startswith(STAND_IN) for name in subjects]
            self._piece = np.unique(runs, return_inverse=True)[1]

    def of_each(self, subjects: int) -> Ints:
        return np.zeros(subjects, np.int64) if self._piece is None else self._piece

    def among(self, *roles: Ints | None) -> int:
        """How many of them these people's codes come from."""
        if self._piece is None:
            return 1
        people = np.concatenate([role for role in roles if role is not None])
        return int(self.in_groups(people, Spans.one(len(people)), known(people))[0])

    def in_groups(self, people: Ints, spans: Spans, rows: Mask) -> Ints:
        """`among` for each group's people in these rows."""
        if self._piece is None:
            return np.ones(len(spans), np.int64)
        group, _ = Groups.of_spans(spans).distinct(self._piece[people], rows)
        return np.maximum(1, np.bincount(group, minlength=len(spans)))

    def fewest_people(self, people: Ints, groups: Groups | None = None) -> Ints:
        """That each group's codes can stand for."""
        groups = groups or Groups.one(len(people))
        group, person = groups.distinct(people, known(people))
        piece = np.zeros_like(group) if self._piece is None else self._piece[person]
        sizes = np.zeros((groups.size, np.max(piece, initial=0) + 1), np.int64)
        np.add.at(sizes, (group, piece), 1)
        return np.asarray(sizes.max(axis=1))
