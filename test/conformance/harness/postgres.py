"""A real Postgres server with a temporary database cluster."""

import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.process import LOOPBACK, UNPRIVILEGED_USER, Process, reserve_port
from harness.tools import get_tool_path

_ROLE = "frazil"


class Postgres:
    """A server whose port and data persist across restarts."""

    def __init__(self, directory: Path, user: str | None) -> None:
        self.port = reserve_port()
        self._directory, self._user = directory, user
        self.start()

    def start(self) -> None:
        settings = [
            f"--listen_addresses={LOOPBACK}",
            f"--port={self.port}",
            "--unix_socket_directories=",
            "--max_connections=300",
            "--fsync=off",
            "--wal_level=logical",
        ]
        command = [_get_program_path("postgres"), "-D", str(self._directory / "data"), *settings]
        self.process = Process(command, self._directory / "postgres.log", user=self._user)
        self.process.wait_until_logged("ready to accept connections")

    def crash(self) -> None:
        # SIGQUIT is Postgres's immediate shutdown. Unlike SIGKILL, it ends the backends too.
        self.process.stop(signal.SIGQUIT)

    def create_database(self) -> str:
        """Create an empty database and return its URL."""
        name = f"frazil_{uuid.uuid4().hex}"
        connection = [f"--host={LOOPBACK}", f"--port={self.port}", f"--username={_ROLE}"]
        subprocess.run([_get_program_path("createdb"), *connection, name], check=True)
        return f"postgres://{_ROLE}@{LOOPBACK}:{self.port}/{name}?sslmode=disable"


@contextmanager
def run_postgres() -> Iterator[Postgres]:
    # Postgres refuses to run as root.
    user = UNPRIVILEGED_USER
    with tempfile.TemporaryDirectory(prefix="frazil-postgres-") as name:
        directory = Path(name)
        if user:
            shutil.chown(directory, user)
        data = f"--pgdata={directory / 'data'}"
        options = [f"--username={_ROLE}", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        subprocess.run(
            [_get_program_path("initdb"), data, *options, "--no-sync"],
            cwd=directory,
            stdout=subprocess.DEVNULL,
            user=user,
            check=True,
        )
        server = Postgres(directory, user)
        try:
            yield server
        finally:
            server.crash()


def _get_program_path(name: str) -> str:
    # The link is resolved here because the unprivileged user may not enter the tools directory.
    return str(get_tool_path("postgres").resolve() / name)
