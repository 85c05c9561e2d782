"""Files that are built aside and moved into place, so that they appear whole or not at all."""

import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from biotrial.schema.interrupts import tidy_when_stopped


def _prefix(target: Path) -> str:
    return f".{target.name[:60]}.biotrial-draft-"


@contextmanager
def draft_for(target: Path) -> Iterator[Path]:
    """An empty file beside `target`, with its suffix, that only its owner can read."""
    with tidy_when_stopped():
        handle, name = tempfile.mkstemp(target.suffix, _prefix(target), target.parent)
        try:
            os.close(handle)
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)


def put_in_place(draft: Path, target: Path) -> None:
    """No connection to the draft may be open."""
    with draft.open("r+b") as written:
        os.fsync(written.fileno())
    draft.replace(target)


def remove_drafts(target: Path) -> None:
    """Those that a power cut or SIGKILL left behind."""
    for draft in target.parent.glob(f"{glob.escape(_prefix(target))}*"):
        with suppress(OSError):
            draft.unlink()
