"""runmeter statement"""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

from runmeter.cli.asking import patient_database, reading
from runmeter.cli.options import DATABASE, Command, DefaultGroup, with_settings
from runmeter.cli.output import format_option, print_rows
from runmeter.cli.selecting import print_notes
from runmeter.cli.statement_rows import print_statements
from runmeter.formats import counted
from runmeter.settings import Settings
from runmeter.sinks.database import Database
from runmeter.sinks.migrations import require_current_schema
from runmeter.statements import (
    Statements,
    draft_statements,
    list_closings,
    read_statements,
    read_terms,
)
from runmeter.statements.closing import close_period
from runmeter.statements.lacks import LACKS
from runmeter.statements.rows import CLOSING_COLUMNS, closing_row
from runmeter.statements.stored_terms import Customers, store_terms
from runmeter.statements.terms_file import read_terms_file

_FILE = click.Path(path_type=Path)


@click.group(cls=DefaultGroup)
def statement() -> None:
    """What each customer owes. Without a command, this lists the closed periods.

    A PERIOD is a month or days in the terms' time zone: 2026-06, last-month,
    2026-06-01..2026-06-15.
    """


def _showing(command: Command) -> Command:
    for decorate in (
        with_settings(*DATABASE),
        format_option,
        click.option("--totals", is_flag=True, help="One row for each statement, without lines."),
        click.option("--without-customer", is_flag=True, help="Only spend that has no customer."),
        click.option("--customer", multiple=True, help="Only this customer. May be repeated."),
        click.argument("period"),
    ):
        command = decorate(command)
    return command


def _customers(options: dict[str, Any]) -> Customers | None:
    return [*options["customer"], *[None] * options["without_customer"]] or None


@statement.command()
@click.option("--terms", "file", type=_FILE, help="Try this terms file, without storing it.")
@_showing
async def preview(settings: Settings, period: str, file: Path | None, **options: Any) -> None:
    """The statements that closing PERIOD now would make."""
    terms, customers = file and read_terms_file(file), _customers(options)
    async with reading(settings) as connection:
        await require_current_schema(connection)
        terms = terms or await read_terms(connection, customers=customers)
        draft = await draft_statements(connection, period, terms, customers=customers)
    print_statements(draft, options["output_format"], totals=options["totals"])
    print_notes(draft.notes)


@statement.command()
@click.argument("period")
@click.option("--terms", "file", type=_FILE, help="Close at this terms file, and put it in force.")
@click.option(
    "--accept",
    type=click.Choice(list(LACKS)),
    multiple=True,
    help="Close in spite of this. The statements then say so. May be repeated.",
)
@with_settings(*DATABASE)
async def close(
    settings: Settings, period: str, file: Path | None, accept: tuple[str, ...]
) -> None:
    """Store the statements of PERIOD for good. This cannot be undone."""
    terms = read_terms_file(file) if file else None
    async with patient_database(settings) as database:
        closed = await close_period(database, period, terms, accept=accept)
    closing = closed.closing
    click.echo(f"Closed {closing.period}, at version {closing.terms_version} of the terms.")
    for line in _totals(closed):
        click.echo(line)
    click.echo(f"See `runmeter statement show {closing.name}`.")
    print_notes([*closing.lacked.values(), *closed.notes])


def _totals(closed: Statements) -> Iterator[str]:
    amounts: dict[tuple[bool, str], list[Decimal]] = {}
    for each in closed.by_customer():
        own = amounts.setdefault((each.customer is None, each.currency), [])
        own.append(each.amount or Decimal(0))
    for (has_no_customer, currency), own in sorted(amounts.items()):
        whose = "without a customer" if has_no_customer else f"on {counted(len(own), 'statement')}"
        yield f"  {currency} {sum(own):,f} {whose}"


@statement.command()
@_showing
async def show(settings: Settings, period: str, **options: Any) -> None:
    """The statements of a closed PERIOD."""
    async with reading(settings) as connection:
        closed = await read_statements(connection, period, customers=_customers(options))
    print_statements(closed, options["output_format"], totals=options["totals"])


@statement.command("list")
@format_option
@with_settings(*DATABASE)
async def list_(settings: Settings, output_format: str) -> None:
    """The closed periods."""
    async with Database(settings.database_dsn) as database, database.reading() as connection:
        closings = await list_closings(connection)
    if not closings and output_format == "table":
        click.echo("No period is closed. See `runmeter statement --help`.")
        return
    rows = map(closing_row, closings)
    print_rows(CLOSING_COLUMNS, rows, output_format, spare=("starts_at", "ends_at"))


@statement.command("terms")
@click.argument("file", type=_FILE, required=False)
@format_option
@with_settings(*DATABASE)
async def terms_(settings: Settings, file: Path | None, output_format: str) -> None:
    """Put the terms of FILE in force or, without one, show those in force."""
    terms = read_terms_file(file) if file else None
    async with Database(settings.database_dsn) as database:
        if terms:
            async with database.writing() as connection:
                version, is_new = await store_terms(connection, terms)
            state = "now in force" if is_new else "unchanged"
            click.echo(f"Version {version} of the terms is {state}.", err=output_format != "table")
        async with database.reading() as connection:
            await require_current_schema(connection)
            terms = await read_terms(connection)
    if not terms:
        raise click.ClickException("No terms are in force. Name a terms file to put in force.")
    everyone = "(all others)" if output_format == "table" else None
    rows = [
        {
            "customer": name,
            "markup_percent": own.markup_percent,
            "currency": own.currency,
            "per_usd": own.per_usd,
            "tz": terms.tz,
            "by": terms.by,
        }
        for name, own in [*terms.exceptions.items(), (everyone, terms.default)]
    ]
    print_rows(list(rows[0]), rows, output_format)
