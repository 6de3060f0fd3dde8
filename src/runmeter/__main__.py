"""The `runmeter` command."""

import atexit
import gc
import io
import sys

from runmeter.errors import RunmeterError, needs_extra


def main() -> None:
    # Imports leave little garbage, and looking for it, then and at exit, slows a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Names are in any script, and a redirected output would else get the system's code page.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with needs_extra("cli"):
            from runmeter.cli.app import app
        app(prog_name="runmeter")
    except RunmeterError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
