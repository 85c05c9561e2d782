"""How many subjects and transactions it takes to show that an error rate is within a limit."""

import math
from bisect import bisect_left
from dataclasses import dataclass

from scipy.special import betainc, gammaincinv

from biotrial.analysis.figure import Figure
from biotrial.analysis.serialize import Serializable
from biotrial.analysis.uncertainty.absentees import beta_bound, beta_size, further_matches
from biotrial.analysis.uncertainty.clusters import small_sample_factor, worth
from biotrial.analysis.uncertainty.intervals import Confidence, error_free_bound, upper_bound
from biotrial.schema.errors import UsageError

MOST_SUBJECTS = 10**7
MOST_EACH = 10**4


@dataclass(frozen=True, kw_only=True)
class Claim:
    """What a test is to show, how it will be run, and what is assumed of the system."""

    limit: float
    non_mated: bool = False
    expected: float = 0.0  # the true rate; at zero, the size is that of a test with no errors
    transactions: int = 1  # by each subject or, if non-mated, against each reference
    references: int | None = None  # how many others each subject claims to be; None for all
    correlation: float = 0.2  # between two trials of one subject, or of one pair
    spread: float = 1.0  # non-mated: the sd of subjects' own rates, over the mean rate
    power: float = 0.8  # the chance that the test shows the claim
    confidence: Confidence = Confidence(sides=1)

    def __post_init__(self) -> None:
        for holds, rule in (
            (1e-12 <= self.limit < 1, "the limit must be a fraction between 0 and 1, such as 0.05"),
            (
                0 <= self.expected < self.limit,
                "the expected rate must be from 0 to under the limit",
            ),
            (1 <= self.transactions <= MOST_EACH, f"transactions must be 1 to {MOST_EACH:,}"),
            (self.references is None or self.references >= 1, "references must be 1 or more"),
            (self.references is None or self.non_mated, "references apply to non-mated trials"),
            (0 <= self.correlation <= 1, "the correlation must be from 0 to 1"),
            (0 <= self.spread <= 100, "the spread must be from 0 to 100"),
            (0.5 <= self.power < 1, "the power must be at least 0.5 and under 1, such as 0.8"),
        ):
            if not holds:
                raise UsageError(rule)


@dataclass(frozen=True, kw_only=True)
class Pilot:
    """What a pilot trial showed, with 95% intervals. What was taken from it is in the `Claim`."""

    figure: str  # the path of its rate in an analysis
    device: str | None  # of several, the one that needs the largest test
    matcher: str | None
    subjects: int
    rate: Figure
    correlation: Figure
    spread: Figure | None = None  # of non-mated trials
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Size(Serializable):
    claim: Claim
    subjects: int
    transactions_each: int
    trials: int
    expected_errors: float
    # What the rule of three and its kin ask for: no errors, in trials taken as independent.
    independent_trials: int
    subjects_in_ordered_pairs: int | None  # enough to make those trials, if non-mated
    subjects_in_unordered_pairs: int | None
    pilot: Pilot | None = None
    # At the pilot's upper bounds. None where those leave the claim out of reach.
    cautious: "Size | None" = None


def size_for(claim: Claim) -> Size:
    """The smallest crew whose bound, as `rate` gives it, will be within the limit."""
    crews = range(2, MOST_SUBJECTS)
    row = bisect_left(crews, True, key=lambda subjects: _shows(claim, subjects))
    if row == len(crews):
        raise UsageError(
            f"over {MOST_SUBJECTS:,} subjects would be needed: the limit is too low, or too "
            "near the expected rate"
        )
    subjects = crews[row]
    trials, _ = _design(claim, subjects)
    plain = math.ceil(math.log(claim.confidence.tail) / math.log1p(-claim.limit))
    return Size(
        claim=claim,
        subjects=subjects,
        transactions_each=trials // subjects,
        trials=trials,
        expected_errors=claim.expected * trials,
        independent_trials=plain,
        subjects_in_ordered_pairs=subjects_for(plain, ordered=True) if claim.non_mated else None,
        subjects_in_unordered_pairs=subjects_for(plain, ordered=False) if claim.non_mated else None,
    )


def subjects_for(pairs: int, *, ordered: bool) -> int:
    """The fewest people who make so many pairs."""
    needed = pairs if ordered else 2 * pairs
    return bisect_left(range(needed + 2), needed, key=lambda people: people * (people - 1))


def _design(claim: Claim, subjects: int) -> tuple[int, int]:
    """Trials, and the people or unordered pairs among whom they are shared."""
    if not claim.non_mated:
        return subjects * claim.transactions, subjects
    claims = subjects * min(claim.references or subjects, subjects - 1)
    return claims * claim.transactions, min(claims, math.comb(subjects, 2))


def _shows(claim: Claim, subjects: int) -> bool:
    trials, units = _design(claim, subjects)
    each, tail, alone = trials / units, claim.confidence.tail, claim.confidence.sides == 1
    if error_free_bound(units * (1 if alone else float(worth(each))), tail) > claim.limit:
        return False
    if claim.expected == 0:
        return True

    def dispersion(rate: float, *, counted: int) -> float:
        """The variance of the errors over the binomial one, with each pair counted so often."""
        among_people = 4 * claim.spread**2 * rate * trials / subjects if claim.non_mated else 0
        return counted * (1 + (each - 1) * claim.correlation) + among_people

    # The rate that the test will not exceed, as often as the power asks...
    true_size = trials / dispersion(claim.expected, counted=1)
    seen = _quantile(claim.expected, true_size, claim.power)
    # ...and the bound it will be given, with each person's errors taken as negative binomial.
    roles = 2 if claim.non_mated else 1
    inflation = dispersion(seen, counted=roles)
    mean, ratio = seen * trials * roles / subjects, inflation / roles
    kurtosis = (1 + 6 * ratio * (ratio - 1)) / (mean * ratio)
    freedom = min(subjects - 1, max(2, 2 * subjects / (kurtosis + 2)))
    effective = trials / inflation * float(small_sample_factor(freedom, tail))
    excess = ratio * float(gammaincinv(mean / ratio, subjects / (subjects + 1))) - mean
    if claim.non_mated:
        worst = further_matches(excess, tail) / trials if alone else 0
        return upper_bound(seen, effective, tail, worst) <= claim.limit
    worst = min(excess, each - mean) / trials
    high = upper_bound(seen, max(effective, subjects), tail, worst)
    if alone:
        spread = subjects * ratio * mean * (1 - seen)
        shifted = (seen * subjects + 1) / (subjects + 1)
        squares = spread + each**2 * (subjects * (shifted - seen) ** 2 + (1 - shifted) ** 2)
        size = beta_size(shifted, squares / (trials + each) ** 2, subjects + 1)
        high = max(high, beta_bound(shifted, size, tail))
    return high <= claim.limit


def _quantile(rate: float, trials: float, chance: float) -> float:
    """Of the share of errors in a number of independent trials that need not be whole."""

    def reached(errors: int) -> bool:
        return errors >= trials or bool(betainc(errors + 1, trials - errors, rate) <= 1 - chance)

    return min(1.0, max(1, bisect_left(range(math.ceil(trials)), True, key=reached)) / trials)
