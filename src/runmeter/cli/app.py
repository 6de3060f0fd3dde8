"""The list of commands."""

from importlib import import_module

import click

from runmeter.errors import needs_extra

# Each is the function of that name in the module of that name, imported only when it is run.
_COMMANDS = [
    "demo",
    "dev",
    "init",
    "worker",
    "prices",
    "runs",
    "report",
    "status",
    "serve",
    "prune",
    "forget",
    "replay",
]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        with needs_extra("cli"):
            command: click.Command = getattr(import_module(f"runmeter.cli.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="runmeter")
def app() -> None:
    """What every run of your LLM agents did and cost, without storing a prompt."""
