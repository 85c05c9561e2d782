"""What an analyst does today: a log into PostgreSQL with pandas, and out again."""

import sys

import pandas as pd
from sqlalchemy import create_engine

if __name__ == "__main__":
    work, address, *log = sys.argv[1:]
    engine = create_engine(address.replace("postgresql:", "postgresql+psycopg:"))
    if work == "store":
        frame = pd.read_csv(log[0], engine="pyarrow")
        frame.to_sql("log", engine, if_exists="replace", index=False, chunksize=50_000)
    else:
        print(len(pd.read_sql("SELECT * FROM log", engine)))
