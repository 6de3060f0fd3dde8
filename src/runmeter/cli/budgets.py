"""runmeter budgets"""

import asyncio
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from runmeter.cli.options import DATABASE, DefaultGroup, with_settings
from runmeter.cli.output import format_option, print_rows
from runmeter.formats import counted, terminal_text
from runmeter.settings import Settings

if TYPE_CHECKING:
    from runmeter.budgets.applying import Change
    from runmeter.budgets.watch import Job

_MAX_CHANGES_SHOWN = 50


@click.group(cls=DefaultGroup)
def budgets() -> None:
    """Show or apply budgets. Without a command, this lists them."""


@budgets.command("list")
@click.option("--budget", metavar="NAME", help="Only this budget.")
@click.option("--for", "subject", metavar="NAME", help="Only this customer, user or the like.")
@click.option("--stopped", is_flag=True, help="Only those that are stopped.")
@click.option("--limit", type=click.IntRange(1), help="At most this many rows; 100 in a table.")
@format_option
@with_settings(*DATABASE)
async def list_(
    settings: Settings,
    budget: str | None,
    subject: str | None,
    stopped: bool,
    limit: int | None,
    output_format: str,
) -> None:
    """What is spent and left in this period, the fullest first."""
    from runmeter.budgets.status import COLUMNS, read_budget_status
    from runmeter.history.reports.notes import worker_lag
    from runmeter.sinks.database import Database

    is_table = output_format == "table"
    limit = limit or (100 if is_table else None)
    async with Database(settings.database_dsn) as database, database.reading() as connection:
        found = await read_budget_status(
            connection, budget=budget, subject=subject, stopped=stopped, limit=limit and limit + 1
        )
        for note in await worker_lag(connection):
            click.echo(note, err=True)
    if is_table and not found:
        click.echo("No such budget has any spend in this period. See `runmeter budgets --help`.")
        return
    rows = (own.as_row() | (own.amounts_as_text() if is_table else {}) for own in found[:limit])
    print_rows(COLUMNS, rows, output_format, spare=["ends_at"])
    if limit and len(found) > limit:
        click.echo(f"These are the first {limit:,}. For more, use --limit.", err=True)


@budgets.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@with_settings(*DATABASE)
async def apply(settings: Settings, file: Path, dry_run: bool) -> None:
    """Make the budgets those of FILE. One that it lacks is removed."""
    from runmeter.budgets.applying import apply_budgets
    from runmeter.budgets.file import read_budgets
    from runmeter.cli.asking import patient_database

    wanted = read_budgets(file)
    async with patient_database(settings) as database:
        changes, before, after = await apply_budgets(database, wanted, dry_run=dry_run)
    for change in changes[:_MAX_CHANGES_SHOWN]:
        click.echo(terminal_text(_change_text(change)))
    if not changes:
        click.echo("The budgets are unchanged.")
        return
    verb = "would change" if dry_run else "changed"
    click.echo(
        f"{counted(len(changes), 'budget')} {verb}. Stops: {before:,} before, {after:,} after."
    )


def _change_text(change: "Change") -> str:
    old, new = (each and each.model_dump(mode="json", by_alias=True) for each in change)
    if old and new:
        parts = [f"{key} {old[key]} -> {new[key]}" for key in new if old[key] != new[key]]
        return f"Change {new['name']}: {', '.join(parts)}"
    budget = new or old or {}
    verb, stops = "Add" if new else "Remove", ", stops" * budget["stop"]
    each = f" for each {budget['each']}" if budget["each"] else ""
    where = "".join(f", {name}={value}" for name, value in budget["where"].items())
    return f"{verb} {budget['name']}: ${budget['usd']} a {budget['per']}{each}{where}{stops}"


@budgets.command()
@click.option("--once", is_flag=True, help="Do each job once and exit, as from cron.")
@with_settings(*DATABASE, "url", "log_format")
async def watch(settings: Settings, once: bool) -> None:
    """Stop, lift and alert, as a worker does. For direct mode, which has none."""
    from runmeter.budgets.watch import Watch
    from runmeter.cli.logs import configure_logs
    from runmeter.sinks.database import Database
    from runmeter.sinks.migrations import require_current_schema

    configure_logs(settings.log_format)
    async with Database(settings.database_dsn) as database, database.reading() as connection:
        await require_current_schema(connection)
    watching = Watch(settings)
    try:
        if once:
            for _, job in watching.jobs():
                await job()
            return
        repeating = asyncio.gather(*(_repeat(*each) for each in watching.jobs()))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, repeating.cancel)
        with suppress(asyncio.CancelledError):
            await repeating
    finally:
        await watching.close()


async def _repeat(interval_s: float, job: "Job") -> None:
    while True:
        await job()
        await asyncio.sleep(interval_s)
