"""The names that people give to the log's columns."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.words import ANY_WORD, plain
from biotrial.schema.log import LOG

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
    "date": "startdate testdate",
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
# Names that factors have too: the field is whichever of these the values fit.
_LOOSE = {
    "type mode operation phase action event eventtype task trialtype testtype attempttype "
    "comparison comparisontype label class truth": ("kind", "mated"),
    "results status passfail success passed accepted verdict": ("result", "acquisition"),
    "capture": ("acquisition",),
}
_PERSONAL = (
    r"((participant|subject|person|user|employee|volunteer|first|last|full|given|family|middle"
    r"|sur|fore)?name|email(address)?|(tele|mobile)?phone(no|number)?|card(no|number)"
    r"|dateofbirth|birthdate|dob|(home|postal)address|passport(no|number))"
)
SECONDS_IN = {
    **dict.fromkeys(["s", "sec", "secs", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "μs", "microseconds"], 1e-6),
    **dict.fromkeys(["min", "mins", "minutes"], 60.0),
}
TIMES = ("transaction_started", "started", "time", "ended", "transaction_ended")
SPANS = ("duration", "matching_time", "transaction_duration")
TELLING = {"acquisition", "fta", "score", "decision", "result", "outcome", "candidates"}


def key(header: str) -> str:
    """A header without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", header.casefold())


def position(name: str) -> int | None:
    """The number of a column that is named by it: `3` or `#3`."""
    return int(name.lstrip("#")) if re.fullmatch(r"#?[1-9]\d{0,3}", name) else None


STANDARD = {key(field): field for field in FIELDS}
SYNONYMS = {word: field for field, words in _SYNONYMS.items() for word in words.split()}
LOOSE = {word: fields for words, fields in _LOOSE.items() for word in words.split()}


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


def is_personal(header: str) -> bool:
    return re.fullmatch(_PERSONAL, key(header)) is not None


_ATTEMPT = r"(?:attempt|try|att)"
_NUMBERED = re.compile(
    rf"{_ATTEMPT}(?P<a>\d+)(?P<after>\D*)|(?P<b>\d+)(?:st|nd|rd|th){_ATTEMPT}(?P<then>\D*)"
    rf"|(?P<before>\D+?){_ATTEMPT}?(?P<c>\d+)(?P<unit>\D*)"
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_PER_ATTEMPT = {"", "result", "score", "decision", "acquisition", "fta", "quality", "reason"}
_PER_ATTEMPT |= {"started", "ended", "time", "duration", "candidates"}


def numbered(header: str) -> tuple[int, str] | None:
    """The attempt of a wide sheet's column, and what of it: "Score 2" is (2, "score")."""
    name = key(header)[:200]
    for number, word in enumerate(_ORDINALS, 1):
        name = re.sub(f"^{word}(?={_ATTEMPT})", f"{number}th", name)
    if not (found := _NUMBERED.fullmatch(name)):
        return None
    what = found["after"] or found["then"] or f"{found['before'] or ''} {found['unit'] or ''}"
    what = re.sub(rf"(?<=\w\w\w\w)({'|'.join(SECONDS_IN)})$", r" \1", what.strip())
    if (understand(what).field or what) not in _PER_ATTEMPT:
        return None
    return int(found["a"] or found["b"] or found["c"]), what


def header_strength(row: Sequence[str], options: ReadOptions) -> int:
    """How many of a row's cells name a column. The header is the strongest of the first rows."""
    mapped = {key(name) for name in options.map.values() if not position(name)}
    names = {key(cell): cell for cell in row if cell and len(cell) < 200}
    return sum(
        name in mapped
        or (
            not re.search(r"\d[-/:.]\d\d[-/:.]|\d{4}", cell)  # a time or a number
            and plain(cell) not in ANY_WORD
            and bool(understand(cell).field or name in LOOSE or numbered(cell))
        )
        for name, cell in names.items()
    )


def tells_results(headers: Sequence[str], options: ReadOptions) -> bool:
    """Whether a header row looks like a log's: it has a column for how attempts went."""
    mapped = {key(c) for name, c in options.map.items() if STANDARD.get(key(name)) in TELLING}
    return any(
        understand(header).field in TELLING
        or key(header) in mapped
        or "result" in LOOSE.get(key(header), ())
        or numbered(header)
        for header in headers
    )


def find_header(rows: Iterable[Sequence[str]], options: ReadOptions) -> tuple[int, int]:
    """The strength and the index of the header. Where nothing is known, it is the first row."""
    found = (0, -1)
    for index, row in enumerate(rows):
        if not any(row):
            continue
        strength = header_strength(row, options)
        if strength > found[0] or found[1] < 0:
            found = (strength, index)
        if strength >= max(4, len(row) / 2):
            break
    return found[0], max(found[1], 0)
