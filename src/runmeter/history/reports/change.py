"""Why spend changed between two periods, and who moved it most."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from runmeter.formats import calls_and_charges, dollars, exact_usd
from runmeter.history.reports.causes import Causes, Model, Weights, split_change
from runmeter.history.reports.extent import Extent
from runmeter.history.reports.listing import MAX_PAGE
from runmeter.history.reports.notes import Note
from runmeter.history.reports.report import Report, ReportReader, read_report
from runmeter.history.reports.selection import Selection
from runmeter.history.reports.sums import ReportSums
from runmeter.periods import QUARTER_HOUR, InvalidQuery, Period, epoch_ms, parse_period, round_up
from runmeter.sinks.database import Connection

if TYPE_CHECKING:
    from runmeter.sinks.price_registry import PriceRegistry

COLUMNS = ("kind", "name", "change_usd", "before_usd", "after_usd", "unknown_costs")
# Each cause's name for people, and what it stands for.
CAUSES = {
    "volume": ("Volume", "The number of model calls"),
    "unknown_costs": ("Unknown costs", "The share of calls whose cost is unknown"),
    "tokens_per_call": ("Tokens for each call", "Longer or shorter input and output"),
    "model_mix": ("Model mix", "Which models the tokens went to"),
    "caching": ("Caching", "The share of input that was read from or written to a cache"),
    "price": ("Price", "Rates, service tiers and fees within a call"),
    "other": ("Other", "Charges, and models that are not billed by the token"),
}


@dataclass(frozen=True)
class Mover:
    """A customer, an agent or the whole, in both periods."""

    name: str | None
    before: ReportSums
    after: ReportSums

    @property
    def change_pico_usd(self) -> int:
        """Of the known cost."""
        return (self.after.known_cost_pico_usd or 0) - (self.before.known_cost_pico_usd or 0)

    @property
    def unknown_costs(self) -> int:
        return self.before.unknown_costs + self.after.unknown_costs

    @property
    def known_costs_pico_usd(self) -> list[int | None]:
        """Before and after. No call costs 0, but beside unknown costs a sum of 0 says nothing."""
        both = (self.before, self.after)
        return [sums.known_cost_pico_usd or (None if sums.unknown_costs else 0) for sums in both]

    def as_row(self, kind: str) -> dict[str, Any]:
        before, after = self.known_costs_pico_usd
        change = None if None in (before, after) else self.change_pico_usd
        amounts = map(exact_usd, (change, before, after))
        return dict(zip(COLUMNS, (kind, self.name, *amounts, self.unknown_costs), strict=True))

    def as_text(self, *, short: bool = False) -> dict[str, str]:
        """The figures for people, under their headings."""
        before, after = self.known_costs_pico_usd
        change = change_text(self.change_pico_usd, short=short)
        return {
            "before": dollars(before, short=short),
            "after": dollars(after, short=short),
            "change": "unknown" if None in (before, after) else change,
            "unknown costs": f"{self.unknown_costs:,}",
        }


@dataclass(frozen=True)
class Change:
    """`causes` add up to `total.change_pico_usd`. The largest movers come first."""

    period: Period
    against: Period
    total: Mover
    causes: Causes
    customers: list[Mover]
    agents: list[Mover]
    notes: list[Note]

    def rows(self) -> list[dict[str, Any]]:
        causes = [
            dict.fromkeys(COLUMNS) | {"kind": "cause", "name": name, "change_usd": exact_usd(part)}
            for name, part in self.causes._asdict().items()
        ]
        customers = [mover.as_row("customer") for mover in self.customers]
        agents = [mover.as_row("agent") for mover in self.agents]
        return [self.total.as_row("total"), *causes, *customers, *agents]

    def named_causes(self) -> list[tuple[str, str, int]]:
        """Each name, meaning and part. The two that few teams have are left out while 0."""
        parts = self.causes._asdict().items()
        return [
            (*CAUSES[n], part) for n, part in parts if part or n not in ("unknown_costs", "other")
        ]


def change_text(pico_usd: int, *, short: bool = False) -> str:
    return "+" * (pico_usd > 0) + dollars(pico_usd, short=short)


async def read_change(
    connection: Connection, selection: Selection, against: str | None = None, *, limit: int = 5
) -> Change:
    """`against` is a period, and by default the one before."""
    if not 1 <= limit <= MAX_PAGE:
        raise InvalidQuery(f"The limit must be 1 to {MAX_PAGE:,}.")
    period = selection.period
    earlier = parse_period(against, zone=period.zone) if against else period_before(period)
    both = (replace(selection, period=earlier), selection)
    before, after = [await read_report(connection, each, ("provider", "model")) for each in both]
    for note in (*before.notes, *after.notes):
        if note.kind in ("beyond_retention", "label_not_kept", "tier_not_kept"):
            # What has expired would count as a change of volume.
            raise InvalidQuery(
                f"These periods cannot be compared under these filters. {note} "
                "Choose later periods, or other filters."
            )
    models = [_by_model(report) for report in (before, after)]
    weights = await _weights(connection, {*models[0], *models[1]}, (before.period, after.period))
    total = Mover(None, before.total, after.total)
    of_earlier = (note.text for note in before.notes if note.kind != "lag")
    lacked = " ".join([*await _not_yet_metered(connection, earlier), *of_earlier])
    notes = [Note("earlier_period", f"In the earlier period: {lacked}")] if lacked else []
    return Change(
        after.period,
        before.period,
        total,
        split_change(models[0], models[1], weights),
        await _movers(connection, both, "customer", limit),
        await _movers(connection, both, "agent", limit),
        [*_caveats(total, models, weights), *after.notes, *notes],
    )


def period_before(period: Period) -> Period:
    """A period that is not over is set against the same part of the one before."""
    if period.start.year <= 1970:
        raise InvalidQuery("Nothing comes before this period. Choose one with a beginning.")
    before, now = period.previous(), datetime.now(UTC).replace(microsecond=0)
    # Only whole quarter hours outlast the retention, and one is a thousandth of ten days.
    if now - period.start > timedelta(days=10):
        now = round_up(now, QUARTER_HOUR)
    if period.start < now < period.end:
        return replace(before, end=min(before.end, before.start + (now - period.start)))
    return before


async def _not_yet_metered(connection: Connection, earlier: Period) -> list[str]:
    spend = (await Extent.read(connection)).spend
    if spend is None or spend.start <= earlier.start:
        return []
    return [f"Nothing was metered before {spend.start:%Y-%m-%d}, so volume may only seem to grow."]


def _by_model(report: Report) -> dict[Model, ReportSums]:
    return {(str(g.key["provider"]), str(g.key["model"])): g.sums for g in report.groups}


@cache
def _registry() -> "PriceRegistry":
    """The catalog is slow to parse. Versions are kept by their hash, so databases can share it."""
    from runmeter.sinks.price_registry import PriceRegistry

    return PriceRegistry()


async def _weights(
    connection: Connection, models: set[Model], periods: Iterable[Period]
) -> dict[Model, Weights]:
    """Spend has no cost by kind of token, so only a model's rates can tell caching from price."""
    # The price files' models are slow to import.
    from runmeter.pricing.names import split_date

    weights: dict[Model, Weights] = {}
    for period in periods:
        at_ms = epoch_ms(min(period.end, datetime.now(UTC))) - 1
        if not (wanted := models - weights.keys()):
            break
        history = await _registry().history(connection, [(None, at_ms)])
        if not (schedule := next(iter(history.schedules.values()), None)):
            continue
        for provider, model in wanted:
            key = schedule.key_for(provider, model)
            if key := key or schedule.key_for(provider, split_date(model)[0]):
                rates = schedule.contents.prices[key].micro_usd_rates()
                usual = rates.get("input_micro_usd_per_million", 0)
                each = (
                    rates.get(f"{kind}_micro_usd_per_million", usual) for kind in Weights._fields
                )
                weights[provider, model] = Weights(*(max(rate, 1) for rate in each))
    return weights


async def _movers(
    connection: Connection, selections: Iterable[Selection], by: str, limit: int
) -> list[Mover]:
    sums = []
    for selection in selections:
        batches = ReportReader(connection, selection, by).batches()
        sums.append({group.name: group.sums async for batch in batches for group in batch})
    before, after = sums
    nothing = ReportSums()
    movers = (Mover(n, before.get(n, nothing), after.get(n, nothing)) for n in after | before)
    moved = (mover for mover in movers if mover.change_pico_usd)
    return heapq.nlargest(limit, moved, key=lambda mover: abs(mover.change_pico_usd))


def _caveats(
    total: Mover, models: list[dict[Model, ReportSums]], weights: dict[Model, Weights]
) -> list[Note]:
    notes = []
    if total.unknown_costs:
        before, after = (
            calls_and_charges(sums.unknown_calls, sums.charges_without_price)
            for sums in (total.before, total.after)
        )
        text = f"This is the change of the known cost. Unknown: {before} before, and {after} after."
        notes.append(Note("unknown_costs", text))
    if any(
        model not in weights and sums.known_cost_pico_usd and sums.total_tokens
        for period in models
        for model, sums in period.items()
    ):
        text = (
            "Some models have a cost but no rates, as when a gateway reports it. Their caching, "
            "and their balance of input and output, count as price."
        )
        notes.append(Note("no_rates", text))
    return notes
