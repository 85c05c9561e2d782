"""The results of one analysis. The terminal, JSON, DataFrames and reports are views of these."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from biotrial.analysis.enrolment import Enrolment
from biotrial.analysis.intervals import Confidence
from biotrial.analysis.plain import figures_in, to_plain
from biotrial.analysis.timing import Throughput, Times
from biotrial.analysis.verification import Verification
from biotrial.schema.records import Ledger

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True)
class PolicyInForce:
    """A setting is None where there is none, or where it is one of those that vary."""

    replayed: bool  # False: the recorded outcomes stand
    max_attempts: int | None
    threshold: float | None
    distance: bool | None
    matches: int | None
    free_fta: bool | None
    time_limit: float | None
    varies: list[str]  # settings that differ between devices or over the trial


@dataclass(frozen=True, kw_only=True)
class Counts:
    subjects: int  # who presented or were claimed
    transactions: int
    attempts: int
    devices: int
    unfinished: int


@dataclass(frozen=True, kw_only=True)
class Figures:
    """The figures of a whole sample, or of one group."""

    policy: PolicyInForce
    counts: Counts
    enrolment: Enrolment
    verification: Verification
    times: dict[str, Times]
    throughput: Throughput

    def to_dict(self) -> dict[str, Any]:
        """What `analyze --json` prints."""
        plain: dict[str, Any] = to_plain(self)
        return plain

    def figures_frame(self) -> "pd.DataFrame":
        """One row for each figure, indexed by its JSON path."""
        import pandas as pd

        rows = {path: vars(figure) for path, figure in figures_in(self)}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("figure")

    def attempts_frame(self) -> "pd.DataFrame":
        """FRR and FAR under each attempt limit."""
        import pandas as pd

        frame = pd.json_normalize(to_plain(self.verification.by_attempts), sep="_")
        return frame.set_index("max_attempts") if len(frame) else frame

    def times_frame(self) -> "pd.DataFrame":
        import pandas as pd

        frame = pd.DataFrame.from_dict(to_plain(self.times), orient="index")
        return frame[["count", "mean", "median", "p95"]].rename_axis("kind")


@dataclass(frozen=True, kw_only=True)
class Analysis(Figures):
    simulated: bool
    confidence: Confidence
    ledger: Ledger
    notes: list[str]
    devices: dict[str, Figures] = field(default_factory=dict)  # where there are several
    groups: dict[str, dict[str, Figures]] = field(default_factory=dict)

    def groups_frame(self) -> "pd.DataFrame":
        """`figures_frame` of every group, indexed by name, level and figure."""
        import pandas as pd

        frames = {
            (name, level): figures.figures_frame()
            for name, groups in self.groups.items()
            for level, figures in groups.items()
        }
        return pd.concat(frames, names=["by", "level"]) if frames else pd.DataFrame()
