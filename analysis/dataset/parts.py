"""The modalities and instances of a transaction: how each is judged, and which must all match."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from biotrial.analysis.dataset.limits import NOT_NEEDED, Setting
from biotrial.schema.factors import Levels, standard_levels
from biotrial.schema.plan import Plan
from biotrial.schema.policy import MOST_PARTS, Modality, Policy
from biotrial.schema.records import Ints, Mask, Records, known, recode, take
from biotrial.schema.text import folded
from biotrial.schema.vocabulary import INSTANCE, MODALITY, UNKNOWN, Kind


@dataclass(frozen=True)
class Parts:
    modality: Levels
    instance: Levels
    offered: Mapping[int, Policy]  # by device: its modalities and instances, in the whole source

    def take(self, rows: Ints) -> "Parts":
        modality, instance = (
            Levels(take(own.codes, rows), own.names) for own in (self.modality, self.instance)
        )
        return Parts(modality, instance, self.offered)

    def several(self, attempts: Mask) -> bool:
        """Whether these attempts have more than one modality or instance."""
        return any(
            len(found.names) > 1 and len(np.unique(found.codes[attempts & known(found.codes)])) > 1
            for found in (self.modality, self.instance)
        )

    def scales(self, policies: Sequence[Policy], places: Ints) -> dict[str, Setting]:
        """Each attempt's threshold and direction. `places` holds each one's policy."""
        scales = [[each.scale(name) for name in (*self.modality.names, None)] for each in policies]
        tables = {
            "threshold": np.array([[own.threshold for own in row] for row in scales], float),
            "distance": np.array([[bool(own.distance) for own in row] for row in scales]),
        }
        return {name: _once(table[places, self.modality.codes]) for name, table in tables.items()}

    def needed(self, policies: Sequence[Policy], places: Ints, records: Records) -> dict[str, Ints]:
        """How many parts of each transaction must match, and which of them each attempt is.

        `places` holds each transaction's policy.
        """
        owner, devices = records.attempts.transaction, len(records.names.devices)
        pairs, chosen = np.unique(
            places.astype(np.int64) * devices + records.transactions.device, return_inverse=True
        )
        counts, part = np.ones(len(pairs), np.int32), np.zeros(len(owner), np.int8)
        for place, (policy, device) in enumerate(zip(*np.divmod(pairs, devices), strict=True)):
            stated = policies[policy]
            if not stated.parts[1]:
                stated = replace(self.offered.get(device, Policy()), must_match=stated.must_match)
            factor, listed = stated.parts
            if listed:
                found = self.modality if factor == MODALITY else self.instance
                codes = {folded(name): code for code, name in enumerate(listed)}
                table = [codes.get(folded(name), NOT_NEEDED) for name in found.names]
                rows = np.flatnonzero(chosen[owner] == place)
                counts[place], part[rows] = len(listed), recode(found.codes[rows], table)
        return {"parts": counts[chosen], "part": part} if counts.max(initial=1) > 1 else {}


def _once(values: Setting) -> Setting:
    return values[0] if len(np.unique(values)) == 1 else values


def parts_of(records: Records, plan: Plan) -> Parts:
    modality, instance = (standard_levels(records, name) for name in (MODALITY, INSTANCE))
    offered = {}
    if modality.names or instance.names:
        transactions, owner = records.transactions, records.attempts.transaction
        recognising = np.isin(transactions.kind, (Kind.VERIFY.value, Kind.IDENTIFY.value))
        device = np.where(recognising, transactions.device, UNKNOWN)[owner]
        modalities, instances = (_by_device(device, found) for found in (modality, instance))
        for code in modalities.keys() | instances.keys():
            planned = plan.characteristics(records.names.devices[code])
            listed = [[*dict.fromkeys(filter(None, names))] for names in zip(*planned, strict=True)]
            names = listed[0] or modalities.get(code, [])
            offered[code] = Policy(
                modalities=dict.fromkeys(names[:MOST_PARTS], Modality()),
                instances=tuple((listed[1] or instances.get(code, []))[:MOST_PARTS]),
            )
    return Parts(modality, instance, offered)


def _by_device(device: Ints, found: Levels) -> dict[int, list[str]]:
    logged: dict[int, list[str]] = {}
    rows = known(device) & known(found.codes)
    for pair in np.unique(device[rows].astype(np.int64) << 32 | found.codes[rows]).tolist():
        logged.setdefault(pair >> 32, []).append(found.names[pair & 0xFFFFFFFF])
    return logged
