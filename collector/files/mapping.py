"""Reading options saved in a TOML file, for next time."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from biotrial.collector.files.options import ReadOptions
from biotrial.schema.advice import Option
from biotrial.schema.errors import BiotrialError, UsageError
from biotrial.schema.output import private_output

OF_ONE_RUN = ("as_new", "clock_resets", "key", "list_unknown_words")
NOT_TYPED = {"site_zone", "usual_date_order", "settled"}


def load_mapping(path: Path) -> ReadOptions:
    from pydantic import TypeAdapter, ValidationError

    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
        if unknown := sorted(settings.keys() - (vars(ReadOptions()).keys() - NOT_TYPED)):
            raise BiotrialError(f"{path}: {unknown[0]!r} is not a reading option")
        return TypeAdapter(ReadOptions).validate_python(settings)
    except ValidationError as error:
        fault = error.errors()[0]
        raise BiotrialError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    except (OSError, ValueError) as error:
        raise BiotrialError(f"{path}: {getattr(error, 'strerror', error)}") from None


def check_mapping_path(path: Path) -> None:
    """A mapping may replace only another mapping, and never a trial, a log or a plan."""
    if path.suffix.lower() != ".toml":
        raise UsageError(Option("save_mapping"), f" needs a file that ends in .toml, not {path}")
    if path.exists():
        try:
            load_mapping(path)
        except BiotrialError:
            raise UsageError(
                f"{path} is not a file of saved reading options, and will not be overwritten"
            ) from None


def save_mapping(options: ReadOptions, path: Path) -> None:
    lines = [
        f"{name} = {_toml(value)}\n"
        for name, value in asdict(options).items()
        if name not in OF_ONE_RUN and (value or (name, value) == ("header", False))
    ]
    with private_output(path) as draft:
        draft.write_text("".join(lines), "utf-8")


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
