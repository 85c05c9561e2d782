"""A short cut for one large file of bare scores, which a `Dataset` would hold ten times over.

With no people, times, decisions or failed acquisitions, only the counts and the score figures
depend on how many rows there are. So two rows go through the usual analysis, which says why the
rest is not measurable, and those two parts are then worked out from all the scores.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from biotrial.analysis.measures.det_bands import Comparisons
from biotrial.analysis.measures.scores import score_figures
from biotrial.analysis.results import Analysis
from biotrial.collector.ingest.source import Chunk, Source
from biotrial.schema.records import Floats, blank
from biotrial.schema.vocabulary import Caveat, Kind

FEWEST = 100_000  # scores; fewer are quick either way
BARE = Caveat.COMPARISONS | Caveat.NO_ACQUISITIONS
COLUMNS = {"score", "mated", "acquisition", "caveats", "score_scale", "line"}


@dataclass
class BareScores:
    """For an analysis with no policy, plan, filter, groups or requirements."""

    distance: bool = False
    _sides: tuple[Floats, Floats] | None = None  # mated and non-mated, if the short cut was taken

    def thinned(self, source: Source) -> Source:
        """The source, with two rows in place of all if it holds nothing but scores."""
        return replace(source, chunks=self._chunks(iter(source.chunks)))

    def _chunks(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        held = []
        for chunk in chunks:
            held.append(chunk)
            if not _is_bare(chunk):
                break
        else:
            held = self._taken(held) or held
            pa.default_memory_pool().release_unused()
        yield from held
        yield from chunks

    def _taken(self, chunks: Sequence[Chunk]) -> list[Chunk]:
        scales = {name for c in chunks for name in c.rows["score_scale"].chunk(0).dictionary}
        if len(scales) != 1 or sum(len(chunk.rows) for chunk in chunks) < FEWEST:
            return []
        pa.default_memory_pool().release_unused()
        mated, non_mated = _side(chunks, 1), _side(chunks, 0)
        # Scores that may run the wrong way are left for the usual check to judge.
        sign = -1 if self.distance else 1
        if not (len(mated) and len(non_mated) and sign * (mated.mean() - non_mated.mean()) > 0):
            return []
        self._sides = mated, non_mated
        two = chunks[0].rows.take([0, 0]).drop_columns(["score", "mated", "line"])
        two = two.append_column("score", pa.array([mated.mean(), non_mated.mean()]))
        two = two.append_column("mated", pa.array([1, 0], pa.int8()))
        return [Chunk(two.append_column("line", pa.array([1, 2])))]

    def completed(self, analysis: Analysis, at_fmr: Sequence[float]) -> Analysis:
        if self._sides is None:
            return analysis
        mated, non_mated = (
            Comparisons.of(s, blank(np.dtype(np.int32), len(s))) for s in self._sides
        )
        scores = score_figures(
            mated, non_mated, analysis.confidence, distance=self.distance, at_fmr=at_fmr
        )
        count = sum(map(len, self._sides))
        kinds = analysis.counts.kinds | {Kind.VERIFY.word: count}
        counts = dict.fromkeys(("transactions", "attempts", "unnamed"), count)
        return replace(
            analysis,
            scores=replace(scores, eer_with_failures=analysis.scores.eer_with_failures),
            counts=replace(analysis.counts, kinds=kinds, **counts),
        )


def _is_bare(chunk: Chunk) -> bool:
    import pyarrow.compute as pc  # slow to import, and a trial does not need it

    rows = chunk.rows
    return (
        not chunk.problems
        and set(rows.column_names) == COLUMNS
        and not any(column.null_count for column in rows.columns)
        and set(pc.min_max(rows["caveats"]).as_py().values()) == {BARE.value}
        and pc.min(rows["acquisition"]).as_py() == 1
    )


def _side(chunks: Sequence[Chunk], mated: int) -> Floats:
    wanted = [chunk.rows["mated"].to_numpy() == mated for chunk in chunks]
    scores, start = np.empty(sum(map(np.count_nonzero, wanted))), 0
    for chunk, rows in zip(chunks, wanted, strict=True):
        some = chunk.rows["score"].to_numpy()[rows]
        scores[start : start + len(some)], start = some, start + len(some)
    return scores
