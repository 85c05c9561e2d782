"""The script that bench_score_files measures biotrial against. Runs in its own environment."""

import json
import sys

import numpy as np
import pandas as pd
from sklearn.metrics import det_curve


def from_key(scores, key):
    ids = ["model", "segment"]
    trials = pd.read_csv(scores, sep=" ", names=[*ids, "score"]).merge(
        pd.read_csv(key, sep=" ", names=[*ids, "label"]), on=ids
    )
    return (trials["label"] == "target").to_numpy(), trials["score"].to_numpy()


def from_matrix(matrix):
    scores = pd.read_csv(matrix, header=None).to_numpy()
    return np.eye(len(scores), dtype=bool).ravel(), scores.ravel()


if __name__ == "__main__":
    files = sys.argv[1:]
    fmr, fnmr, _ = det_curve(*(from_key if len(files) == 2 else from_matrix)(*files))
    nearest = np.abs(fmr - fnmr).argmin()
    print(json.dumps([(fmr[nearest] + fnmr[nearest]) / 2, fnmr[fmr <= 0.001].min()]))
