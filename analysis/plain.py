"""Results as plain data, for JSON and for DataFrames."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from math import isfinite
from typing import Any

from biotrial.analysis.figure import Figure


def to_plain(result: Any) -> Any:
    """Dicts, lists and numbers. A figure keeps `value`, and whichever other fields it has."""
    if isinstance(result, Figure):
        stated = {k: v for k, v in vars(result).items() if v is not None or k == "value"}
        return to_plain(stated)
    if isinstance(result, float):
        return float(result) if isfinite(result) else None  # JSON has no NaN
    if isinstance(result, Mapping):
        return {str(key): to_plain(value) for key, value in result.items()}
    if isinstance(result, list | tuple):
        return [to_plain(item) for item in result]
    if is_dataclass(result):
        return {f.name: to_plain(getattr(result, f.name)) for f in fields(result) if f.repr}
    return to_plain(result.tolist()) if hasattr(result, "tolist") else result


def figures_in(result: Any, prefix: str = "") -> Iterator[tuple[str, Figure]]:
    """The figures that a result holds directly or in its sections, by their JSON paths."""
    if isinstance(result, Figure):
        yield prefix, result
    elif is_dataclass(result):
        for field in fields(result):
            yield from figures_in(getattr(result, field.name), f"{prefix}.{field.name}".lstrip("."))
