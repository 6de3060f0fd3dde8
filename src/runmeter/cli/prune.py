"""runmeter prune"""

import click

from runmeter.cli.options import DATABASE, with_settings
from runmeter.settings import Settings


@click.command()
@with_settings(*DATABASE)
async def prune(settings: Settings) -> None:
    """Delete what is past the retention. Spend stays."""
    from runmeter.history import AsyncHistory

    async with AsyncHistory(settings.database_dsn) as history:
        turns = await history.prune_expired()
    click.echo(f"Deleted {turns:,} expired {'turn' if turns == 1 else 'turns'}.")
