"""A real MySQL server with a temporary data directory and a row-based binary log."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.process import LOOPBACK, Process, reserve_port, run_command
from harness.tools import get_tool_path


@contextmanager
def run_mysql() -> Iterator[int]:
    """Run an empty server, whose user root has no password, and yield its port."""
    with tempfile.TemporaryDirectory(prefix="frazil-mysql-") as name:
        directory, port = Path(name), reserve_port()
        program = get_tool_path("mysql") / "bin" / "mysqld"
        # MySQL ignores --user unless it is started as root, and then requires it.
        command = [str(program), "--no-defaults", "--user=root", f"--datadir={directory / 'data'}"]
        run_command([*command, "--initialize-insecure"])
        settings = [
            f"--bind-address={LOOPBACK}",
            f"--port={port}",
            f"--socket={directory / 'mysql.sock'}",
            "--mysqlx=OFF",
            "--default-time-zone=+00:00",
            "--sync-binlog=0",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        server = Process([*command, *settings], directory / "mysql.log")
        try:
            server.wait_until_logged("ready for connections")
            yield port
        finally:
            server.kill()
