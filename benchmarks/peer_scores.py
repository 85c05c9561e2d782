"""The other tools' side of bench_coverage and bench_scores. Runs in their own environment."""

import json
import sys
import time
from pathlib import Path

import numpy as np


def estimator(scores, people, others):
    """cimat takes scores by pair of people, with each pair under both of its names."""
    from cimat import UncertaintyEstimator

    nested = {person: {} for person in np.union1d(people, others).tolist()}
    for score, first, second in zip(scores.tolist(), people.tolist(), others.tolist(), strict=True):
        nested[first].setdefault(second, []).append(score)
        if first != second:
            nested[second].setdefault(first, []).append(score)
    return UncertaintyEstimator(scores=nested)


def coverage(case):
    """cimat's interval for each simulated test.

    It takes seconds to work out one variance, so it is handed the same quantity ready made,
    after the first test has shown that its own is equal.
    """
    mated = np.array_equal(case["people"], case["others"])
    # It wants both kinds of trial, so two people make some of the other kind.
    extra = ([0.0, 1.0], [-1, -1], [-2, -2] if mated else [-1, -1])
    given = (case["errors"] != mated, case["people"], case["others"])
    peer = estimator(*(np.append(*parts) for parts in zip(given, extra, strict=True)))
    own = peer.compute_variance(threshold=0.5)[0 if mated else 1]
    assert np.isclose(own, case["tests"][0, 2], rtol=1e-9, atol=0), (own, case["tests"][0, 2])
    intervals = []
    for errors, trials, variance in case["tests"]:
        copies = 1 if mated else 2
        peer.fn = peer.fp = copies * errors
        peer.tp = peer.tn = copies * (trials - errors)
        intervals.append(peer.get_binerror_ci(var_fnr=variance, var_fpr=variance)[0])
    return intervals


def intervals(data):
    peer = estimator(data["scores"], data["people"], data["others"])
    start = time.perf_counter()
    peer.get_binerror_ci(threshold=float(data["threshold"]))
    analytic = time.perf_counter() - start
    start = time.perf_counter()
    peer.run_bootstrap(B=int(data["replicates"]))
    peer.compute_variance(threshold=float(data["threshold"]), estimator="boot")
    return analytic, time.perf_counter() - start


def det(data):
    from sklearn.metrics import det_curve

    mated, non_mated = data["mated"], data["non_mated"]
    start = time.perf_counter()
    labels = np.arange(len(mated) + len(non_mated)) < len(mated)
    fmr, fnmr, _ = det_curve(labels, np.concatenate([mated, non_mated]))
    nearest = np.abs(fmr - fnmr).argmin()
    figures = (fmr[nearest] + fnmr[nearest]) / 2, fnmr[fmr <= 0.001].min()
    return time.perf_counter() - start, *figures


if __name__ == "__main__":
    job, source, target = sys.argv[1:]
    answer = {"coverage": coverage, "intervals": intervals, "det": det}[job](dict(np.load(source)))
    Path(target).write_text(json.dumps(answer))
