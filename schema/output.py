"""Output files that appear whole or not at all, and that only their owner can read."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from biotrial.schema.database import is_database
from biotrial.schema.errors import BiotrialError


@contextmanager
def private_output(path: Path | str) -> Iterator[Path]:
    """A draft to write, with the same suffix, which takes the place of `path` if all goes well.

    It replaces any file but a database and its companions.
    """
    path = Path(path)
    target = path.resolve()
    companion = target.name.endswith(("-wal", "-shm")) and is_database(Path(str(target)[:-4]))
    if companion or is_database(target):
        raise BiotrialError(f"{path} is a database, and will not be overwritten; name another file")
    if target.exists() and not target.is_file():
        raise BiotrialError(f"{path} is not a file; name a file to write")
    if not target.parent.is_dir():
        raise BiotrialError(f"{path} cannot be written: the folder {path.parent} does not exist")
    try:
        handle, draft = tempfile.mkstemp(path.suffix, ".biotrial-", target.parent)
        os.close(handle)
        try:
            yield Path(draft)
            with Path(draft).open("r+b") as written:
                os.fsync(written.fileno())
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise BiotrialError(f"{path} cannot be written: {cause}") from error
