"""Takes the site, the device and other factors of a file's rows from its path."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from biotrial.collector.files.options import ReadOptions
from biotrial.collector.ingest.source import Chunk, Source
from biotrial.schema.advice import Advice, Message, Option
from biotrial.schema.errors import BiotrialError, UsageError, quote
from biotrial.schema.log import LOG
from biotrial.schema.store.database import Database
from biotrial.schema.store.imports import folders_by_device

OPTION = Option("from_path")
EXAMPLE = "'{site}/{device}_attlog.dat'"


class PathPattern:
    """The end of a path, in which `{NAME}` takes a value and `*` stands for anything in a name."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        parts = re.split(r"\{(\w+)\}", pattern.replace("\\", "/"))
        self.names = parts[1::2]
        if wrong := [name for name in self.names if name in LOG.names and name != "device"]:
            raise UsageError(OPTION, f" gives the device and factors, and not {quote(wrong[0])}")
        if re.search("[{}]", "".join(parts[::2])) or len({*self.names}) < len(self.names):
            raise UsageError(OPTION, f" {quote(pattern)} should be written like {EXAMPLE}")
        literal = (re.escape(part).replace(r"\*", "[^/]*") for part in parts[::2])
        self._regex = re.compile(f"(?:^|/){'([^/]+?)'.join(literal)}$", re.IGNORECASE)
        *folders, _ = "{}".join(parts[::2]).split("/")
        self._depth = len(folders) + 1
        self._loose = "{}" in folders and {*folders} <= {"{}", "*"}  # any folders would fit it

    def applied_to_each(self, sources: Iterable[Source], paths: Sequence[Path]) -> Iterator[Source]:
        named = {str(path): path for path in paths}
        for source in sources:
            if not (own := named.get(source.name.partition(", sheet ")[0])):
                raise UsageError(OPTION, f" cannot be used with {source.name}")
            yield self.applied(source, own)

    def reading(self, options: ReadOptions, path: Path) -> ReadOptions:
        """Times are read before the path's names are put in, so their zone must be told of them."""
        if not (zone := options.site_zone) or not (
            found := self._regex.search(path.absolute().as_posix())
        ):
            return options
        values = dict(zip(self.names, found.groups(), strict=True))

        def site_zone(device: str, site: str) -> str | None:
            device = "/".join(filter(None, (values.get("site"), values.get("device", device))))
            return zone(device, values.get("site", site))

        return replace(options, site_zone=site_zone)

    def applied(self, source: Source, path: Path, followed: Path | None = None) -> Source:
        """With a site, the device is `SITE/DEVICE`, since every branch has its terminal 1.

        `followed` is the folder in which the file was found, if the user did not name the file.
        """
        if not (found := self._regex.search(path.absolute().as_posix())):
            raise BiotrialError(f"{path} does not fit ", OPTION, f" {quote(self.pattern)}")
        if followed and self._loose and len(path.relative_to(followed).parts) > self._depth:
            raise BiotrialError(
                Message(f"{path} lies too deep in {followed} for ", OPTION),
                f" {quote(self.pattern)} to say which of its folders is meant.",
                Advice(" Move the file, or give the pattern a */ for each other folder."),
            )
        values = dict(zip(self.names, found.groups(), strict=True))

        def chunks() -> Iterator[Chunk]:
            for chunk in source.chunks:
                yield replace(chunk, rows=_with(chunk.rows, values)) if len(chunk.rows) else chunk

        # Two branches' files have the same name, and may even have the same bytes.
        return replace(
            source,
            chunks=chunks(),
            label=source.label or found[0].lstrip("/"),
            by_path=bool(values),
        )


class DeviceFolders:
    """With no pattern, one device in two subfolders is a question: it may be two devices."""

    def __init__(self, database: Database) -> None:
        self.database = database

    @cached_property
    def _folders(self) -> dict[str, str]:
        return folders_by_device(self.database)

    def checked(self, source: Source, name: str) -> Iterator[Chunk]:
        """Its chunks, if none has a device whose files have come to another folder."""
        return _checked(source, name.rpartition("/")[0], self._folders)


def _checked(source: Source, folder: str, folders: dict[str, str]) -> Iterator[Chunk]:
    devices: set[str] = set()
    for chunk in source.chunks:
        if "device" in chunk.rows.column_names:
            devices |= {name or "" for name in chunk.rows["device"].unique().to_pylist()}
        elif len(chunk.rows):
            devices.add("")
        for device in sorted(devices):
            if folders.get(device, folder) != folder:
                sites, one = Message(OPTION, " '{site}/*'"), Message(OPTION, " '*'")
                raise BiotrialError(
                    f"{source.name}: device {quote(device)} also has files in the folder "
                    f"{quote(folders[device])}.",
                    Advice(" If the folders are sites with devices of their own, add ", sites),
                    Advice("; if it is one device, ", one, "."),
                )
        yield chunk
    folders.update(dict.fromkeys(devices, folder))


def _with(rows: pa.Table, values: dict[str, str]) -> pa.Table:
    columns = {name: rows[name].combine_chunks() for name in rows.column_names}
    constant = {name: pa.repeat(value, len(rows)) for name, value in values.items()}
    if "device" in constant:
        columns["device"] = constant.pop("device")
    if site := constant.get("site"):
        own = columns.get("device", pa.nulls(len(rows))).cast(pa.string())
        columns["device"] = pc.coalesce(pc.binary_join_element_wise(site, own, "/"), site)
    if factors := columns.get("factors"):
        constant = dict(zip(factors.type.names, factors.flatten(), strict=True)) | constant
    if constant:
        columns["factors"] = pa.StructArray.from_arrays(list(constant.values()), list(constant))
    return pa.table(columns)
