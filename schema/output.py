"""Output files, which never take the place of a file that the same command did not write."""

import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from biotrial.schema.advice import Advice, Command, Option
from biotrial.schema.drafts import draft_for, put_in_place, remove_drafts
from biotrial.schema.errors import BiotrialError
from biotrial.schema.store.database import is_database

FORCE = Advice(" Name another file, or add ", Option("force", True), " to replace it")
# Plain tables have no room for a seal, and are known by how they open. A spreadsheet that saves
# one again drops the quotes.
_OPENINGS = {
    "export": rb'(\xef\xbb\xbf)?"transaction","attempt","kind",.*"collection_policy"'
    rb'|\{"transaction":".*","attempt":\d+,"kind":"\w+",.*"collection_policy":'
    rb'|"probe","reference",("matcher",)?"score"\n',
    "pairs": rb'"probe","reference"(,"(device|modality|instance|matcher)")*\n',
    "curve": rb'"(group|max_attempts|threshold|rank)",".*","mated"\n'
    rb'|\{("groups": \{".*)?"(max_attempts|threshold|rank)": \[',
}
_ARCHIVES = (".docx", ".xlsx")
_SEALED = (*_ARCHIVES, ".html", ".svg", ".pdf", ".png")
_PNG_END = 12  # bytes
_LOOKED_AT = 2**20  # bytes at each end of a file


def signature(command: str) -> bytes:
    """What a Parquet file holds among its metadata."""
    return f"written by biotrial {command}".encode()


def check_output_path(path: Path, command: str | None = None, *, force: bool = False) -> None:
    """Refuse a path that cannot be written, or whose file is not this command's to replace."""
    target = path.resolve()
    companion = target.name.endswith(("-wal", "-shm")) and is_database(Path(str(target)[:-4]))
    if companion or is_database(target):
        raise BiotrialError(f"{path} is a database, and will not be overwritten; name another file")
    if target.exists() and not target.is_file():
        raise BiotrialError(f"{path} is not a file; name a file to write")
    if not target.parent.is_dir():
        raise BiotrialError(f"{path} cannot be written: the folder {path.parent} does not exist")
    if force or not command or not target.exists() or not target.stat().st_size:
        return
    if not _was_written_by(command, target):
        raise BiotrialError(
            f"{path} already exists, and is not a file exactly as ",
            Command(command),
            " wrote it.",
            FORCE,
        )


@contextmanager
def private_output(
    path: Path | str, command: str | None = None, *, force: bool = False
) -> Iterator[Path]:
    """A draft to write, with the same suffix, which takes the place of `path` if all goes well."""
    path = Path(path)
    target = path.resolve()
    try:
        check_output_path(path, command, force=force)
        with draft_for(target) as draft:
            yield draft
            if command:
                _seal(draft, command)
            put_in_place(draft, target)
        remove_drafts(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise BiotrialError(f"{path} cannot be written: {cause}") from error


def _seal_of(command: str, content: bytes) -> bytes:
    digest = hashlib.sha256(content).hexdigest()[:16]
    return signature(command) + f" {len(content)} {digest}".encode()


def _seal(draft: Path, command: str) -> None:
    """End a document with a comment that holds its hash, so that any edit shows."""
    suffix = draft.suffix.lower()
    if suffix not in _SEALED:
        return
    content = draft.read_bytes()
    if suffix in _ARCHIVES:  # a ZIP file ends with the length of its comment
        content = content[:-2]
        seal = _seal_of(command, content)
        ending = len(seal).to_bytes(2, "little") + seal
    elif suffix == ".png":
        content, last_chunk = content[:-_PNG_END], content[-_PNG_END:]
        chunk = b"tEXtComment\0" + _seal_of(command, content)
        ending = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + last_chunk
    elif suffix == ".pdf":  # a comment may stand before `startxref`, where readers start
        content, startxref, rest = content.rpartition(b"startxref")
        ending = b"% " + _seal_of(command, content) + b"\n" + startxref + rest
    else:
        ending = b"<!-- " + _seal_of(command, content) + b" -->\n"
    draft.write_bytes(content + ending)


def _was_written_by(command: str, path: Path) -> bool:
    size = path.stat().st_size
    with path.open("rb") as file:
        if re.match(_OPENINGS.get(command, b"(?!)"), file.readline(_LOOKED_AT)):
            return True
        file.seek(max(size - _LOOKED_AT, 0))
        end = file.read()
        if end.endswith(b"PAR1"):
            return signature(command) in end
        sealed = re.search(signature(command) + rb" (\d{1,12}) \w{16}", end[-128:])
        if not sealed or not 0 < size - int(sealed[1]) <= 128:
            return False
        file.seek(0)
        return sealed[0] == _seal_of(command, file.read(int(sealed[1])))
