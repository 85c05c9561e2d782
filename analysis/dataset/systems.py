"""The systems under test: devices that are alike, with one of their matchers."""

from collections.abc import Hashable, Iterator

import numpy as np

from biotrial.analysis.dataset.dataset import Dataset
from biotrial.analysis.dataset.groups import Groups, tally
from biotrial.analysis.dataset.levels import natural, rows_of_systems
from biotrial.analysis.dataset.scales import shown_unlike
from biotrial.analysis.dataset.score_scales import score_scales
from biotrial.schema.factors import Levels
from biotrial.schema.records import Ints, is_blank, known
from biotrial.schema.vocabulary import UNKNOWN, Kind

MOST_NAMED = 3  # devices, in the name of the system that they make up


def unlike_systems(dataset: Dataset) -> Iterator[tuple[str, Dataset]]:
    """Each system's records, where there are several. A shared enrolment is in each."""
    device = dataset.transactions.device
    tested = dataset.recognition & ~dataset.bare
    tested = tested if tested.any() else dataset.of_kind(Kind.ENROL)
    codes = np.flatnonzero(tally(device, len(dataset.records.names.devices), tested)).tolist()
    if len(codes) < 2 and not dataset.several_matchers:
        return
    makes = _makes(dataset, codes) if _is_a_test(dataset) else {"": codes}
    if len(makes) > 1 or dataset.several_matchers:
        place = np.full(len(dataset.records.names.devices), UNKNOWN)
        for code, members in enumerate(makes.values()):
            place[members] = code
        names = list(makes) if len(makes) > 1 else [""]
        found = Levels(place[device][dataset.runs.owner], names)
        for name, rows in rows_of_systems(dataset, found, "system"):
            yield name, dataset.without_candidates.subset(rows)


def _is_a_test(dataset: Dataset) -> bool:
    """A site's gates serve one public, whatever their settings, and its total is wanted."""
    if dataset.plan.evaluation == "scenario":
        return True
    return bool(known(dataset.mated[dataset.recognition]).any()) or not dataset.recognition.any()


def _makes(dataset: Dataset, devices: list[int]) -> dict[str, list[int]]:
    """The devices that are alike, under a name for them."""
    plan, names = dataset.plan, dataset.records.names.devices
    policies = _by_device(dataset, dataset.collected)
    scales = [scale for scale in score_scales(dataset) if not scale.matcher]
    by_scores = any(
        shown_unlike([scale for scale in scales if scale.modality == modality])
        for modality in {scale.modality for scale in scales}
    )
    modalities = _by_device(dataset, dataset.parts.modality.codes)
    alike: dict[Hashable, list[int]] = {}
    for code in sorted(devices, key=lambda code: natural(names[code])):
        own, make = plan.devices.get(names[code]), ""
        if own and plan.evaluation != "operational":  # each that it lists is under test
            make = own.description or names[code]
        key = (make, policies.get(code), modalities.get(code), by_scores and code)
        alike.setdefault(own.system if own and own.system else key, []).append(code)
    return {
        key if isinstance(key, str) else _name([names[code] for code in members]): members
        for key, members in alike.items()
    }


def _by_device(dataset: Dataset, codes: Ints) -> dict[int, frozenset[int]]:
    """The values that each device's recognitions have. `codes` is by transaction or by attempt."""
    if is_blank(codes):
        return {}
    device, wanted = dataset.transactions.device, dataset.recognition
    if len(codes) != len(device):
        device, wanted = device[dataset.runs.owner], wanted[dataset.runs.owner]
    pairs = Groups(device, len(dataset.records.names.devices)).distinct(
        codes, wanted & known(codes)
    )
    found: dict[int, frozenset[int]] = {}
    for code, value in zip(*(each.tolist() for each in pairs), strict=True):
        found[code] = found.get(code, frozenset()) | {value}
    return found


def _name(devices: list[str]) -> str:
    shown = [name or "unnamed" for name in devices]
    return " + ".join(shown) if len(shown) <= MOST_NAMED else f"{shown[0]} + {len(shown) - 1} more"
