"""What the scores of each device, matcher and modality look like, in each group."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.groups import Groups, narrowest, numbered
from biotrial.analysis.dataset.spans import Spans
from biotrial.schema.records import Ints, Mask, chunks, is_blank, known
from biotrial.schema.vocabulary import Kind


@dataclass(frozen=True, kw_only=True)
class ScoreScale:
    """One device's scores of one scale, modality and direction, turned so that higher is better."""

    code: int  # see `scale_codes`
    device: str
    score_scale: str  # like the device and the modality, empty where it is not named
    modality: str
    matcher: str
    distance: bool
    direction_stated: bool
    thresholds: frozenset[float | None]
    count: int
    truths: tuple[bool, bool]  # whether it has mated scores, and non-mated ones
    span: tuple[float, float]
    bracket: tuple[float, float]  # its best non-match and worst match, which hold its threshold
    in_order: bool  # on average, matches beat non-matches and mated attempts non-mated ones


def scale_codes(dataset: Dataset) -> Ints:
    """For each attempt, a number that those of one scale share."""
    transactions, modality, names = (
        dataset.transactions,
        dataset.parts.modality,
        dataset.records.names,
    )
    labels = 1 if is_blank(transactions.score_scale) else len(names.labels) + 1
    matchers, modalities = len(dataset.matchers) + 1, len(modality.names) + 1
    most = (len(names.devices) + 1) * labels * matchers * 2 * modalities
    codes = transactions.device.astype(narrowest(most))
    for width, column in ((labels, transactions.score_scale), (matchers, dataset.matcher)):
        if width > 1:
            codes *= width
            codes += column + 1
    each: Ints = dataset.runs.spread(codes * 2)
    each += dataset.runs.each_attempt(dataset.collection.distance)
    if modality.names:
        each *= modalities
        each += modality.codes + 1
    return each


_KNOWN: WeakKeyDictionary[Dataset, list[ScoreScale]] = WeakKeyDictionary()


def score_scales(dataset: Dataset) -> list[ScoreScale]:
    """What the scores of each device, scale and modality look like."""
    if dataset not in _KNOWN:
        _KNOWN[dataset] = _found(dataset, Groups.one(len(dataset.transactions)))[0]
    return _KNOWN[dataset]


def scales_of_each(dataset: Dataset, groups: Groups) -> list[list[ScoreScale]]:
    """`score_scales` of each group of transactions."""
    return [score_scales(dataset)] if groups.size == 1 else _found(dataset, groups)


def bona_fide_scores(dataset: Dataset) -> Mask:
    bona_fide: Mask = dataset.runs.spread(dataset.of_kind(Kind.VERIFY, Kind.IDENTIFY))
    return known(dataset.score) & bona_fide


def _found(dataset: Dataset, groups: Groups) -> list[list[ScoreScale]]:
    found: list[list[ScoreScale]] = [[] for _ in range(groups.size)]
    if not (wanted := bona_fide_scores(dataset)).any():
        return found
    codes = scale_codes(dataset)
    width = int(codes.max()) + 1
    if groups.size > 1:
        codes = (
            dataset.runs.spread(groups.codes.astype(narrowest(groups.size * width)) * width) + codes
        )
    cells, cell = numbered(codes)
    sums = _Sums(dataset, Groups(cell, len(cells)), wanted)
    collected = dataset.runs.spread(dataset.collected)
    of_cell, places = Groups(cell, len(cells)).distinct(collected, wanted)
    policies = Spans(np.bincount(of_cell, minlength=len(cells))).split(places)
    alike: dict[tuple[int, bytes], dict[str, Any]] = {}
    for number, own, (row, summary) in zip(cells.tolist(), policies, sums.summaries(), strict=True):
        if summary["count"]:
            group, code = divmod(number, width)
            if (key := (code, own.tobytes())) not in alike:
                alike[key] = _settings(dataset, row, own)
            found[group].append(ScoreScale(code=code, **alike[key], **summary))
    return found


class _Sums:
    """Of each cell's scores, turned so that higher is better, by decision and by ground truth.

    Those two axes run: not known, no, yes.
    """

    def __init__(self, dataset: Dataset, cells: Groups, wanted: Mask) -> None:
        bins, runs = cells.size * 9, dataset.runs
        distance, mated = runs.each_attempt(dataset.collection.distance), runs.spread(dataset.mated)
        count, total, self.row = np.zeros(bins), np.zeros(bins), np.zeros(cells.size, np.int64)
        least, most = np.full(bins, np.inf), np.full(bins, -np.inf)
        for some in chunks(len(wanted), bins):
            rows = wanted[some].nonzero()[0]
            cell, scores = (
                cells.codes[some].take(rows).astype(np.int64),
                dataset.score[some].take(rows),
            )
            self.row[cell] = rows + some.start
            if np.any(distance):
                scores = np.where(
                    distance[some][rows] if np.ndim(distance) else True, -scores, scores
                )
            place = cell * 9 + (dataset.attempts.decision[some] * 3 + mated[some] + 4).take(rows)
            count += np.bincount(place, minlength=bins)
            with np.errstate(over="ignore", invalid="ignore"):  # some give 1e308 for "no match"
                total += np.bincount(place, scores, bins)
            np.minimum.at(least, place, scores)
            np.maximum.at(most, place, scores)
        self.count, self.total, self.least, self.most = (
            each.reshape(-1, 3, 3) for each in (count, total, least, most)
        )

    def summaries(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """One attempt of each cell, and the fields of its `ScoreScale` that rest on scores."""
        with np.errstate(all="ignore"):
            counts = self.count.sum(2), self.count.sum(1)
            means = self.total.sum(2) / counts[0], self.total.sum(1) / counts[1]
        in_order = np.logical_and(
            *(
                (n[:, 1:].min(1) == 0) | (m[:, 2] > m[:, 1])
                for n, m in zip(counts, means, strict=True)
            )
        )
        pairs = (
            (counts[1][:, 2] > 0, counts[1][:, 1] > 0),
            (self.least.min((1, 2)), self.most.max((1, 2))),
            (self.most[:, 1].max(1), self.least[:, 2].min(1)),
        )
        columns = (
            counts[0].sum(1).astype(np.int64).tolist(),
            *(zip(one.tolist(), other.tolist(), strict=True) for one, other in pairs),
            in_order.tolist(),
        )
        names = "count", "truths", "span", "bracket", "in_order"
        for row, *own in zip(self.row.tolist(), *columns, strict=True):
            yield row, dict(zip(names, own, strict=True))


def _settings(dataset: Dataset, row: int, policies: Ints) -> dict[str, Any]:
    """The fields of the `ScoreScale` of this attempt that no score affects."""
    owner, names = dataset.runs.owner[row], dataset.records.names
    modality = dataset.parts.modality.of(row)
    scales = [dataset.policies[place].scale(modality) for place in policies.tolist()]
    return {
        "device": names.devices[dataset.transactions.device[owner]],
        "score_scale": [*names.labels, ""][dataset.transactions.score_scale[owner]],
        "modality": modality,
        "matcher": [*dataset.matchers, ""][dataset.matcher[owner]],
        "distance": dataset.is_distance(row),
        "direction_stated": all(each.distance is not None for each in scales),
        "thresholds": frozenset(each.threshold for each in scales),
    }
