"""runmeter replay"""

import click

from runmeter.cli.options import DATABASE, with_settings
from runmeter.errors import needs_extra
from runmeter.periods import epoch_ms, parse_time, parse_zone
from runmeter.settings import Settings


@click.command()
@click.option("--since", help="As 2h, yesterday or 2026-06-01T18:00.  [default: the start]")
@click.option("--tz", default="UTC", show_default=True, help="The time zone of --since.")
@with_settings(*DATABASE, "url", "topic", "topics", "summary_topic")
async def replay(settings: Settings, since: str | None, tz: str) -> None:
    """Read again what Kafka holds. Nothing is counted twice, and workers may keep running."""
    with needs_extra("worker"):
        from rich.console import Console

        from runmeter.cli.logs import configure_logs
        from runmeter.stream_processors.worker.replay import replay

    moment = None if since is None else parse_time(since, zone=parse_zone(tz))
    configure_logs(settings.log_format)
    origin = f"{moment:%Y-%m-%d %H:%M:%S} UTC" if moment else "the start"
    click.echo(f"Replaying {', '.join(settings.worker_topics)} from {origin}.")
    with Console(stderr=True).status("Reading") as spinner:
        done = await replay(
            settings,
            since_ms=epoch_ms(moment) if moment else None,
            on_progress=lambda so_far: spinner.update(f"Read {so_far.records:,} records"),
        )
    click.echo(
        f"Records read: {done.records}. New events: {done.new_events}. "
        f"Rejects cleared: {done.cleared_rejects}. Still rejected: {done.rejects}."
    )
