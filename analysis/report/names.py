"""What each figure is called, and what it means in plain words."""

from dataclasses import dataclass

from biotrial.analysis.figure import Figure
from biotrial.analysis.report.study import pick
from biotrial.analysis.results import Figures
from biotrial.analysis.wording import KINDS


@dataclass(frozen=True)
class Term:
    short: str
    name: str
    meaning: str


_NO_SAMPLE = "attempts that gave no usable sample"
_NOT_ACCEPTED = "not accepted, leaving out known impostors"
_AT = "The lowest FNMR at any threshold with"
_TERMS = {
    "enrolment.fte": (
        "FTE",
        "Failure to enrol (FTE)",
        "People who tried to enrol and never did; once for each device",
    ),
    "enrolment.fte_transactions": (
        "Failed enrolments",
        "Failed enrolment transactions",
        "Includes those of people who enrolled on a later try",
    ),
    "enrolment.fta": ("FTA in enrolment", "FTA in enrolment", f"Enrolment {_NO_SAMPLE}"),
    "verification.frr": (
        "FRR",
        "False reject rate (FRR)",
        "Genuine transactions that were not accepted, for any cause",
    ),
    "verification.far": (
        "FAR",
        "False accept rate (FAR)",
        "Impostor transactions that were accepted",
    ),
    "verification.far_acquired": (
        "FAR, acquired",
        "False accept rate, acquired only",
        "The same, of impostor transactions that gave a sample",
    ),
    "verification.gfrr": ("GFRR", "Generalised FRR", "FRR, counting those who could not enrol"),
    "verification.gfar": ("GFAR", "Generalised FAR", "FAR, where the target must have enrolled"),
    "verification.gfar_both_enrolled": (
        "GFAR, both",
        "Generalised FAR, both enrolled",
        "FAR, where the impostor must have enrolled too",
    ),
    "verification.rejection_rate": ("Rejected", "Rejection rate", f"Transactions {_NOT_ACCEPTED}"),
    "verification.fta": ("FTA", "Failure to acquire (FTA)", f"Verification {_NO_SAMPLE}"),
    "verification.fta_mated": ("FTA, mated", "FTA, mated", "The same, of genuine attempts"),
    "verification.fta_first": ("FTA, first", "FTA, first attempts", "Of genuine first attempts"),
    "verification.fnmr": (
        "FNMR",
        "False non-match rate (FNMR)",
        "Genuine samples that did not match, retries included",
    ),
    "verification.fnmr_first": (
        "FNMR, first",
        "FNMR, first attempts",
        "Without retries, which only those who fail go on to make",
    ),
    "verification.fmr": ("FMR", "False match rate (FMR)", "Impostor samples that matched"),
    "scores.eer": ("EER", "Equal error rate (EER)", "Where FMR and FNMR are nearest to equal"),
    "scores.eer_interpolated": ("EER", "EER, interpolated", "Between the two nearest thresholds"),
    "scores.eer_with_failures": (
        "EER",
        "EER with failures",
        "With the worst score for each failed acquisition",
    ),
    "scores.fmr100": ("FMR100", "FMR100", f"{_AT} FMR at most 1%"),
    "scores.fmr1000": ("FMR1000", "FMR1000", f"{_AT} FMR at most 0.1%"),
    "scores.zero_fmr": ("ZeroFMR", "ZeroFMR", f"{_AT} no false match"),
    "scores.zero_fnmr": ("ZeroFNMR", "ZeroFNMR", "The lowest FMR with no false non-match"),
    "identification.cir": (
        "CIR",
        "Correct identification (CIR)",
        "Searches by enrolled people that found them",
    ),
    "identification.fnir": (
        "FNIR",
        "Missed identification (FNIR)",
        "Searches by enrolled people that did not, for any cause",
    ),
    "identification.fpir": (
        "FPIR",
        "False identification (FPIR)",
        "Searches by people not enrolled that returned someone",
    ),
    "identification.rejection_rate": (
        "Searches rejected",
        "Rejection rate of searches",
        f"Searches {_NOT_ACCEPTED}",
    ),
    "identification.fta": ("FTA in searches", "FTA in searches", f"Search {_NO_SAMPLE}"),
}
TERMS = {path: Term(*words) for path, words in _TERMS.items()}
STATISTICS = {"mean": "mean", "median": "median", "p95": "95th percentile"}


def name_of(path: str) -> str:
    """Of anything that a requirement can limit."""
    section, _, rest = path.partition(".")
    if section == "attacks":
        return f"Attacks accepted (IAPAR){': ' * bool(rest)}{rest}"
    if section == "times":
        kind, statistic = rest.split(".")
        return f"{KINDS[kind]} time, {STATISTICS[statistic]}"
    if path in TERMS:
        return TERMS[path].name
    return f"FNMR at FMR {float(rest.removeprefix('fnmr_at_fmr.')) * 100:g}%"


def main_rates(whole: Figures) -> dict[str, Figure]:
    """The few rates by which devices and groups are compared, of those that can be measured."""
    choices = (
        ("verification.frr", "verification.rejection_rate"),
        ("verification.far",),
        ("identification.fnir", "identification.rejection_rate"),
        ("identification.fpir",),
        ("enrolment.fte", "enrolment.fte_transactions"),
        ("verification.fta", "identification.fta", "enrolment.fta"),
    )
    measured = ([path for path in paths if pick(whole, path).measurable] for paths in choices)
    return {paths[0]: pick(whole, paths[0]) for paths in measured if paths}
