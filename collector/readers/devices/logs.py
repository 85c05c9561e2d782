"""Which vendor's log a file is, and its way from events to a source."""

from biotrial.collector.readers import cells as raw
from biotrial.collector.readers.cells import Unreadable
from biotrial.collector.readers.convert import Converter
from biotrial.collector.readers.delimited import find_dialect
from biotrial.collector.readers.devices.events import as_device_log
from biotrial.collector.readers.devices.hikvision import read_hikvision
from biotrial.collector.readers.devices.suprema import read_suprema
from biotrial.collector.readers.devices.zkteco import is_zkteco, read_zkteco
from biotrial.collector.readers.inputs import Input
from biotrial.collector.readers.options import ReadOptions
from biotrial.collector.readers.tables import source_of
from biotrial.collector.source import Source
from biotrial.schema.vocabulary import Caveat

DEVICES = {"zkteco": read_zkteco, "hikvision": read_hikvision, "suprema": read_suprema}


def recognise_device(file: Input, options: ReadOptions) -> str | None:
    """The format of a device's log. Any file may be asked about, a workbook too."""
    if file.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")):
        return None
    text = "\n".join(file.head_lines)
    if file.is_json:
        if '"AcsEvent"' in text[:1000]:
            return "hikvision"
        if '"event_type_id"' in text or ('"eventCode"' in text and '"deviceID"' in text):
            return "suprema"
        return None
    if is_zkteco(file):
        return "zkteco"
    if "eventCode" not in text:
        return None
    headers = find_dialect(file.first_lines, options).headers
    return "suprema" if {"eventCode", "deviceID"} <= {*headers} else None


def read_device_log(file: Input, format: str, options: ReadOptions) -> Source:
    converter = Converter(options, exact=True)
    converter.layout.fields["time"] = "time"
    cells = DEVICES[format](file, converter.notes)
    if cells.problems and not len(cells):
        raise Unreadable(f"none of it is a {format} event; {cells.problems[0]}")
    source = source_of(
        [cells],
        converter,
        name=file.name,
        digest=file.digest,
        format=format,
        damage_is_routine=True,
    )
    readers = raw.levels(cells.columns["device"])[0]
    if format == "zkteco":
        return as_device_log(source, readers, Caveat.SUCCESSES_ONLY, None)
    caveats = Caveat.NO_ACQUISITIONS if format == "hikvision" else Caveat(0)
    return as_device_log(source, readers, caveats, options.retry_window)
