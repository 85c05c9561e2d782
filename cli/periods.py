"""The options that choose a period."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from biotrial.api.monitoring import When


def _option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Period")


@dataclass(frozen=True)
class Dating:
    at: Annotated[
        str | None,
        _option("--at", "TIME", "Its end, such as 2026-03-09T14:30; `last` for the last record."),
    ] = None
    period: Annotated[
        str | None, _option("--period", "LENGTH", "Its length, such as 8h, 7d or 4w.")
    ] = None
    since: Annotated[str | None, _option("--since", "TIME", "Its start, in place of a length.")] = (
        None
    )

    def when(self, timezone: str | None = None) -> "When":
        from biotrial.api.monitoring import When

        return When(**vars(self), timezone=timezone)
