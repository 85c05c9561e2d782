"""Refuses a log whose devices cannot stand for the identical lanes of one queue."""

from collections.abc import Iterable

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.levels import natural
from biotrial.analysis.dataset.sites import site_levels
from biotrial.analysis.measures.timing import timed
from biotrial.analysis.monitoring.traffic import RECOGNITION
from biotrial.analysis.monitoring.wording import device_text
from biotrial.analysis.replay.replay import Replay
from biotrial.analysis.wording import seconds_text
from biotrial.schema.advice import Advice, Option
from biotrial.schema.errors import BiotrialError, quote
from biotrial.schema.records import known
from biotrial.schema.sites import MOST_LISTED

UNLIKE = 3  # times the median time of another device
FEWEST = 30  # times, for a device's median to count


def check_one_site(dataset: Dataset) -> None:
    found = site_levels(dataset)
    codes = np.unique(found.codes[dataset.recognition[dataset.runs.owner]])
    if len(sites := sorted((found.names[code] for code in codes[known(codes)]), key=natural)) > 1:
        raise BiotrialError(
            f"the log has several sites ({_listed(sites)}), which share no queue",
            Advice("; choose one, as with ", Option("site", sites[0])),
        )


def check_like_devices(replay: Replay, *, by_time: bool) -> None:
    dataset, users = replay.dataset, timed(replay, *RECOGNITION)
    names, device = dataset.records.names.devices, dataset.transactions.device
    systems, medians = {}, {}
    for code in np.unique(device[users]).tolist():
        if (own := dataset.plan.devices.get(names[code])) and own.system:
            systems[own.system] = names[code]
        seconds = replay.seconds[users & (device == code) & (replay.seconds > 0)]
        if by_time and len(seconds) >= FEWEST:
            medians[names[code]] = float(np.median(seconds))
    ranked = sorted(medians, key=medians.__getitem__)
    if len(systems) > 1:
        unlike, example = f"are of several systems ({_listed(systems)})", min(systems.values())
    elif ranked and medians[example := ranked[-1]] > UNLIKE * medians[ranked[0]]:
        times = (f"{seconds_text(medians[n])} at {device_text(n)}" for n in (ranked[0], example))
        unlike = f"take different times (a median of {' and '.join(times)})"
    else:
        return
    choice = Option("where", ("device", example))
    raise BiotrialError(
        f"the devices {unlike}, so their pooled times would suit none of them",
        Advice("; name each device that is like your lanes, as with ", choice),
    )


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names, key=natural)
    return ", ".join(map(quote, ordered[:MOST_LISTED])) + ", …" * (len(ordered) > MOST_LISTED)
