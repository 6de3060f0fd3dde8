"""runmeter init"""

from pathlib import Path

import click

from runmeter.cli.options import DATABASE, KAFKA, with_settings
from runmeter.errors import needs_extra
from runmeter.settings import Settings


@click.command()
@click.option("--retention", required=True, help="How long turns are kept, as 30d or 12h.")
@click.option("--retention-from", type=click.Choice(["finish", "start"]), default="finish")
@click.option("--prices", type=click.Path(path_type=Path), help="A price file to publish.")
@click.option("--partitions", type=click.IntRange(1), default=6, show_default=True)
@click.option("--no-topic", is_flag=True, help="Leave Kafka alone: the topic is made elsewhere.")
@with_settings(*DATABASE, *KAFKA)
async def init(
    settings: Settings,
    retention: str,
    retention_from: str,
    prices: Path | None,
    partitions: int,
    no_topic: bool,
) -> None:
    """Migrate the database, create the topic, store the retention and the first prices."""
    from runmeter.pricing import PriceSchedule
    from runmeter.sinks.database import Database
    from runmeter.sinks.migrations import migrate
    from runmeter.sinks.price_registry import PriceRegistry, publish
    from runmeter.sinks.retention import Retention, set_retention
    from runmeter.topics import create_topic

    kept = Retention.parse(retention, "start" if retention_from == "start" else "finish")
    schedule = PriceSchedule.load(prices) if prices else None
    async with Database(settings.database_dsn) as database:
        for name in await migrate(database):
            click.echo(f"Applied {name}.")
        await set_retention(database, kept)
        async with database.reading() as connection:
            has_prices = (await PriceRegistry().history(connection)).in_force(0) is not None
        if not schedule and not has_prices:
            with needs_extra("catalog"):
                from runmeter.pricing.catalog import catalog_schedule
            schedule = catalog_schedule()
        if schedule:
            await publish(database, schedule)
            click.echo(f"Price version {schedule.version} is published.")
    if settings.kafka_servers and not no_topic:
        created = await create_topic(settings, partitions=partitions)
        click.echo(f"The topic {settings.topic} {'was created' if created else 'exists'}.")
