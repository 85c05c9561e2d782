"""The test plan: what is tested, under which policies, and what it must achieve."""

import tomllib
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.policy import Policy
from biotrial.schema.text import tidy
from biotrial.schema.vocabulary import Kind

LONGEST_PLAN = 2**20  # characters
MOST_TRANSACTIONS = 10_000  # of one sort, for one subject, device and visit

Count = Annotated[int, Field(ge=0, le=MOST_TRANSACTIONS)]
# "Scenario" is as clear as "scenario".
_ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class PlanSection(BaseModel):
    # A misspelt setting that was ignored would change the figures without a word.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
    )


class DeviceSettings(PlanSection):
    description: str | None = None
    threshold: float | None = None
    distance: bool | None = None
    gallery_size: int | None = Field(default=None, ge=1)


class EnrolmentSettings(PlanSection):
    max_attempts: int | None = Field(default=None, ge=1)
    max_transactions: int = Field(default=1, ge=1)
    time_limit: float | None = Field(default=None, gt=0)


class Schedule(PlanSection):
    """What each subject owes. Transactions are per device and visit."""

    subjects: int | None = Field(default=None, ge=1)
    visits: int = Field(default=1, ge=1, le=MOST_TRANSACTIONS)
    days_between_visits: float = Field(default=0, ge=0)
    enrol: bool = True  # false where people were enrolled before the trial
    kind: Annotated[Literal["verify", "identify"], _ANY_CASE] = "verify"
    mated: Count = 1
    non_mated: Count = 0
    attacks: dict[str, Count] = {}
    seed: int = 0


class Requirement(PlanSection):
    """An upper limit on one figure, named by its path in `analyze --json` or its last part."""

    figure: str
    limit: float
    confidence: float = Field(default=0.95, gt=0, lt=1)
    judge: Annotated[Literal["bound", "estimate"], _ANY_CASE] = "bound"
    min_subjects: int | None = Field(default=None, ge=1)


class ServiceLimits(PlanSection):
    """Fixed limits on each device of an operational site."""

    rejection_rate: float | None = Field(default=None, gt=0, lt=1)
    fta: float | None = Field(default=None, gt=0, lt=1)
    p95_time: float | None = Field(default=None, gt=0)


class Narrative(PlanSection):
    """Text that a report quotes. What is missing is listed there as not recorded."""

    purpose: str | None = None
    organisation: str | None = None
    place: str | None = None
    environment: str | None = None
    recruitment: str | None = None
    guidance: str | None = None


class Plan(PlanSection):
    name: str | None = None
    evaluation: Annotated[Literal["scenario", "operational"] | None, _ANY_CASE] = None
    modality: str | None = None
    timezone: str | None = None
    failure_reasons: list[str] = []
    profile: str | None = None
    devices: dict[str, DeviceSettings] = {}
    policy: Policy = Policy()
    enrolment: EnrolmentSettings = EnrolmentSettings()
    schedule: Schedule = Schedule()
    factors: dict[str, list[str]] = {}  # conditions of attempts; no levels means any
    demographics: dict[str, list[str]] = {}  # all that is kept about people
    requirements: list[Requirement] = []
    service_limits: ServiceLimits = ServiceLimits()
    narrative: Narrative = Narrative()

    @field_validator("devices")
    @classmethod
    def _as_logs_name_them(cls, devices: dict[str, DeviceSettings]) -> dict[str, DeviceSettings]:
        return {tidy(name): device for name, device in devices.items()}

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{quote(name)} is not a time zone such as Europe/London") from None

    @model_validator(mode="after")
    def _sound_policies(self) -> Self:
        for device in self.devices:
            self.policy_for(device, Kind.VERIFY)
        self.policy_for("", Kind.ENROL)
        if self.policy.all_attempts and not self.policy.max_attempts:
            raise ValueError("all_attempts needs max_attempts under [policy], to know when to stop")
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


def _refuse_flags_as_numbers(typed: Any, read: Any, path: str = "") -> None:
    """`time_limit = true` would be read as one second."""
    if isinstance(typed, bool) and not isinstance(read, bool):
        raise ValueError(f"{path[1:]} must be a number, not {str(typed).lower()}")
    if isinstance(typed, dict):
        for name, value in typed.items():
            _refuse_flags_as_numbers(
                value, read.get(name.strip(), read.get(tidy(name))), f"{path}.{name}"
            )


def parse_plan(text: str, source: str = "the plan") -> Plan:
    if len(text) > LONGEST_PLAN:
        raise BiotrialError(f"{source} is over {LONGEST_PLAN:,} characters long, which no plan is")
    try:
        settings = tomllib.loads(text)
        plan = Plan.model_validate(settings)
        _refuse_flags_as_numbers(settings, plan.model_dump())
        return plan
    except (ValueError, UsageError, RecursionError) as error:
        from biotrial.schema.plan_faults import explain

        faults = explain(error, text, Plan)
        raise BiotrialError("\n".join(f"{source}: {fault}" for fault in faults)) from None
