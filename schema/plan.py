"""The test plan: what is tested, under which policies, and what it must achieve."""

import tomllib
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.policy import Policy
from biotrial.schema.vocabulary import Kind


class Section(BaseModel):
    # A misspelt setting that was ignored would change the figures without a word.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Device(Section):
    description: str | None = None
    threshold: float | None = None
    distance: bool | None = None
    gallery_size: int | None = Field(default=None, ge=1)


class Enrolment(Section):
    max_attempts: int | None = Field(default=None, ge=1)
    max_transactions: int = Field(default=1, ge=1)
    time_limit: float | None = Field(default=None, gt=0)


class Schedule(Section):
    """What each subject owes. Transactions are per device and visit."""

    subjects: int | None = Field(default=None, ge=1)
    visits: int = Field(default=1, ge=1)
    kind: Literal["verify", "identify"] = "verify"
    mated: int = Field(default=1, ge=0)
    non_mated: int = Field(default=0, ge=0)
    attacks: dict[str, int] = {}
    seed: int = 0


class Requirement(Section):
    """An upper limit on one figure, named by its path in `analyze --json` or its last part."""

    figure: str
    limit: float
    confidence: float = Field(default=0.95, gt=0, lt=1)
    judge: Literal["bound", "estimate"] = "bound"
    min_subjects: int | None = Field(default=None, ge=1)


class ServiceLimits(Section):
    """Fixed limits on each device of an operational site."""

    rejection_rate: float | None = Field(default=None, gt=0, lt=1)
    fta: float | None = Field(default=None, gt=0, lt=1)
    p95_time: float | None = Field(default=None, gt=0)


class Narrative(Section):
    """Text that a report quotes. What is missing is listed there as not recorded."""

    purpose: str | None = None
    organisation: str | None = None
    place: str | None = None
    environment: str | None = None
    recruitment: str | None = None
    guidance: str | None = None


class Plan(Section):
    name: str | None = None
    evaluation: Literal["scenario", "operational"] | None = None
    modality: str | None = None
    timezone: str | None = None
    failure_reasons: list[str] = []
    profile: str | None = None
    devices: dict[str, Device] = {}
    policy: Policy = Policy()
    enrolment: Enrolment = Enrolment()
    schedule: Schedule = Schedule()
    factors: dict[str, list[str]] = {}
    requirements: list[Requirement] = []
    service_limits: ServiceLimits = ServiceLimits()
    narrative: Narrative = Narrative()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as Europe/London") from None

    @model_validator(mode="after")
    def _sound_policies(self) -> Self:
        for device in self.devices:
            self.policy_for(device, Kind.VERIFY)
        self.policy_for("", Kind.ENROL)
        return self

    def policy_for(self, device: str, kind: Kind) -> Policy:
        """The policy under which this device collects transactions of this kind."""
        if kind == Kind.ENROL:
            enrolment = self.enrolment
            return Policy(max_attempts=enrolment.max_attempts, time_limit=enrolment.time_limit)
        if kind == Kind.FALLBACK:
            return Policy()
        # A log that names no device can only mean the plan's one device.
        if not device and len(self.devices) == 1:
            (device,) = self.devices
        if own := self.devices.get(device):
            return Policy(threshold=own.threshold, distance=own.distance).over(self.policy)
        return self.policy


def parse_plan(text: str, source: str = "the plan") -> Plan:
    try:
        return Plan.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, UsageError) as error:
        raise BiotrialError(f"{source}: {error}") from None
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise BiotrialError("\n".join(f"{source}: {fault}" for fault in faults)) from None
