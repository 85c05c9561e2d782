"""Turns files, requests and DataFrames into `Source`s: one module a format, one conversion."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from biotrial.collector.readers.options import ReadOptions

if TYPE_CHECKING:
    from biotrial.collector.readers.files import read_files
    from biotrial.collector.readers.objects import read_frame, read_objects

__all__ = ["ReadOptions", "read_files", "read_frame", "read_objects"]


def __getattr__(name: str) -> Any:
    # Late, so that naming the options does not import Arrow.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{'files' if 'files' in name else 'objects'}"), name)
