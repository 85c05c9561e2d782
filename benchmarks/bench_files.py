"""From a million-row score file to figures, beside PyEER and bob; and each table format's speed."""

import gzip
import shutil
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

from benchmarks.harness import BIOTRIAL, WORK, compare, heading, measure, peer, row

ROWS = 1_000_000
PEOPLE = 1_000
BOB = ("bob.bio.base", "scikit-learn<1.6", "pandas<3", "setuptools<81")  # what it still runs with
FOLDER = WORK / "files"
LISTS = FOLDER / "genuine.txt", FOLDER / "impostor.txt"
BOB_CSV = FOLDER / "scores-dev.csv"


def comparisons(rows: int) -> pd.DataFrame:
    """One comparison in ten is mated."""
    random = np.random.default_rng(5)
    claimed = random.integers(PEOPLE, size=rows)
    mated = random.random(rows) < 0.1
    real = (claimed + np.where(mated, 0, random.integers(1, PEOPLE, size=rows))) % PEOPLE
    names = np.array([f"s{number:04}" for number in range(PEOPLE)])
    score = random.normal(np.where(mated, 0.7, 0.3), 0.1).round(6)
    return pd.DataFrame({"claimed": names[claimed], "subject": names[real], "score": score})


def write_files() -> None:
    scores = comparisons(ROWS)
    mated = scores["claimed"] == scores["subject"]
    for path, rows in zip(LISTS, (mated, ~mated), strict=True):
        scores["score"][rows].to_csv(path, index=False, header=False)
    bob = scores.set_axis(["bio_ref_subject_id", "probe_subject_id", "score"], axis=1)
    bob = bob.assign(probe_template_id=scores.index, bio_ref_template_id=scores["claimed"])
    bob.to_csv(BOB_CSV, index=False)

    log = scores.assign(time=pd.date_range("2026-05-14", periods=ROWS, freq="s", tz="UTC"))
    local = log.assign(time=log["time"].dt.tz_localize(None))
    log.to_csv(FOLDER / "clean.csv", index=False)
    local.to_csv(
        FOLDER / "local.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S"
    )
    (FOLDER / "clean.csv.gz").write_bytes(gzip.compress((FOLDER / "clean.csv").read_bytes(), 1))
    log.to_json(FOLDER / "log.jsonl", orient="records", lines=True, date_format="iso")
    log.to_parquet(FOLDER / "log.parquet")
    local[: ROWS // 10].to_excel(FOLDER / "log.xlsx", index=False, engine="xlsxwriter")


def score_files() -> None:
    heading("A million scores, from text to figures")
    pyeer = peer("pyeer", "pyeer", "setuptools<81") / "geteerinf"
    theirs = [pyeer, "-p", FOLDER, "-g", LISTS[0].name, "-i", LISTS[1].name, "-e", "x"]
    compare(
        "Two score lists",
        measure([*BIOTRIAL, "analyze", *LISTS]),
        "PyEER `geteerinf -np`",
        measure([*theirs, "-sp", FOLDER, "-np"]),
        "at least 2× as fast",
    )
    compare(
        "bob's CSV",
        measure([*BIOTRIAL, "analyze", BOB_CSV]),
        "`bob bio metrics`",
        measure([peer("bob", *BOB) / "bob", "bio", "metrics", BOB_CSV], repeats=1),
        "at least 4× as fast",
    )


def table_formats() -> None:
    heading("`analyze` straight from a file", "File", "Rows", "biotrial")
    for what, name, rows in (
        ("CSV", "clean.csv", ROWS),
        ("CSV, gzipped", "clean.csv.gz", ROWS),
        ("CSV with decimal commas and local dates", "local.csv", ROWS),
        ("JSON Lines", "log.jsonl", ROWS),
        ("Parquet", "log.parquet", ROWS),
        ("Excel", "log.xlsx", ROWS // 10),
    ):
        command = [*BIOTRIAL, "analyze", FOLDER / name, "--timezone", "Europe/Berlin"]
        row(what, f"{rows:,}", measure(command, repeats=1))


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    try:
        # Elsewhere, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_files).result()
        score_files()
        table_formats()
    finally:
        shutil.rmtree(FOLDER)
