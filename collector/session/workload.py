"""What the plan asks of one subject on each device, and what is left of it after their work."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from biotrial.collector.session.schedule import ENROL, each_visit
from biotrial.schema.plan import Characteristic, Plan
from biotrial.schema.records import Ints, Mask
from biotrial.schema.text import folded
from biotrial.schema.vocabulary import UNKNOWN, Kind


class Tally(NamedTuple):
    """Of one subject or, with a further axis in front, of many."""

    done: Ints  # transactions, by device, characteristic and task
    unnamed: Ints  # those that do not say which instance they were of, by device and task
    enrolled: Mask  # by device and characteristic


def meant_by(
    listed: Sequence[Characteristic], modality: str | None, instance: str | None
) -> list[int]:
    """The places of those that a record may mean. One that names none may mean any."""
    found = dict(enumerate(listed))
    for part, name in enumerate((modality, instance)):
        if name and any(each[part] for each in found.values()):
            found = {p: each for p, each in found.items() if folded(each[part]) == folded(name)}
    return list(found)


class Workload:
    """Characteristics are coded by their place among their device's.

    Each is enrolled by itself. Where one recognition covers them all, it counts for the first.
    """

    def __init__(self, plan: Plan, devices: Sequence[str]) -> None:
        self.plan, self.devices = plan, devices
        self._codes = {name: code for code, name in enumerate(devices)}
        # Where the plan names no device, one stands for all that the log does.
        unlike = devices if plan.devices else devices[:1]
        like = np.arange(len(devices)) % len(unlike)
        own_lists = [plan.characteristics(device) for device in unlike]
        self.characteristics = [own_lists[each] for each in like.tolist()]
        self.width = max(map(len, own_lists))
        self.names_any = any(any(listed[0]) for listed in own_lists)
        self.each_visit = each_visit(plan)
        by_instance = np.zeros(len(unlike), bool)  # whether each has steps of its own
        # By device, characteristic and modality; by device and modality; by device.
        belongs = np.zeros((len(unlike), self.width, self.width), np.int32)
        needed = np.zeros((len(unlike), self.width), np.int32)
        spare = np.zeros(len(unlike), np.int32)  # modalities that a person can do without
        for device, (name, listed) in enumerate(zip(unlike, own_lists, strict=True)):
            modalities = list(dict.fromkeys(each.modality for each in listed))
            for place, modality in enumerate(modalities):
                own = [each.modality == modality for each in listed]
                belongs[device, : len(listed), place] = own
                wanted = plan.instances_needed(name, modality) if sum(own) > 1 else 1
                needed[device, place] = min(wanted, sum(own))
            any_will_do = len(listed) == 1 or plan.policy_for(name, Kind.VERIFY).must_match != "all"
            spare[device] = (len(modalities) - 1) * any_will_do
            by_instance[device] = any_will_do and len(modalities) == 1
        self.by_instance, self._belongs = by_instance[like], belongs[like]
        self._needed, self._spare = needed[like], spare[like]
        self.listed: Mask = self._belongs.sum(axis=-1) > 0
        self._together = ~self.by_instance[:, None] & (np.arange(self.width) == 0)

    def device(self, name: str) -> int:
        return self._codes.get(name, 0 if not name and len(self.devices) == 1 else UNKNOWN)

    def places(self, device: int, modality: str | None, instance: str | None) -> list[int]:
        return meant_by(self.characteristics[device], modality, instance)

    def counts_for(
        self, device: int, task: int, modality: str | None, instance: str | None
    ) -> list[int]:
        """Where a transaction is tallied. `width` stands for an instance that it does not name."""
        if task != ENROL and not self.by_instance[device]:
            return [0]
        places = self.places(device, modality, instance)
        return places if task == ENROL or len(places) < 2 else [self.width]

    def presented(self, device: int, task: int) -> list[Characteristic]:
        """What is named by each of the steps of this task."""
        listed = self.characteristics[device]
        if task == ENROL or self.by_instance[device]:
            return listed
        first, last = listed[0].modality, listed[-1].modality
        return [Characteristic(first if first == last else "")]

    def suffices(self, held: Mask, device: int | slice = slice(None)) -> Mask:
        """Whether someone with these references is enrolled: on each device, or on one."""
        if self.width == 1:
            return held[..., 0]
        counts = np.einsum("...c,...cm->...m", held, self._belongs[device])
        enough: Mask = (counts < self._needed[device]).sum(axis=-1) <= self._spare[device]
        return enough

    def usable(self, tally: Tally) -> Mask:
        """The characteristics that are enrolled, or still may be."""
        if not self.plan.schedule.enrol:
            return np.broadcast_to(self.listed, tally.enrolled.shape)
        tries_left = tally.done[..., ENROL] < self.plan.enrolment.max_transactions
        usable: Mask = self.listed & (tally.enrolled | tries_left)
        return usable

    def failed(self, tally: Tally) -> Mask:
        """By device: whether the subject has failed to enrol."""
        return ~self.suffices(self.usable(tally))

    def in_full(self, usable: Mask, visit: int) -> Ints:
        """What is asked up to the end of `visit`, by device, characteristic and task."""
        scheduled = (usable & self.by_instance[:, None]) | self._together
        asked: Ints = scheduled[..., None] * (self.each_visit * visit)
        asked[..., ENROL] = usable & self.plan.schedule.enrol
        return asked

    def owed(self, tally: Tally, visit: int) -> Ints:
        """What is left of that. Whoever has failed to enrol on a device owes nothing more there."""
        usable = self.usable(tally)
        asked = self.in_full(usable, visit)
        left: Ints = np.maximum(asked - tally.done, 0)
        if tally.unnamed.any():  # they go to the first instances that have any owing
            left = np.clip(left.cumsum(axis=-2) - tally.unnamed[..., None, :], 0, left)
        left[..., ENROL] = asked[..., ENROL] * ~tally.enrolled
        left[~self.suffices(usable)] = 0
        return left
