"""Running in the foreground: progress lines, signals, and the user's own command."""

import logging
import os
import signal
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from runmeter.local.process import Process
from runmeter.local.stack import Stack

_POLL_S = 0.1


class Stopped(SystemExit):
    """A signal asked us to end. Unwinding stops the services in order."""


def take_over_process() -> None:
    """Show progress on standard error, and turn the signals that end a program into `Stopped`."""

    def stop(number: int, _: object) -> None:
        raise Stopped(128 + number)

    log = logging.getLogger("runmeter.local")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, stop)


def watch(stack: Stack, command: Process | None = None) -> None:
    """Return when the command ends or we are told to stop. Raise if a service dies."""
    with suppress(Stopped):
        while command is None or command.running:
            stack.check()
            time.sleep(_POLL_S)


def run_command(stack: Stack, arguments: Sequence[str]) -> int:
    """Run a command on the stack, and return its status as a shell would."""
    shares_terminal = _owns_terminal()
    command = Process(arguments[0], arguments, detached=not shares_terminal, env=stack.environment)

    def interrupt(*_: object) -> None:
        # The command decides what Ctrl-C means: a REPL goes on. A terminal has told it already.
        if not shares_terminal:
            command.send(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        watch(stack, command)
    finally:
        signal.signal(signal.SIGINT, previous)
        command.stop()
    status = command.popen.returncode
    return status if status >= 0 else 128 - status


def _owns_terminal() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
