"""Running in the foreground: progress lines, signals, and the user's own command."""

import logging
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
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
    # A new Kafka draws errors from aiokafka that it retries by itself.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, stop)


def watch(stack: Stack, goes_on: Callable[[], bool] = lambda: True) -> None:
    """Wait for as long as `goes_on`, or until we are told to stop. Raise if a service dies."""
    with suppress(Stopped):
        while goes_on():
            stack.check()
            time.sleep(_POLL_S)


def run_command(stack: Stack, arguments: Sequence[str]) -> int:
    """Run a command on the stack, and return its status as a shell would."""
    shares_terminal = _owns_terminal()
    interrupts: list[int] = []

    def goes_on() -> bool:
        # The command decides what Ctrl-C means: a REPL stays. A terminal has told it already.
        while interrupts and not shares_terminal:
            command.send(interrupts.pop())
        return command.running

    with ExitStack() as cleanup:
        previous = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
        cleanup.callback(signal.signal, signal.SIGINT, previous)
        command = Process(
            arguments[0], arguments, detached=not shares_terminal, env=stack.environment
        )
        cleanup.callback(command.stop)
        watch(stack, goes_on)
    status = command.popen.returncode
    return status if status >= 0 else 128 - status


def _owns_terminal() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
