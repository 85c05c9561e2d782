"""Score distributions, and the cumulative match characteristic."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from biotrial.analysis.measures.distributions import Distributions
from biotrial.analysis.plots.axes import (
    in_percent,
    in_whole_numbers,
    legend,
    line,
    opens_row,
    panels,
)
from biotrial.analysis.plots.chart import INK, SERIES, WIDTH, Chart
from biotrial.analysis.plots.text import label

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure as Canvas

Panels = Mapping[str, tuple[Distributions, float | None]]  # each with its threshold
MOST_MARKED = 20


def score_distributions(scales: Panels) -> Chart:
    return Chart(
        title="Score distributions",
        caption=(
            "The less the genuine and impostor scores overlap, the better the system tells "
            "people apart. Each distribution adds up to 100%. Any extreme scores are in the end "
            "bars."
        ),
        columns=("device", "score from", "score to", "mated attempts", "non-mated attempts"),
        rows=[
            (name, *row)
            for name, (it, _) in scales.items()
            for row in zip(
                it.edges, it.edges[1:], it.mated.histogram, it.non_mated.histogram, strict=False
            )
        ],
        draw=partial(_draw_scores, scales),
        height=2.5 if len(scales) <= 3 else 4.2,
    )


def _draw_scores(scales: Panels, canvas: "Canvas") -> None:
    across = 2 if len(scales) == 4 else min(len(scales), 3)
    grid = panels(canvas, len(scales), across, narrow=1)
    marks: dict[str, Artist] = {}
    for axes, (name, (found, threshold)) in zip(grid, scales.items(), strict=True):
        axes.set(
            title=label(name, 60 // across if canvas.get_figwidth() >= WIDTH else 36)
            if len(scales) > 1
            else "",
            xlabel="Score",
            ylabel="Share of attempts" * opens_row(axes),
        )
        mated, non_mated = (
            np.divide(side.histogram, side.count) for side in (found.mated, found.non_mated)
        )
        marks["Genuine"] = axes.stairs(
            mated, found.edges, fill=True, color=SERIES[0]["color"], alpha=0.55
        )
        marks["Impostor"] = axes.stairs(
            non_mated, found.edges, color=SERIES[1]["color"], hatch="////", linewidth=1.2
        )
        if threshold is not None:
            marks["Threshold"] = axes.axvline(threshold, color=INK, linestyle="--", linewidth=1)
        in_percent(axes.yaxis)
    legend(canvas, [(mark, name) for name, mark in marks.items()])


def cmc(curves: Mapping[str, Sequence[float]]) -> Chart:
    return Chart(
        title="Cumulative match characteristic (CMC)",
        caption=(
            "The share of genuine searches that put the right person at this rank or better, on "
            "first attempts and with no threshold."
        ),
        columns=("curve", "rank", "identification rate"),
        rows=[(name, *point) for name, curve in curves.items() for point in enumerate(curve, 1)],
        draw=partial(_draw_cmc, curves),
    )


def _draw_cmc(curves: Mapping[str, Sequence[float]], canvas: "Canvas") -> None:
    axes = canvas.add_subplot(xlabel="Rank", ylabel="Identification rate")
    entries = []
    for place, (name, curve) in enumerate(curves.items()):
        style = SERIES[place] if len(curve) <= MOST_MARKED else line(place)
        entries.append((axes.plot(range(1, len(curve) + 1), curve, **style)[0], name))
    least = min(curve[0] for curve in curves.values())
    spare = max(1 - least, 0.01) * 0.05
    axes.set_ylim(max(least - 3 * spare, -spare), 1 + spare)
    in_whole_numbers(axes.xaxis, 10)
    in_percent(axes.yaxis)
    if len(entries) > 1:
        legend(canvas, entries)
