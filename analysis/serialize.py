"""Results as plain data, for JSON and for DataFrames."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import date
from functools import cache
from math import isfinite
from typing import TYPE_CHECKING, Any, cast

from biotrial.analysis.figure import Figure
from biotrial.schema.advice import Message, on_the_command_line, spelt

if TYPE_CHECKING:
    import pandas as pd

_AS_THEY_ARE = {int, str, bool, type(None)}
# Groups share many figures and messages. Each is held, so that its id stays its own.
Done = dict[int, tuple[Any, object]]


class Serializable:
    """What a command prints as JSON."""

    def to_dict(self) -> dict[str, Any]:
        return cast(dict[str, Any], to_plain(self))


def to_plain(result: Any) -> Any:
    """Dicts, lists and numbers. A figure keeps `value`, and whichever other fields it has."""
    return _made_plain([result], {})[0]


def _made_plain(held: dict[Any, Any] | list[Any], done: Done) -> Any:
    """In place, since most values are plain already."""
    kind: Any
    for place, value in held.items() if isinstance(held, dict) else enumerate(held):
        if (kind := type(value)) not in _AS_THEY_ARE and not (kind is float and isfinite(value)):
            held[place] = _form(kind)(value, done)
    return held


@cache
def _form(kind: Any) -> Callable[[Any, Done], Any]:
    """How results of one type are made plain. Thousands of groups make this worth settling once."""
    if issubclass(kind, Message):
        return _words
    if issubclass(kind, float):
        return lambda number, _: float(number) if isfinite(number) else None  # JSON has no NaN
    if issubclass(kind, Figure):
        return _figure
    if issubclass(kind, list | tuple):
        return lambda each, done: _made_plain([*each], done)
    if is_dataclass(kind):
        shown = [field.name for field in fields(kind) if field.repr]
        return lambda result, done: _made_plain({n: getattr(result, n) for n in shown}, done)
    if issubclass(kind, Mapping):
        return lambda each, done: _made_plain({str(k): v for k, v in each.items()}, done)
    if issubclass(kind, date):
        return lambda day, _: day.isoformat()
    return lambda result, _: to_plain(result.tolist()) if hasattr(result, "tolist") else result


def _words(message: Message, done: Done) -> Any:
    if id(message) not in done:
        done[id(message)] = spelt(message, on_the_command_line), message
    return done[id(message)][0]


def _figure(figure: Figure, done: Done) -> Any:
    if id(figure) not in done:
        stated = {k: v for k, v in vars(figure).items() if v is not None or k == "value"}
        done[id(figure)] = _made_plain(stated, done), figure
    return done[id(figure)][0].copy()


def flat_frame(rows: Sequence[Any], *index: str) -> "pd.DataFrame":
    """One row for each result, with columns such as `frr_value` for the parts of its figures."""
    import pandas as pd

    frame = pd.json_normalize(to_plain(rows), sep="_")
    return frame.set_index(list(index)) if index and len(frame) else frame


def figures_in(result: Any, prefix: str = "") -> Iterator[tuple[str, Figure]]:
    """The figures that a result holds directly or in its sections, by their JSON paths."""
    if isinstance(result, Figure):
        yield prefix, result
    elif isinstance(result, Mapping):
        yield from ((f"{prefix}.{k}", v) for k, v in result.items() if isinstance(v, Figure))
    elif is_dataclass(result):
        for field in fields(result):
            yield from figures_in(getattr(result, field.name), f"{prefix}.{field.name}".lstrip("."))
