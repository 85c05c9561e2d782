"""Ten million scores from a key and a score file, and from a matrix, beside a pandas script."""

import json
import resource
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.harness import BIOTRIAL, WORK, compare, heading, measure, peer

TRIALS = 10_000_000
MODELS, SEGMENTS = 2_000, 50_000
SIDE = 3_163  # of the matrix
REPEATS = 3
FOLDER = WORK / "score-files"
SCORES, KEY, MATRIX = FOLDER / "scores", FOLDER / "trials", FOLDER / "matrix.csv"
PEER_SCRIPT = Path(__file__).with_name("peer_score_files.py")


def write_files() -> None:
    """Kaldi's layout. One trial in a hundred is mated, and the two files differ in order."""
    import pyarrow as pa
    from pyarrow import csv

    random = np.random.default_rng(1)
    models, segments = np.divmod(random.choice(MODELS * SEGMENTS, TRIALS, replace=False), SEGMENTS)
    mated = random.random(TRIALS) < 0.01
    trials = pa.table(
        {
            "model": pa.array([f"spk{n:05}" for n in range(MODELS)]).take(models),
            "segment": pa.array([f"utt{n:07}" for n in range(SEGMENTS)]).take(segments),
            "label": pa.array(["nontarget", "target"]).take(mated.astype(np.int8)),
            "score": random.normal(4 * mated, 1).round(6),
        }
    )
    spaced = csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
    csv.write_csv(trials.drop_columns("score"), KEY, spaced)
    csv.write_csv(trials.drop_columns("label").take(random.permutation(TRIALS)), SCORES, spaced)
    np.savetxt(MATRIX, random.normal(4 * np.eye(SIDE), 1), "%.6f", ",")


def processor_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measured(command):
    """The answer, from a first run that also warms the disk cache; then the time and memory."""
    answer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    before = processor_seconds()
    run = measure(command, repeats=REPEATS)
    return answer, run, (processor_seconds() - before) / REPEATS


def side_by_side(work, arguments, baseline, files):
    python = peer("pandas-sklearn", "pandas", "pyarrow", "scikit-learn") / "python"
    expected, theirs, their_cpu = measured([python, PEER_SCRIPT, *files])
    figures, ours, our_cpu = measured([*BIOTRIAL, "analyze", *arguments, "--json"])
    found = [figures["scores"][name]["value"] for name in ("eer", "fmr1000")]
    assert np.allclose(found, expected, atol=1e-4), (found, expected)
    work = f"{work} (processor time {our_cpu:.1f} s against {their_cpu:.1f} s)"
    compare(work, ours, baseline, theirs, "2× as fast, less memory")


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    try:
        # Elsewhere, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_files).result()
        heading("Ten million scores, from text to figures")
        baseline = "pandas `read_csv`{} + scikit-learn `det_curve`"
        keyed = [SCORES, "--key", KEY]
        side_by_side(
            "A score file and its key", keyed, baseline.format(" + `merge`"), [SCORES, KEY]
        )
        side_by_side("A matrix", [MATRIX, "--format", "matrix"], baseline.format(""), [MATRIX])
    finally:
        shutil.rmtree(FOLDER)
