"""What a file leaves open, other exports of the same system may show.

They are the files that are named with it, lie in its folder and have its columns. They are looked
into only where the file would otherwise be refused, and each only once.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from biotrial.collector.files.options import ReadOptions
from biotrial.collector.files.successes import SuccessesDoubted
from biotrial.collector.ingest.source import Source
from biotrial.schema.errors import BiotrialError


@dataclass
class _Shown:
    headers: Mapping[str, str] = field(default_factory=dict)
    date_order: str | None = None
    doubted: bool = False  # it shows no failure


class Neighbours:
    def __init__(
        self,
        paths: Sequence[Path],
        options: ReadOptions,
        read: Callable[[Path, ReadOptions], Iterable[Source]],
    ) -> None:
        self._paths, self._read = paths, read
        # No time is kept, so any zone will do.
        self._options = replace(options, timezone="UTC", site_zone=None)
        self._shown: dict[Path, _Shown] = {}

    def date_order(self, path: Path) -> str | None:
        orders = {other.date_order for other in self._like(path)} - {None}
        return orders.pop() if len(orders) == 1 else None

    def log_failures(self, path: Path) -> bool:
        """Whether a file in which all passed is only a good day."""
        return any(not other.doubted for other in self._like(path))

    def _like(self, path: Path) -> Iterator[_Shown]:
        others = [other for other in self._paths if other != path and other.parent == path.parent]
        if others and (headers := self._of(path).headers):
            yield from (shown for shown in map(self._of, others) if shown.headers == headers)

    def _of(self, path: Path) -> _Shown:
        if path not in self._shown:
            self._shown[path] = shown = _Shown()
            # A fault is told when the file's own turn comes. A pipe cannot be read twice.
            with suppress(BiotrialError, OSError):
                if path.is_file():
                    self._look(path, shown)
        return self._shown[path]

    def _look(self, path: Path, shown: _Shown) -> None:
        options = self._options
        try:
            sources = self._read(path, options)
        except SuccessesDoubted as doubt:
            shown.doubted = True
            sources = self._read(path, doubt.settled(options))
        for source in sources:
            shown.headers = source.headers  # which fills as the rows are read
            for _ in source.chunks:
                shown.date_order = source.date_order()
                if shown.date_order:
                    return
