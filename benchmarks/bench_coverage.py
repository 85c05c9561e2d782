"""How often nominal 95% intervals hold the true value, in simulated tests. Seeded."""

import numpy as np
from scipy.special import ndtr, ndtri

from benchmarks import crews
from benchmarks.bench_scores import cimat
from benchmarks.harness import heading, row
from biotrial.analysis.measures.det_bands import Comparisons
from biotrial.analysis.measures.scores import score_figures
from biotrial.analysis.uncertainty.differences import mean_difference, rate_difference
from biotrial.analysis.uncertainty.intervals import (
    Confidence,
    Trials,
    lower_bound,
    rate,
    upper_bound,
)
from biotrial.analysis.uncertainty.time_bounds import mean_interval, percentile_bound

ONE_SIDED = Confidence(sides=1)
BOOTSTRAPPED = 300  # of the tests in each row
# Figure, true rate, people, correlation or sd of effects, trials each, simulated tests.
CASES = [
    ("FRR", 0.03, 25, 0.2, 10, 4000),
    ("FRR", 0.03, 245, 0.2, 10, 4000),
    ("FRR", 0.005, 245, 0.2, 10, 4000),
    ("FRR", 0.03, 245, 0, 10, 4000),
    ("FAR", 0.005, 25, 0.3, 10, 4000),
    ("FAR", 0.001, 100, 0.3, 10, 2000),
    ("FAR", 0.0001, 245, 0.3, 10, 1000),
    ("FAR", 0.001, 100, 0, 10, 1000),
    ("FRR", 0.03, 25, 0.2, "unequal", 4000),
    ("FRR", 0.03, 100, 0.2, "unequal", 4000),
    ("FRR", 0.03, 245, 0.2, "unequal", 4000),
    ("FRR", 0.005, 245, 0.2, "unequal", 4000),
    ("FAR", 0.005, 25, 0.3, "unequal", 4000),
    ("FAR", 0.001, 100, 0.3, "unequal", 2000),
]
# Harsher than the method is meant for. In the first two, the true rate is just above the
# interval and the one-sided bound that no errors would earn, which is the worst place for it to be.
HARSH_CASES = [
    ("FRR", 0.091, 25, 1, 10, 4000),
    ("FRR", 0.114, 25, 1, 10, 4000),
    ("FRR", 0.03, 100, 0.5, "unequal", 4000),
    ("FAR", 0.005, 50, 0.6, 10, 2000),
]


def plain_variance(cells):
    """The usual estimate, unadjusted. A pair's own variance is counted once."""
    trials = cells.tried.sum()
    residuals = cells.failed - cells.failed.sum() / trials * cells.tried
    if cells.others is None:
        return (residuals**2).sum() / trials**2
    pairs = np.zeros((cells.people.max() + 1,) * 2)
    pairs[cells.people, cells.others] = residuals
    pairs = pairs + pairs.T
    own = (pairs**2).sum() / 2
    return (own + max(0, (pairs.sum(axis=1) ** 2).sum() - 2 * own)) / trials**2


def exact(share, size):
    return lower_bound(share, size, 0.025), upper_bound(share, size, 0.025)


def ends(figure):
    return figure.low, figure.high


def covers(intervals, truth):
    low, high = np.transpose(intervals)
    return f"{np.mean((low <= truth) & (truth <= high)):.1%}"


def study(figure, truth, people, effect, each, tests):
    random = np.random.default_rng(1)
    simulate = crews.mated if figure == "FRR" else crews.non_mated
    binomial, unadjusted, ours, upper, bootstrap, summaries = [], [], [], [], [], []
    for test in range(tests):
        cells = simulate(random, truth, people, effect, each)
        trials, variance = cells.trials(), plain_variance(cells)
        found = rate(*trials, Confidence())
        share, units = found.value, people if figure == "FRR" else people * (people - 1) / 2
        size = min(found.trials, share * (1 - share) / variance) if variance else units
        ours.append(ends(found))
        upper.append((0, rate(*trials, ONE_SIDED).high))
        binomial.append(exact(share, found.trials))
        unadjusted.append(exact(share, size))
        summaries.append((found.errors, found.trials, variance))
        if test < BOOTSTRAPPED:
            bootstrap.append(ends(rate(*trials, Confidence(method="bootstrap", seed=test))))
        if test == 0:
            errors, first, second = trials
    others = first if second is None else second
    theirs = cimat("coverage", errors=errors, people=first, others=others, tests=summaries)
    model = f"{'ρ' if figure == 'FRR' else 'sd'} {effect}" if effect else "independent"
    width = np.median(np.ptp(ours, axis=1)) / np.median(np.ptp(unadjusted, axis=1))
    row(
        f"{figure} {100 * truth:g}%, {people} people, {model}" + ", unequal" * (each == "unequal"),
        *(covers(method, truth) for method in (binomial, theirs, unadjusted, bootstrap)),
        f"**{covers(ours, truth)}**",
        f"{width:.2f}",
        covers(upper, truth),
    )


def both(figures, truth):
    """How often the interval holds the truth, and how often the one-sided upper bound does."""
    intervals, bounds = zip(*figures, strict=True)
    upper = [(-np.inf, each.high) for each in bounds]
    return f"{covers([ends(each) for each in intervals], truth)}; {covers(upper, truth)}"


def score_study(gap, people, tests):
    random = np.random.default_rng(2)
    eers, points = [], []
    for _ in range(tests):
        sides = [Comparisons.of(*side) for side in crews.scores(random, gap, people, 10, 2)]
        found = [score_figures(*sides, each) for each in (Confidence(), ONE_SIDED)]
        eers.append([each.eer for each in found])
        points.append([each.fmr100 for each in found])
    eer, fmr100 = ndtr(-gap / 2), ndtr(ndtri(0.99) - gap)
    row(f"EER {eer:.1%}, {people} people", both(eers, eer), both(points, fmr100))


def time_study(people, tests):
    """Log-normal times with a mean of 1, an effect for the person, and unequal trials."""
    random, spread = np.random.default_rng(4), np.hypot(0.3, 0.4)
    bounds = []
    for _ in range(tests):
        own = np.repeat(np.arange(people), crews.trial_counts(random, people, "unequal"))
        took = random.lognormal(random.normal(-(spread**2) / 2, 0.3, people)[own], 0.4)
        shares = (percentile_bound(took, own, share, ONE_SIDED) for share in (0.5, 0.95))
        bounds.append([mean_interval(took, own, 0.05)[1], *(each or np.inf for each in shares)])
    truths = 1, *np.exp(spread * ndtri([0.5, 0.95]) - spread**2 / 2)
    row(f"{people} people", *(f"{held:.1%}" for held in np.mean(np.array(bounds) >= truths, 0)))


def difference_study(people, shared, tests):
    """Two devices on which a person's effect is the same, with unequal mated trials."""
    random = np.random.default_rng(3)
    pairs = crews.ordered_pairs(people)
    frr, far, time = [], [], []
    for _ in range(tests):
        effect, sides = random.normal(0, 0.6, 2 * people), []
        for start, mated, non_mated, seconds in (
            (0, 0.08, 0.02, 6),
            (people - shared, 0.03, 0.01, 5),
        ):
            own = start + np.repeat(
                np.arange(people), crews.trial_counts(random, people, "unequal")
            )
            first, second = (start + role for role in pairs)
            rejected = random.normal(effect[own], 0.8) < ndtri(mated)
            accepted = random.normal((effect[first] + effect[second]) / 2, 0.82**0.5) < ndtri(
                non_mated
            )
            took = seconds * random.lognormal(effect[own] / 2 - 0.125, 0.4)
            sides.append(
                [Trials(rejected, own), Trials(accepted, first, second), Trials(took, own)]
            )
        for found, subtract, *pair in zip(
            (frr, far, time),
            (rate_difference, rate_difference, mean_difference),
            *sides,
            strict=True,
        ):
            found.append([subtract(*pair, each) for each in (Confidence(), ONE_SIDED)])
    row(
        f"{people} people each, {shared} in both",
        both(frr, 0.05),
        both(far, 0.01),
        both(time, 1),
    )


def main():
    columns = "Case", "Binomial", "cimat", "Unadjusted", "Bootstrap", "biotrial", "Width"
    for title, cases in (("Coverage of 95% intervals", CASES), ("Harsher cases", HARSH_CASES)):
        heading(title, *columns, "One-sided")
        for case in cases:
            study(*case)
    heading("Coverage for score figures", "Case", "`eer`", "`fmr100`")
    for gap, people in ((2.5, 25), (4, 25), (2.5, 100), (4, 100)):
        score_study(gap, people, 1000)
    heading("Coverage of one-sided bounds on times", "Case", "Mean", "Median", "p95")
    for people in (25, 100, 245):
        time_study(people, 2000)
    heading(
        "Coverage for differences", "Case", "FRR 8% less 3%", "FAR 2% less 1%", "Mean 6 s less 5 s"
    )
    for people, shared in ((25, 25), (25, 0), (60, 60), (60, 30), (60, 0)):
        difference_study(people, shared, 1000)
