"""How a report presents its results."""

from dataclasses import dataclass
from typing import Literal

from biotrial.schema.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    title: str | None = None  # in place of the plan's name
    kind: Literal["scenario", "operational"] | None = None  # by default, as the data suggests
    min_group: int = 5  # groups of fewer people are pooled
    identifiers: bool = False  # name subjects, and quote the diary
    axes: Literal["deviate", "log"] = "deviate"  # of DET curves

    def __post_init__(self) -> None:
        if self.kind not in (None, "scenario", "operational"):
            raise UsageError("the kind of report must be scenario or operational")
        if self.axes not in ("deviate", "log"):
            raise UsageError("the axes must be deviate or log")
        if self.min_group < 1:
            raise UsageError("the smallest group must be 1 or more")
