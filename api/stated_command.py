"""The options with which the command makes the same report as a call from Python."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from biotrial.analysis.report.options import ReportOptions
from biotrial.analysis.report.pooling import is_identifier
from biotrial.analysis.requirement_terms import as_requirements, as_text
from biotrial.analysis.uncertainty.intervals import Confidence
from biotrial.api.when import When
from biotrial.collector.files.options import ReadOptions
from biotrial.schema.advice import Option
from biotrial.schema.policy import Modality, Policy

_FLAGS_FOR_FALSE = ("distance", "free_fta", "pad_blocks", "header")
_NAMED_APART = ("timezone", "values", "map", "set", "key", "list_unknown_words")


def arguments(
    settings: Mapping[str, Any],
    loaded: Mapping[str, Any],
    policy: Policy,
    confidence: Confidence,
    options: ReportOptions,
    when: When,
) -> Iterator[Option]:
    """In one order, and with no paths. `loaded` holds the options of `load`."""
    bootstrap, read = confidence.method == "bootstrap", loaded.get("read") or ReadOptions()
    # The command has one zone, for the period and for the file's times alike.
    zones = {when.timezone, read.timezone} - {None}
    values: dict[str, Any] = {
        **_policy(policy),
        **{name: settings.get(name) for name in ("by", "at_fmr", "predict")},
        "rank": None if settings.get("rank") == 1 else settings.get("rank"),
        "gallery_size": settings.get("gallery_size"),
        "profile": settings.get("profile"),
        "require": [*map(as_text, as_requirements(settings.get("require", ())))],
        "confidence": None if confidence.level == Confidence.level else confidence.level,
        "one_sided": confidence.sides == 1,
        "bootstrap": bootstrap,
        **({"replicates": confidence.replicates, "seed": confidence.seed} if bootstrap else {}),
        **vars(when),
        "site": settings.get("site"),
        **options.stated,
        **(_reading(read, options) if len(zones) < 2 else {}),
        **{name: value for name, value in loaded.items() if name != "read"},
    }
    for name, value in values.items():
        many = isinstance(value, Sequence) and not isinstance(value, str)
        for each in value if many or getattr(value, "ndim", 0) == 1 else [value]:
            if each is not None and (each is not False or name in _FLAGS_FOR_FALSE):
                yield Option(name, _plain(name, each))


def _policy(policy: Policy) -> dict[str, Any]:
    """Flags where there are flags, and otherwise the whole as text."""
    scales = policy.modalities or {}
    thresholds = {name: own.threshold for name, own in scales.items() if own.threshold is not None}
    flagged = replace(
        policy,
        all_attempts=None,
        instances=None,
        modalities={name: Modality(threshold=each) for name, each in thresholds.items()},
    )
    if flagged != policy:
        return {"policy": policy.text}
    pairs = [f"{name}={threshold}" for name, threshold in thresholds.items()]
    rules = {name: rule for name, rule in policy.stated.items() if name != "distance"}  # of `load`
    return rules | {"modalities": None, "modality_threshold": pairs}


def _reading(read: ReadOptions, options: ReportOptions) -> dict[str, Any]:
    def pair(field: str, theirs: str, value: str) -> str:
        hidden = is_identifier(field) and not options.identifiers
        return f"{field}=WITHHELD" if hidden else f"{field}{theirs}={value}"

    words = [pair(f, f":{a}", b) for f, own in read.values.items() for a, b in own.items()]
    return {
        **{f.name: getattr(read, f.name) for f in fields(read) if f.name not in _NAMED_APART},
        "key": read.key and Path(read.key),
        "map": [*(f"{field}={column}" for field, column in read.map.items()), *words],
        "set": [pair(field, "", value) for field, value in read.set.items()],
    }


def _plain(name: str, value: Any) -> str | bool:
    if name in ("plan", "profile", "comparisons", "truth") or isinstance(value, Path):
        return Path(value).name if isinstance(value, Path | str) else name.upper()  # a DataFrame
    if isinstance(value, timedelta):
        units = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}
        seconds = value.total_seconds()
        unit = next((unit for unit, size in units.items() if not seconds % size), "s")
        if seconds / units[unit] >= 10**6:  # more digits than a length may have
            return f"{seconds / 86_400!r}d"
        return f"{seconds / units[unit]:f}".rstrip("0").removesuffix(".") + unit
    if isinstance(value, bool):
        return value
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
