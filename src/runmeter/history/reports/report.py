"""A report: the calls and charges that ended in a period, summed by any dimensions."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import islice, repeat
from typing import Any

from runmeter.history.reports.cursors import fetch_batches
from runmeter.history.reports.edges import Edges, fit_edges
from runmeter.history.reports.extent import Extent, KeptLabels
from runmeter.history.reports.notes import (
    Note,
    absent_runs,
    expired_detail,
    expired_labels,
    forgotten_detail,
    incomplete_turns,
)
from runmeter.history.reports.selection import (
    OF_CALLS,
    TIME_UNITS,
    Selection,
    decoded,
    parse_grouping,
)
from runmeter.history.reports.sources import Sources, Statement
from runmeter.history.reports.sums import COLUMNS, RECORDED, Group, NewPrices, ReportSums
from runmeter.history.reports.tiers import gone_tiers, time_without_tiers
from runmeter.history.reports.user_totals import UserTotals, is_in_user_totals
from runmeter.periods import InvalidQuery, Period
from runmeter.pricing.totals import price_call
from runmeter.sinks.database import Connection, Overflow

MAX_BUCKETS = 100_000


@dataclass(frozen=True)
class Report:
    """`notes` say what the figures leave out. Show them wherever the figures are shown."""

    period: Period
    groups: list[Group]
    total: ReportSums
    notes: list[Note]
    # The part of the total's known cost that is of charges. None if it can no longer be told.
    charges_cost_pico_usd: int | None = 0


class ReportReader:
    """A report in batches: oldest first if it is by time, and then most expensive first.

    `total` covers the groups beyond `limit` too, and is final after the last batch.
    """

    def __init__(
        self,
        connection: Connection,
        selection: Selection,
        by: str | Iterable[str] = (),
        *,
        price_version: int | None = None,
        limit: int | None = None,
    ) -> None:
        if limit is not None and limit < 1:
            raise InvalidQuery("The limit must be 1 or more.")
        self.by = parse_grouping(by)
        self.columns = [*self.by, *COLUMNS, *([] if price_version is None else [RECORDED])]
        self.selection = selection
        self.total = ReportSums()
        self._connection = connection
        self._price_version = price_version
        self._limit = limit
        # What this way of reading had to leave out or take in. `notes` has these and more.
        self.notes_on_detail: list[Note] = []
        self._repriced_charges_pico_usd = 0

    async def batches(self) -> AsyncIterator[list[Group]]:
        extent = await Extent.read(self._connection)
        named = {*self.by, *self.selection.filtered}
        from_spend = self._price_version is None and all(map(extent.is_in_spend, named))
        labels = extent.kept_labels(named) if from_spend else None
        edges = await self._fit_to_retention(extent, labels, from_spend=from_spend)
        without_tiers = None
        if from_spend and "tier" in named:
            without_tiers = await time_without_tiers(self._connection, edges.selection.period)
        if without_tiers:
            gone = await gone_tiers(self._connection, edges.selection, extent, without_tiers)
            edges.notes += [note for note in gone if note not in edges.notes]
        self.selection, self.notes_on_detail = edges.selection, edges.notes
        period = extent.clip(replace(self.selection.period, start=edges.start, end=edges.end))
        buckets = self._buckets(period) if period else []
        prices = await self._new_prices(period, buckets)
        if period is None:
            return
        if from_spend:
            sources = Sources.covering(period, buckets, labels)
            sources.calls_to_subtract = edges.outside
            sources.without_tiers = sources.totals_within(without_tiers) if without_tiers else []
            if not buckets:
                sources.round_to_days(datetime.now(UTC), labels)
        elif self._price_version is None and is_in_user_totals(named):
            sources = Sources.by_user(period, buckets, await UserTotals.read(self._connection))
        else:
            sources = Sources(calls=[(period.start, period.end)])
        room = self._limit
        # New prices are applied here, so their total needs every group.
        limit = self._limit if self._price_version is None else None
        async for rows in self._sums(sources, buckets, labels, limit):
            rows = self._take_total(rows) if limit else rows
            columns = list(zip(*rows, strict=True))
            groups = self._groups(columns, buckets) if rows else []
            if prices:
                for group, row in zip(groups, rows, strict=True):
                    group.sums = group.sums.repriced(prices[row[: len(self.by)]])
                self.total = self.total.plus(group.sums for group in groups)
            elif not limit:
                self.total += ReportSums.of_columns(columns[len(self.by) :])
            yield groups[:room]
            room = None if room is None else max(room - len(groups), 0)

    async def groups(self) -> list[Group]:
        return [group async for batch in self.batches() for group in batch]

    async def notes(self) -> list[Note]:
        """Ask after the last batch."""
        return [
            *self.notes_on_detail,
            *await absent_runs(self._connection, self.selection.period),
            *await incomplete_turns(self._connection, self.selection),
        ]

    async def charges_cost_pico_usd(self) -> int | None:
        """The part of the total's known cost that is of charges. Ask after the last batch."""
        if self._price_version is not None or not self.total.charges:
            return self._repriced_charges_pico_usd
        # Spend has one cost for each provider and name, which is nearly always of one kind.
        groups = await ReportReader(self._connection, self.selection, "provider,model").groups()
        charged = sum((group.sums for group in groups if group.sums.charges), ReportSums())
        # Spend also has the charges of deleted turns, which this report may leave out.
        if not charged.calls and charged.charges == self.total.charges:
            return charged.known_cost_pico_usd or 0
        statement, period = Statement(self.selection, (), []), self.selection.period
        sql = statement.of_calls("report_charges", [(period.start, period.end)])
        [(charges, cost)] = await self._connection.fetch(sql, *statement.arguments)
        return int(cost or 0) if charges == self.total.charges else None

    async def _fit_to_retention(
        self, extent: Extent, labels: KeptLabels | None, *, from_spend: bool
    ) -> Edges:
        connection, selection = self._connection, self.selection
        if not from_spend:
            notes = await expired_detail(connection, selection, extent)
            notes += await forgotten_detail(connection, selection, extent)
            return Edges(selection, selection.period.start, selection.period.end, notes=notes)
        edges = await fit_edges(connection, selection, extent)
        if labels:
            edges.notes += await expired_labels(connection, edges.selection, extent, labels)
            edges.notes += await forgotten_detail(connection, selection, extent, labels.since)
        return edges

    def _buckets(self, period: Period) -> list[Period]:
        unit = next((TIME_UNITS[name] for name in self.by if name in TIME_UNITS), None)
        buckets = list(islice(period.split(unit), MAX_BUCKETS + 1)) if unit else []
        if len(buckets) > MAX_BUCKETS:
            raise InvalidQuery(
                f"The period has over {MAX_BUCKETS:,} {unit}s. Choose a shorter one."
            )
        return buckets

    async def _new_prices(
        self, period: Period | None, buckets: list[Period]
    ) -> dict[tuple[Any, ...], NewPrices]:
        """Each group's sums under the other price version. A reported cost stays."""
        if self._price_version is None:
            return {}
        # Only this needs the price files' models and the fold, which are slow to import.
        from runmeter.sinks.call_rows import call_from_row
        from runmeter.sinks.price_registry import fetch_schedule

        schedule = await fetch_schedule(self._connection, self._price_version)
        if schedule is None:
            raise InvalidQuery(
                f"There is no price version {self._price_version}: see `runmeter prices list`."
            )
        prices: dict[tuple[Any, ...], NewPrices] = defaultdict(NewPrices)
        if period is None:
            return prices
        statement = Statement(self.selection, self.by, buckets)
        sql = statement.of_calls("report_calls_to_price", [(period.start, period.end)])
        async for rows in fetch_batches(self._connection, sql, statement.arguments):
            for row in rows:
                call = call_from_row(row)
                price, new = price_call(call, schedule), prices[row[: len(self.by)]]
                new.totals.add(call, price)
                if row["reporter"] is not None:
                    new.unverified_pico_usd += price.pico_usd or 0
                if row["customer"] is None:
                    new.without_customer_pico_usd += price.pico_usd or 0
                if call.is_charge:
                    self._repriced_charges_pico_usd += price.pico_usd or 0
        return prices

    async def _sums(
        self, sources: Sources, buckets: list[Period], labels: KeptLabels | None, limit: int | None
    ) -> AsyncIterator[list[Any]]:
        """As bigint, which is far quicker, unless a sum overflows. A cost does at $9.2 million."""

        def added_up_as(number: str) -> AsyncIterator[list[Any]]:
            statement = Statement(self.selection, self.by, buckets, labels)
            sql = statement.sums(sources, limit, number)
            return fetch_batches(self._connection, sql, statement.arguments)

        try:
            # The rows are sorted, so all is added up before the first comes.
            async for rows in added_up_as("bigint"):
                yield rows
        except Overflow:
            async for rows in added_up_as("numeric"):
                yield [tuple(int(v) if isinstance(v, Decimal) else v for v in row) for row in rows]

    def _take_total(self, rows: list[Any]) -> list[Any]:
        """Return the other rows. With a limit, each ends in whether it is the total."""
        if rows and rows[-1][-1]:
            self.total = ReportSums(*rows.pop()[len(self.by) : -1])
        return [row[:-1] for row in rows]

    def _groups(self, columns: list[tuple[Any, ...]], buckets: list[Period]) -> list[Group]:
        """A column at a time, since a report by user may have many thousands of rows."""
        keys: list[dict[str, Any]] = [{} for _ in columns[0]]
        periods: Iterable[Period | None] = repeat(None)
        for name, column in zip(self.by, columns, strict=False):
            values: Iterable[object] = column if name in OF_CALLS else map(decoded, column)
            if name in TIME_UNITS:
                periods = own = [buckets[number - 1] for number in column]
                values = (_time_key(name, each.start.astimezone(each.zone)) for each in own)
            for key, value in zip(keys, values, strict=True):
                key[name] = value
        return list(map(Group, keys, map(ReportSums, *columns[len(self.by) :]), periods))


async def read_report(
    connection: Connection,
    selection: Selection,
    by: str | Iterable[str] = (),
    *,
    price_version: int | None = None,
    limit: int | None = None,
) -> Report:
    reader = ReportReader(connection, selection, by, price_version=price_version, limit=limit)
    groups, notes = await reader.groups(), await reader.notes()
    charges_cost = await reader.charges_cost_pico_usd()
    return Report(reader.selection.period, groups, reader.total, notes, charges_cost)


def _time_key(unit: str, start: datetime) -> datetime | date | str:
    if unit == "quarter":
        return f"{start.year}-Q{(start.month + 2) // 3}"
    return f"{start:%Y-%m}" if unit == "month" else start.date() if unit == "day" else start
