"""A PostgreSQL server of one's own, on this machine, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

# The owner needs no password, and every other role does.
_LOGINS = """host all owner 127.0.0.1/32 trust
host replication owner 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
"""


def programs() -> Path | None:
    """Debian keeps the server's programs off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = shutil.which("initdb") or (debian[-1] if debian else None)
    return Path(found).resolve().parent if found else None


@dataclass(frozen=True)
class Server:
    home: Path
    port: int

    def run(self, program: str, *arguments: object) -> None:
        command = [str(each) for each in ((programs() or Path()) / program, *arguments)]
        # PostgreSQL refuses to run as root.
        user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None
        if user:
            shutil.chown(self.home, user)
        subprocess.run(command, check=True, user=user, cwd=self.home, stdout=subprocess.DEVNULL)

    def start(self) -> None:
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        self.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self, mode: str = "immediate") -> None:
        self.run("pg_ctl", "stop", "-w", "-D", "data", "-m", mode)

    def address(self, database: str = "postgres", login: str = "owner") -> str:
        return f"postgresql://{login}@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        self._execute(f"CREATE DATABASE {(name := f'hub_{uuid.uuid4().hex[:8]}')}")
        return self.address(name)

    @contextmanager
    def database(self) -> Iterator[str]:
        address = self.new_database()
        try:
            yield address
        finally:
            self._execute(f"DROP DATABASE {address.rpartition('/')[2]} WITH (FORCE)")

    def _execute(self, statement: str) -> None:
        with psycopg.connect(self.address(), autocommit=True) as link:
            link.execute(statement)


@contextmanager
def server(
    *settings: str, replica_of: Server | None = None, passwords: bool = True
) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as home:
        with socket.create_server(("127.0.0.1", 0)) as free:
            own = Server(Path(home), free.getsockname()[1])
        if replica_of:
            own.run("pg_basebackup", "-d", replica_of.address(), "-D", "data", "-RN", "-c", "fast")
        else:
            own.run("initdb", "-D", "data", "-U", "owner", "-A", "trust", "-E", "UTF8", "-N")
        if passwords:
            (own.home / "data/pg_hba.conf").write_text(_LOGINS)
        with (own.home / "data/postgresql.conf").open("a") as file:
            file.write("\n".join([*settings, ""]))
        own.start()
        try:
            yield own
        finally:
            own.stop()
