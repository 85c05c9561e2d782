"""The baseline: a plain FastAPI and SQLModel endpoint that commits each request.

It gets the same Uvicorn, and the same durability: WAL, which SQLite syncs in full by default.
"""

import socket
import sys
from datetime import datetime

import uvicorn
from fastapi import FastAPI
from sqlmodel import Field, Session, SQLModel, create_engine


class Posted(SQLModel):
    transaction: str
    attempt: int
    device: str
    subject: str
    claimed: str
    started: datetime
    ended: datetime
    score: float
    decision: str
    quality: float
    finger: str


class Attempt(Posted, table=True):
    id: int | None = Field(default=None, primary_key=True)


def main(path: str, port: int) -> None:
    engine = create_engine(f"sqlite:///{path}", connect_args={"timeout": 60})
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    SQLModel.metadata.create_all(engine)
    app = FastAPI()

    @app.post("/api/attempts")
    def post(rows: list[Posted]) -> dict[str, int]:
        with Session(engine) as session:
            session.add_all(map(Attempt.model_validate, rows))
            session.commit()
        return {"added": len(rows)}

    listener = socket.create_server(("127.0.0.1", port))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[-1]))
