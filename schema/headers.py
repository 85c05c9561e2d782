"""The names that people give to the log's columns."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from biotrial.schema.log import LOG
from biotrial.schema.vocabulary import PAD_DECISION, PAD_SCORE, STANDARD_FACTORS

# Beside the log's own columns: `time` is a moment, `date` goes with times of day, `result` is a
# decision, a failed acquisition or an outcome, and two flags say the opposite of their field.
FIELDS = (*LOG.names, "time", "date", "result", "impostor", "fta", "transaction_duration")

_SYNONYMS = {
    "transaction": "transactionid transactionno transactionnumber txn txnid tx txid",
    "attempt": "attemptno attemptnumber attemptnum try tryno trynumber",
    "kind": "transactiontype transactionkind",
    "subject": "subjectid subjectno participant participantid participantno person personid "
    "volunteer volunteerid user userid testsubject pseudonym trueid trueidentity realid actualid "
    "probesubject probesubjectid",
    "claimed": "claimedid claimedidentity claimedsubject claimeduser claim referencesubject "
    "referencesubjectid biorefsubjectid",
    "mated": "ismated isgenuine genuine groundtruth genuineimpostor",
    "impostor": "imposter isimpostor isimposter nonmated",
    "device": "deviceid devicename terminal terminalid reader readerid",
    "started": "start starttime startedat starttimestamp timestarted attemptstart begin",
    "ended": "end endtime endedat endtimestamp timeended attemptend finish finished finishtime",
    "date": "startdate testdate eventdate",
    "time": "timestamp datetime dateandtime eventtime timeofday ts",
    "duration": "elapsed elapsedtime timetaken seconds secs attemptduration attempttime",
    "transaction_duration": "totaltime totalduration",
    "transaction_started": "transactionstart transactionstarttime",
    "transaction_ended": "transactionend transactionendtime",
    "acquisition": "acquired captured acquisitionresult acquisitionstatus captureresult",
    "fta": "failuretoacquire failedtoacquire",
    "reason": "failurereason failreason",
    "quality": "qualityscore samplequality imagequality",
    "score": "scores matchscore matchingscore comparisonscore similarity similarityscore",
    "decision": "match matched ismatch matchresult matchdecision attemptresult attemptdecision",
    "outcome": "finalresult finaloutcome finaldecision transactionresult transactionoutcome",
    "candidates": "candidatelist",
    "attack": "attacktype attackspecies pai paispecies probeattacktype",
    "matching_time": "matchtime comparisontime",
}
_FACTOR_SYNONYMS = {
    "sample": "sampleid samplename probesample",
    "instance": "finger eye fingerposition biometricinstance",
    "pad_decision": "padresult livenessdecision livenessresult",
}
# Names that factors have too: the field is whichever of these the values fit.
_LOOSE = {
    "type mode operation phase action event eventtype task trialtype testtype attempttype "
    "comparison comparisontype label class truth": ("kind", "mated"),
    "results status passfail success passed accepted verdict": ("result", "acquisition"),
    "capture": ("acquisition",),
}
_PERSONAL = (
    r"((participant|subject|person|user|employee|volunteer|first|last|full|given|family|middle"
    r"|sur|fore|staff|member|visitor|student|cardholder)?name|cardholder|email(address)?"
    r"|(tele|mobile)?phone(no|number)?|(card|fob|credential)(no|number|num|id)|pin(no|number|code)"
    r"|dateofbirth|birthdate|dob|(home|postal)address|passport(no|number))"
)
_STAFF = "staff|employee|emp|personnel|payroll|worker|member|student|visitor|badge"
_STAFF_NUMBER = rf"({_STAFF}|cardholder|user|person)(no|number|num|nr|id|code|ref)"
PEOPLE = ("subject", "claimed")
_DOORS = "device reader terminal turnstile lane door gate entrance accesspoint"
# Where a file has no `device`, the first of these stands for it.
DOORS = [
    place + ending for place in _DOORS.split() for ending in ("", "name", "id", "no", "number")
]
# Where no other column says how the attempts went, one of these may.
EVENTS = {"event", "eventtype", "eventname", "eventdescription", "eventresult", "accessresult"}
SECONDS_IN = {
    **dict.fromkeys(["s", "sec", "secs", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "μs", "microseconds"], 1e-6),
    **dict.fromkeys(["min", "mins", "minutes"], 60.0),
}
TIMES = ("transaction_started", "started", "time", "ended", "transaction_ended")
SPANS = ("duration", "matching_time", "transaction_duration")


@lru_cache(maxsize=4096)
def key(header: str) -> str:
    """A header without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", header.casefold())


STANDARD = {key(field): field for field in FIELDS}
SYNONYMS = {word: field for field, words in _SYNONYMS.items() for word in words.split()}
LOOSE = {word: fields for words, fields in _LOOSE.items() for word in words.split()}
_FACTORS = {
    word: name
    for name in STANDARD_FACTORS
    for word in (key(name), *_FACTOR_SYNONYMS.get(name, "").split())
}


def standard_factor(header: str) -> str | None:
    """The standard factor that a header names. It is stored under the header as typed."""
    return _FACTORS.get(key(header))


@lru_cache(maxsize=4096)
def names_pad_result(header: str) -> bool:
    return standard_factor(header) in (PAD_DECISION, PAD_SCORE)


class Header(NamedTuple):
    field: str | None = None
    standard: bool = False  # the field's own name, which outranks a synonym
    unit: str | None = None  # a key of SECONDS_IN, or "utc"


@lru_cache(maxsize=4096)
def understand(header: str) -> Header:
    """The field that a header names: "Start time (UTC)", "duration_ms", "Score (0-100)"."""
    header = re.sub(r"#\d+$", "", header)  # the second column of one name
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header[:200]).casefold())
    last = words[-1] if len(words) > 1 else None
    unit = last if last in SECONDS_IN or last == "utc" else None
    whole = key(header)
    if re.fullmatch(r"(time|duration|elapsed)(mm?|min)(ss|sec)", whole):
        return Header("duration")
    if field := STANDARD.get(whole) or SYNONYMS.get(whole):
        return Header(field, whole in STANDARD)
    stem = "".join(words[:-1])
    field = STANDARD.get(stem) or SYNONYMS.get(stem)
    if unit and field in (*TIMES, *SPANS):
        return Header(field, False, unit)
    stem = key(re.split(r"[(\[]", header)[0])
    field = STANDARD.get(stem) or SYNONYMS.get(stem)
    # A remark on a duration may be a unit that is not known here.
    return Header(None if field in SPANS else field, False, unit)


@lru_cache(maxsize=4096)
def is_personal(header: str) -> bool:
    return re.fullmatch(_PERSONAL, _unremarked(header)) is not None or is_staff_number(header)


def is_staff_number(header: str) -> bool:
    """Such as `Staff No` or `Employee ID`, where the log has no name of its own for it."""
    return bool(re.fullmatch(_STAFF_NUMBER, _unremarked(header))) and not understand(header).field


def may_name_people(header: str) -> bool:
    """A staff number, or a bare word such as `Badge`, of which only the values can tell."""
    return is_staff_number(header) or re.fullmatch(_STAFF, _unremarked(header)) is not None


def _unremarked(header: str) -> str:
    return key(re.split(r"[(\[]|#\d+$", header)[0])


COUNTS = {"attempts", "tries", "attemptsused", "attemptcount", "numberofattempts", "noofattempts"}
# Fields that take one place in the log.
PLACE = {"time": "started", "impostor": "mated", "fta": "acquisition"}


def field_named(name: str) -> str:
    """The field that the user means in an option, or else the name of a factor."""
    return STANDARD.get(key(name), name.strip())


def column_named(name: str) -> str | None:
    """The column of the log that a field or a factor is, or None for any other factor."""
    return name if name in FIELDS else standard_factor(name)


def is_export(headers: Collection[str]) -> bool:
    """Every export has this column, even if empty. Nothing about such a table is guessed."""
    return "collection_policy" in headers
