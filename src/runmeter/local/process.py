"""Child processes that cannot outlive us, however we end."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from runmeter.errors import Unavailable

START_TIMEOUT_S = 180
STOP_TIMEOUT_S = 30

# Reads a process id, then blocks on a pipe that the kernel closes when we die.
_GUARD = 'read pid || exit; read never; kill -s "$0" -- "$pid"; kill -s CONT -- "$pid"'


class Process:
    """Writes to `log_path` if given, else where we do. `options` are those of `Popen`.

    A `detached` process is out of reach of the terminal's Ctrl-C, and its descendants end with it.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        log_path: Path | None = None,
        detached: bool = True,
        stop_signal: signal.Signals = signal.SIGTERM,
        kill_signal: signal.Signals = signal.SIGKILL,
        **options: Any,
    ) -> None:
        self.name = name
        self._log_path = log_path
        self._stop_signal = stop_signal
        self._kill_signal = kill_signal
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, kill_signal.name.removeprefix("SIG")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        assert self._guard.stdin
        try:
            self.popen = self._spawn(command, start_new_session=detached, **options)
        except OSError as error:
            self._dismiss_guard()
            raise Unavailable(f"Cannot run {command[0]}: {error.strerror}.") from error
        # A negative id stands for the whole process group.
        self._target = -self.popen.pid if detached else self.popen.pid
        self._guard.stdin.write(b"%d\n" % self._target)

    @property
    def pid(self) -> int:
        return self.popen.pid

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def wait(self) -> None:
        """Let a program run to its end, which must be a success."""
        try:
            if self.popen.wait() != 0:
                raise self.failure(f"failed with status {self.popen.returncode}")
        finally:
            self.kill()

    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Wait for a server to come up, and leave nothing running if it does not."""
        deadline = time.monotonic() + START_TIMEOUT_S
        try:
            while not ready():
                self.check()
                if time.monotonic() > deadline:
                    raise self.failure(f"did not start within {START_TIMEOUT_S} s")
                time.sleep(0.05)
        except BaseException:
            self.kill()
            raise

    def check(self) -> None:
        """Raise if it has ended."""
        if not self.running:
            raise self.failure(f"ended unexpectedly with status {self.popen.returncode}")

    def stop(self) -> None:
        """Ask it to end, and insist if it does not."""
        try:
            self.send(self._stop_signal)
            self.send(signal.SIGCONT)
            with suppress(subprocess.TimeoutExpired):
                self.popen.wait(STOP_TIMEOUT_S)
        finally:
            self.kill()

    def kill(self) -> None:
        self.send(self._kill_signal)
        self.send(signal.SIGCONT)
        self.popen.wait()
        self._dismiss_guard()

    def send(self, number: int) -> None:
        # A group can outlive its leader, so it is signalled until the guard is dismissed.
        if self.running or (self._target < 0 and self._guard.returncode is None):
            # macOS answers with EPERM for a group whose last member has just ended.
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self._target, number)

    def log(self) -> str:
        """What this process has written so far."""
        if not self._log_path:
            return ""
        with self._log_path.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def failure(self, what: str) -> Unavailable:
        # A Java stack trace would push the cause out of sight.
        lines = [line for line in self.log().splitlines() if not line.startswith("\tat ")]
        return Unavailable("\n  ".join([f"{self.name} {what}.", *lines[-20:]]))

    def _spawn(self, command: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
        if not self._log_path:
            return subprocess.Popen(command, **options)
        with self._log_path.open("ab") as log:
            self._log_start = log.tell()
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )

    def _dismiss_guard(self) -> None:
        if self._guard.returncode is None:
            self._guard.kill()
            self._guard.communicate()
