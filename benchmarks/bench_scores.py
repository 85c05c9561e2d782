"""Score figures beside scikit-learn's DET curve, and intervals beside cimat's."""

import json
import statistics
import sys
import time
import timeit
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import crews
from benchmarks.harness import WORK, Run, compare, heading, measure, peer
from biotrial.analysis.measures.curves import Ranking
from biotrial.analysis.measures.det_bands import Comparisons
from biotrial.analysis.measures.scores import score_figures
from biotrial.analysis.uncertainty.intervals import Confidence, rate
from biotrial.schema.records import blank

PEER_SCRIPT = Path(__file__).with_name("peer_scores.py")
PEER_REPLICATES = 100  # cimat's bootstrap is a plain loop, so a tenth of it is timed


def run_job(command, job, **arrays):
    """The answer to a job run as a process of its own, and that process's peak memory."""
    with TemporaryDirectory(dir=WORK) as folder:
        source, target = Path(folder, "given.npz"), Path(folder, "answer.json")
        np.savez(source, **arrays)
        run = measure([*command, job, source, target], repeats=1)
        return json.loads(target.read_text()), run.mebibytes


def cimat(job, **arrays):
    return run_job([peer("cimat", "cimat==0.1.2") / "python", PEER_SCRIPT], job, **arrays)[0]


def det(job, mated, non_mated):
    start = time.perf_counter()
    if job == "det":
        ranking = Ranking.of(mated, non_mated)
        ranking.curve()
        eer = min(sum(ranking.rates(threshold)) for threshold in ranking.crossing()) / 2
        fmr1000, _ = ranking.rates(ranking.allowing(len(non_mated) // 1000))
    else:
        sides = [
            Comparisons.of(side, blank(np.dtype(np.int32), len(side)))
            for side in (mated, non_mated)
        ]
        found = score_figures(*sides, Confidence())
        Ranking.of(mated, non_mated).curve()
        eer, fmr1000 = found.eer.value, found.fmr1000.value
    return time.perf_counter() - start, eer, fmr1000


def curves():
    random = np.random.default_rng(1)
    scores = {"mated": random.normal(4, 1, 10**5), "non_mated": random.normal(0, 1, 10**7)}

    def timed(command, job):
        answers, peaks = zip(*(run_job(command, job, **scores) for _ in range(3)), strict=True)
        return Run(statistics.median(answer[0] for answer in answers), max(peaks)), answers[0][1:]

    theirs, expected = timed([peer("sklearn", "scikit-learn") / "python", PEER_SCRIPT], "det")
    for job, work, target in (
        ("det", "EER, FMR1000 and exact DET, 10⁵ + 10⁷ scores", "3×, half the memory"),
        ("all", "The same with every score figure, intervals and distributions", ""),
    ):
        ours, found = timed([sys.executable, "-m", __spec__.name], job)
        assert np.allclose(found, expected, atol=1e-5), (found, expected)
        compare(work, ours, "scikit-learn `det_curve`", theirs, target)


def intervals():
    """The threshold gives an FMR of 0.1%."""
    (mated, own), (non_mated, first, second) = crews.scores(np.random.default_rng(2), 5, 245, 5, 5)
    threshold = 3.09
    analytic, bootstrap = cimat(
        "intervals",
        scores=np.concatenate([mated, non_mated]),
        people=np.concatenate([own, first]),
        others=np.concatenate([own, second]),
        threshold=threshold,
        replicates=PEER_REPLICATES,
    )

    def ours(confidence):
        def both():
            rate(mated < threshold, own, None, confidence)
            rate(non_mated >= threshold, first, second, confidence)

        return Run(statistics.median(timeit.repeat(both, number=1, repeat=5)))

    work = "FNMR and FMR intervals, 245 subjects × 5, fully crossed"
    compare(work, ours(Confidence()), "cimat, analytic", Run(analytic), "20×")
    compare(
        "The same by 1,000 bootstrap replicates",
        ours(replace(Confidence(), method="bootstrap")),
        f"cimat, scaled up from {PEER_REPLICATES} replicates",
        Run(bootstrap * 1000 / PEER_REPLICATES),
        "100×",
    )


def main():
    heading("Scores and intervals (the computation alone; memory is the whole process's)")
    curves()
    intervals()


if __name__ == "__main__":
    Path(sys.argv[3]).write_text(json.dumps(det(sys.argv[1], **np.load(sys.argv[2]))))
