"""Starts and stops server processes, and manages their ports and logs."""

import os
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from harness.waiting import wait_until

LOOPBACK = "127.0.0.1"

UNPRIVILEGED_USER = "nobody" if os.geteuid() == 0 else None
"""The user for a child that must not be root."""

# These JVMs live for minutes on a few shared cores, where the optimising compiler and a
# concurrent collector cost more CPU than they save.
JVM_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:ReservedCodeCacheSize=256m")

_STARTUP_TIMEOUT_SECONDS = 600
_SHUTDOWN_TIMEOUT_SECONDS = 30
_LOG_TAIL_LINES = 40

_reservations: list[socket.socket] = []


def run_command(
    command: Sequence[str | Path],
    directory: Path | None = None,
    environment: Mapping[str, str] | None = None,
    timeout_seconds: int = 300,
    stdin: str | None = None,
) -> str:
    """Return the stdout of `command`. If it fails, raise RuntimeError with its stderr."""
    result = subprocess.run(
        command,
        cwd=directory,
        env={**os.environ, **(environment or {})},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout_seconds,
        check=False,
    )
    if result.returncode != 0:
        raise RuntimeError(result.stderr)
    return result.stdout


def reserve_port() -> int:
    """Return a port that refuses connections until a server is started on it.

    A socket that never listens stays bound to it until the run ends, so Linux does not reassign it
    while its server starts or is down. The server must set SO_REUSEADDR, as all of them do.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((LOOPBACK, 0))
    _reservations.append(reservation)
    return int(reservation.getsockname()[1])


class Process:
    """A child whose output is appended to a log file.

    It stays in its parent's process group, so that killing the group leaves no orphan.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        log: Path,
        *,
        stdout: Path | None = None,
        working_directory: Path | None = None,
        user: str | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.log = log
        with log.open("ab") as errors, (stdout or log).open("ab") as output:
            self._log_start = errors.tell()
            self._child = subprocess.Popen(
                command,
                cwd=working_directory or log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                user=user,
                env={**os.environ, **(environment or {})},
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    def wait_until_ready(self, is_ready: Callable[[], bool]) -> None:
        """Wait for `is_ready`. On exit or timeout, kill the child and raise with its log."""

        def probe() -> bool:
            if (status := self._child.poll()) is not None:
                raise RuntimeError(f"the process exited with status {status}")
            return is_ready()

        try:
            wait_until("the process to be ready", probe, _STARTUP_TIMEOUT_SECONDS)
        except BaseException as error:
            self.kill()
            error.add_note(f"{self.log} ends with:\n{self.read_log_tail()}")
            raise

    def wait_until_logged(self, text: str) -> None:
        """Wait for this child to log `text`. Output of earlier processes is ignored."""
        self.wait_until_ready(lambda: text.encode() in self.log.read_bytes()[self._log_start :])

    def read_log_tail(self) -> str:
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:])

    def is_running(self) -> bool:
        return self._child.poll() is None

    def send_signal(self, signal_number: signal.Signals) -> None:
        self._child.send_signal(signal_number)

    def stop(self, signal_number: signal.Signals = signal.SIGTERM) -> int:
        """Signal the child and return its exit status. Kill it after the shutdown timeout."""
        self._child.send_signal(signal_number)
        try:
            return self._child.wait(_SHUTDOWN_TIMEOUT_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()
