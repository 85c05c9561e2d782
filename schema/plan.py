"""The test plan: what is tested, under which policies, and what it must achieve."""

import tomllib
from dataclasses import fields, replace
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.plan_section import PlanSection
from biotrial.schema.policy import MOST_PARTS, Modality, Policy
from biotrial.schema.publication import Publication
from biotrial.schema.sites import SiteSettings, ZoneName, named
from biotrial.schema.text import folded, tidy
from biotrial.schema.vocabulary import Kind

LONGEST_PLAN = 2**20  # characters
MOST_TRANSACTIONS = 10_000  # of one sort, for one subject, device and visit

Count = Annotated[int, Field(ge=0, le=MOST_TRANSACTIONS)]
# "Scenario" is as clear as "scenario".
_ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


def _each_once(names: list[str]) -> list[str]:
    if not all(names) or not len(names) == len(set(map(folded, names))) <= MOST_PARTS:
        raise ValueError(f"list up to {MOST_PARTS} names, each once")
    return names


NameList = Annotated[list[str], AfterValidator(_each_once)]


class DetectorSettings(PlanSection):
    """How an attack detector's `pad_score` is read."""

    higher: Annotated[
        Literal["attack", "bona fide"] | None,  # what higher scores point to
        BeforeValidator(lambda word: folded(word) if isinstance(word, str) else word),
    ] = None
    threshold: float | None = None  # a score equal to it is bona fide
    rejudge: bool | None = None  # the threshold overrules `pad_decision`

    def flags(self, score: Any) -> Any:
        """Whether a score, or each of an array, is on the attacks' side of the threshold."""
        if self.threshold is None or self.higher is None:
            return False
        return score > self.threshold if self.higher == "attack" else score < self.threshold


class ScoreSettings(PlanSection):
    """Of a matcher, a modality or a device."""

    description: str | None = None
    threshold: float | None = None
    distance: bool | None = None


class ModalitySettings(ScoreSettings):
    instances: NameList | None = None
    instances_needed: int | None = Field(default=None, ge=1)
    pad: DetectorSettings | None = None


class DeviceSettings(ScoreSettings):
    """It may state any rule of the policy for itself."""

    site: str | None = None
    system: str | None = None  # devices of one system are pooled
    gallery_size: int | None = Field(default=None, ge=1)
    # What the console and the station page record of each attempt, beside its result.
    sample_ids: Annotated[Literal["typed", "generated"] | None, _ANY_CASE] = None
    attack_detector: bool = False
    driver: str | None = Field(default=None, min_length=1)  # which gives the results
    driver_options: dict[str, bool | int | float | str] = {}
    modalities: NameList | None = None  # by default, all the plan's
    instances: NameList | None = None
    max_attempts: int | None = None
    matches: int | None = None
    free_fta: bool | None = None
    time_limit: float | None = None
    pad_blocks: bool | None = None
    all_attempts: bool | None = None
    must_match: Annotated[Literal["any", "all"] | None, _ANY_CASE] = None
    pad: DetectorSettings | None = None


class Characteristic(NamedTuple):
    """What is enrolled by itself. A name is empty where the plan lists none."""

    modality: str = ""
    instance: str = ""


class EnrolmentSettings(PlanSection):
    max_attempts: int | None = Field(default=None, ge=1)
    max_transactions: int = Field(default=1, ge=1)  # for each instance
    time_limit: float | None = Field(default=None, gt=0)
    instances_needed: int | None = Field(default=None, ge=1)  # for a person to be enrolled


class Schedule(PlanSection):
    """What each subject owes. Transactions are per device and visit."""

    subjects: int | None = Field(default=None, ge=1)
    visits: int = Field(default=1, ge=1, le=MOST_TRANSACTIONS)
    days_between_visits: float = Field(default=0, ge=0)
    enrol: bool = True  # false where people were enrolled before the trial
    kind: Annotated[Literal["verify", "identify"], _ANY_CASE] = "verify"
    instances: NameList = []  # the fingers, eyes or hands
    mated: Count = 1
    non_mated: Count = 0
    attacks: dict[str, Count] = {}
    seed: int = 0


class Requirement(PlanSection):
    """A limit on one figure, named by its path in `analyze --json` or its last part.

    A `limit` is the worst that the figure may be. A `minimum` or a `maximum` is a limit that also
    says which side that is.
    """

    figure: str
    limit: float
    minimum: float | None = None
    maximum: float | None = None
    confidence: float = Field(default=0.95, gt=0, lt=1)
    judge: Annotated[Literal["bound", "estimate"], _ANY_CASE] = "bound"
    min_subjects: int | None = Field(default=None, ge=1)
    min_trials: int | None = Field(default=None, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _one_limit(cls, stated: Any) -> Any:
        if not isinstance(stated, dict):
            return stated
        given = [stated[n] for n in ("limit", "minimum", "maximum") if stated.get(n) is not None]
        # A dumped requirement holds its minimum or its maximum as its limit too.
        if len(given) > 2 or given[:1] != given[-1:]:
            raise ValueError("give one of limit, minimum and maximum")
        return stated | {"limit": given[0]} if given else stated


class ServiceLimits(PlanSection):
    """Fixed limits on each device of an operational site."""

    rejection_rate: float | None = Field(default=None, gt=0, lt=1)
    fta: float | None = Field(default=None, gt=0, lt=1)
    p95_time: float | None = Field(default=None, gt=0)
    availability: float | None = Field(default=None, gt=0, lt=1)  # a minimum; it raises no alert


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
    timezone: ZoneName = None
    failure_reasons: list[str] = []
    profile: str | None = None
    sites: dict[str, SiteSettings] = {}
    devices: dict[str, DeviceSettings] = {}
    modalities: dict[str, ModalitySettings] = {}
    matchers: dict[str, ScoreSettings] = {}
    policy: Policy = Policy()
    pad: DetectorSettings = DetectorSettings()
    enrolment: EnrolmentSettings = EnrolmentSettings()
    schedule: Schedule = Schedule()
    factors: dict[str, list[str]] = {}  # conditions of attempts; no levels means any
    demographics: dict[str, list[str]] = {}  # all that is kept about people
    requirements: list[Requirement] = []
    service_limits: ServiceLimits = ServiceLimits()
    narrative: Narrative = Narrative()
    report: Publication = (
        Publication.model_construct()
    )  # no part of the test: it says how a report is issued

    @field_validator("sites", "devices", "modalities", "matchers")
    @classmethod
    def _as_logs_name_them(cls, sections: dict[str, Any]) -> dict[str, Any]:
        return {tidy(name): section for name, section in sections.items()}

    @field_validator("policy", mode="before")
    @classmethod
    def _rules_alone(cls, policy: Any) -> Any:
        if not isinstance(policy, dict):
            return policy
        if "modalities" in policy or "instances" in policy:
            raise ValueError(
                "give each modality a [modalities.NAME] section, and list instances under "
                "[schedule]"
            )
        if isinstance(word := policy.get("must_match"), str):
            return policy | {"must_match": word.strip().lower()}
        return policy

    @model_validator(mode="after")
    def _known_sites(self) -> Self:
        if len(set(map(folded, self.sites))) < len(self.sites):
            raise ValueError("the names of two sites differ only in case")
        for name, device in self.devices.items():
            if self.sites and device.site and self.site_named(device.site) not in self.sites:
                raise ValueError(
                    f"{quote(name)} is at the site {quote(device.site)}, which has no "
                    f"[sites.NAME]; the plan has {', '.join(map(quote, self.sites))}"
                )
        return self

    @model_validator(mode="after")
    def _drivable(self) -> Self:
        for name, device in self.devices.items():
            if device.driver_options and not device.driver:
                raise ValueError(f"{quote(name)} has driver_options, and no driver")
            beyond = {
                "search": self.schedule.kind == "identify",
                "take several modalities": len(self.modalities_for(name)) > 1,
                "log sample_ids or an attack_detector": device.sample_ids or device.attack_detector,
            }
            for what in (what for what, is_asked in beyond.items() if is_asked and device.driver):
                raise ValueError(f"{quote(name)} has a driver, which cannot {what}")
        return self

    @model_validator(mode="after")
    def _sound_policies(self) -> Self:
        self.policy_for("", Kind.ENROL)
        for device in self.devices or [""]:
            where = f"for {quote(device)}, " if len(self.devices) > 1 else ""
            policy = self.policy_for(device, Kind.VERIFY)
            if policy.all_attempts and not policy.max_attempts:
                raise ValueError(
                    f"{where}all_attempts needs max_attempts under [policy], to know when to stop"
                )
            if policy.must_match == "all" and len(policy.parts[1]) < 2 and len(self.devices) < 2:
                raise ValueError("must_match is all, so list several modalities or instances")
            modalities = self.modalities_for(device)
            if len(modalities) > 1 and self._instances_of(device):
                raise ValueError(
                    f"{where}there are several modalities, so list the instances under the "
                    "[modalities.NAME] that they belong to"
                )
            if len(modalities) > 1 and self.device(device).threshold is not None:
                raise ValueError(f"{where}one threshold cannot judge several modalities")
            for modality in modalities or [""]:
                listed = len(self.instances_for(device, modality))
                if listed and (needed := self.instances_needed(device, modality)) > listed:
                    raise ValueError(
                        f"{where}{needed} instances are needed, but the plan lists {listed}"
                    )
        return self

    def device(self, name: str) -> DeviceSettings:
        # A log that names no device can only mean the plan's one device.
        if not name and len(self.devices) == 1:
            (name,) = self.devices
        return self.devices.get(name) or _NO_SETTINGS

    def site_named(self, name: str) -> str:
        """As the plan spells it, if it does."""
        stated = self.sites or [device.site for device in self.devices.values() if device.site]
        return named(name, stated) or name

    def site_of(self, device: str) -> str | None:
        return self.site_named(site) if (site := self.device(device).site) else None

    @property
    def sole_site(self) -> str | None:
        """Where a device is if its log does not say: the plan's one site, if that lists none."""
        if len(self.sites) != 1 or any(device.site for device in self.devices.values()):
            return None
        return next(iter(self.sites))

    def zone_of(self, site: str | None) -> str | None:
        """None unless the site has a zone of its own."""
        own = self.sites.get(self.site_named(site)) if site else None
        return own.timezone if own else None

    def zone_at(self, device: str, logged_site: str) -> str | None:
        return self.zone_of(self.site_of(tidy(device)) or logged_site or self.sole_site)

    def modalities_for(self, device: str) -> dict[str, ModalitySettings]:
        if (own := self.device(device).modalities) is None:
            return self.modalities
        return {name: _named(self.modalities, name) or ModalitySettings() for name in own}

    def _instances_of(self, device: str) -> list[str]:
        own = self.device(device).instances
        return self.schedule.instances if own is None else own

    def instances_for(self, device: str, modality: str = "") -> list[str]:
        own = _named(self.modalities, modality)
        if own and own.instances is not None and self.device(device).instances is None:
            return own.instances
        return self._instances_of(device)

    def instances_needed(self, device: str, modality: str = "") -> int:
        """How many must enrol: as stated, else all that must match, else one."""
        own, listed = _named(self.modalities, modality), self.instances_for(device, modality)
        if own and own.instances_needed:
            return own.instances_needed
        # In a plan that lists instances, a modality with none, such as the face, needs itself.
        elsewhere = (self.characteristics(other) for other in self.devices or [""])
        if not listed and any(each.instance for some in elsewhere for each in some):
            return 1
        all_needed = len(self.policy_for(device, Kind.VERIFY).instances or ())
        return self.enrolment.instances_needed or all_needed or 1

    def characteristics(self, device: str) -> list[Characteristic]:
        """What each person enrols on this device."""
        return [
            Characteristic(modality, instance)
            for modality in self.modalities_for(device) or [""]
            for instance in self.instances_for(device, modality) or [""]
        ]

    def detector(self, device: str, modality: str = "") -> DetectorSettings:
        """A device's own settings come before its modality's, and those before the plan's."""
        stated = self.pad.model_dump()
        for section in (_named(self.modalities, modality), self.device(device)):
            if section and section.pad:
                stated |= section.pad.model_dump(exclude_none=True)
        return DetectorSettings(**stated)

    def policy_for(self, device: str, kind: Kind, matcher: str = "") -> Policy:
        """The policy under which this device collects transactions of this kind."""
        if kind == Kind.ENROL:
            enrolment = self.enrolment
            return Policy(max_attempts=enrolment.max_attempts, time_limit=enrolment.time_limit)
        if kind == Kind.FALLBACK:
            return Policy()
        policy, own, modalities = self.policy, self.device(device), self.modalities_for(device)
        if modalities:
            scales = {
                name: Modality(threshold=each.threshold, distance=each.distance)
                for name, each in modalities.items()
            }
            policy = replace(policy, modalities=scales)
        if own is not _NO_SETTINGS:
            policy = Policy(**own.model_dump(include=_RULES)).over(policy)
        if own.attack_detector and policy.pad_blocks is None:
            policy = replace(policy, pad_blocks=True)
        if judge := _named(self.matchers, matcher):
            policy = Policy(threshold=judge.threshold, distance=judge.distance).over(policy)
        if policy.must_match == "all" and len(modalities) < 2:
            instances = self.instances_for(device, next(iter(modalities), ""))
            policy = replace(policy, instances=tuple(instances))
        return policy


_NO_SETTINGS = DeviceSettings.model_construct()
_RULES = {each.name for each in fields(Policy)} - {"modalities", "instances"}
Section = TypeVar("Section", bound=PlanSection)


def _named(sections: dict[str, Section], name: str) -> Section | None:
    return next((each for own, each in sections.items() if folded(own) == folded(name)), None)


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
        raise BiotrialError(
            f"{source} is over {LONGEST_PLAN:,} characters long, which is too long for a plan"
        )
    try:
        settings = tomllib.loads(text)
        plan = Plan.model_validate(settings)
        _refuse_flags_as_numbers(settings, plan.model_dump())
        return plan
    except (ValueError, UsageError, RecursionError) as error:
        from biotrial.schema.plan_faults import explain

        faults = explain(error, text, Plan)
        raise BiotrialError("\n".join(f"{source}: {fault}" for fault in faults)) from None
