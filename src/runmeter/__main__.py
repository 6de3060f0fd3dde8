"""The `runmeter` command."""

import sys

from runmeter.errors import RunmeterError, needs_extra


def main() -> None:
    try:
        with needs_extra("cli"):
            from runmeter.cli.app import app
        app(prog_name="runmeter")
    except RunmeterError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
