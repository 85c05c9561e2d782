"""What an analyst would write with pandas: the baselines for `import` and `analyze`."""

import sqlite3
import sys

import pandas as pd


def store(database: str, log: str) -> None:
    with sqlite3.connect(database) as connection:
        pd.read_csv(log).to_sql("attempts", connection, index=False)


def analyze(database: str) -> None:
    with sqlite3.connect(database) as connection:
        log = pd.read_sql("SELECT * FROM attempts WHERE kind = 'verify'", connection)
    for column in ("started", "ended"):
        log[column] = pd.to_datetime(log[column], format="ISO8601")
    log["mated"] = log["subject"] == log["claimed"]
    log["match"] = log["decision"] == "match"
    transactions = log.groupby(["device", "transaction"], sort=False).agg(
        mated=("mated", "first"),
        accepted=("match", "any"),
        started=("started", "min"),
        ended=("ended", "max"),
    )
    mated = transactions[transactions["mated"]]
    seconds = (mated["ended"] - mated["started"]).dt.total_seconds()
    print("FTA", (log["acquisition"] == "failed").mean())
    print("FRR", 1 - mated["accepted"].mean())
    print("FAR", transactions.loc[~transactions["mated"], "accepted"].mean())
    print("Times", seconds.mean(), seconds.median(), seconds.quantile(0.95))


if __name__ == "__main__":
    {"store": store, "analyze": analyze}[sys.argv[1]](*sys.argv[2:])
