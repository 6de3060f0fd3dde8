"""What the commands share: settings as flags, and running coroutines."""

import asyncio
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from runmeter.settings import Settings

Command = Callable[..., Any]

DATABASE = ("database_url",)
KAFKA = ("url", "topic", "group")


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Add a flag for each named setting, and pass `settings` first. The command may be async."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**options: Any) -> Any:
            settings = Settings.load(**{name: options.pop(name) for name in names})
            result = command(settings, **options)
            return asyncio.run(result) if inspect.iscoroutine(result) else result

        flagged: Command = run
        for name in reversed(names):
            about = Settings.model_fields[name].description or ""
            flag = "--" + name.replace("_", "-")
            flagged = click.option(flag, help=f"{about} [env: RUNMETER_{name.upper()}]")(flagged)
        return flagged

    return decorate
