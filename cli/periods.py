"""The options that choose a period."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from biotrial import api
from biotrial.cli.options import option

_option = partial(option, panel="Period")


@dataclass(frozen=True)
class Dating:
    at: Annotated[
        str | None,
        _option(
            "TIME",
            "When the period ends, such as 2026-03-09T14:30. Write `last` to end at the last "
            "record.",
        ),
    ] = None
    period: Annotated[
        str | None,
        _option("LENGTH", "The period to cover, such as 8h, 7d, 4w, last-month or 2026-11."),
    ] = None
    since: Annotated[
        str | None, _option("TIME", "When the period starts. Give this in place of --period.")
    ] = None

    def when(self, timezone: str | None = None) -> "api.When":
        return api.When(**vars(self), timezone=timezone)
