"""runmeter forget"""

import click

from runmeter.cli.options import DATABASE, with_settings
from runmeter.settings import Settings


@click.command()
@click.option("--user", "users", multiple=True, help="As the application passed it.")
@click.option("--session", "sessions", multiple=True, help="As the application passed it.")
@with_settings(*DATABASE)
async def forget(settings: Settings, users: tuple[str, ...], sessions: tuple[str, ...]) -> None:
    """Erase the turns of a user or a session for good. Spend stays.

    Repeat --user or --session to erase several.
    """
    from runmeter.history import AsyncHistory

    if bool(users) == bool(sessions):
        raise click.UsageError("Give either --user or --session, and not both.")
    async with AsyncHistory(settings.database_dsn) as history:
        turns = sum([await history.forget(user=user) for user in users])
        turns += sum([await history.forget(session=session) for session in sessions])
    click.echo(f"Erased {turns:,} {'turn' if turns == 1 else 'turns'}.")
