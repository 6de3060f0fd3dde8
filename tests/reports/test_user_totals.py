"""Reports by user read totals, and must say just what the single calls say."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from runmeter.history.reports.user_totals import BLOCK_DAYS, UserTotals
from runmeter.periods import time_of
from tests import wire
from tests.ingest.billing import attribute
from tests.reports import usage
from tests.reports.test_report import FROM_CALLS, usd
from tests.reports.usage import DAY_MS, HOUR_MS, charge, charged, spent
from tests.user_totals import DISAGREEMENTS

USERS = ["ann", "bob", "", None]
ZONES = ["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/St_Johns"]
CALLS = [
    wire.usage(1000, 10, "mini"),
    wire.usage(900, 7, cache_read_tokens=0, reasoning_tokens=3),
    wire.usage(500, 0, cache_read_tokens=200),
    wire.usage(5, None),
    wire.usage(5, 5, "new", stop_reason="error"),
]
ROLL_UP = "SELECT runmeter.roll_up_spend(wait => true)"


def turn(dice, at_ms, **about):
    """Its calls end up to nine days after it began, and so some after it has finished."""
    calls = [
        dice.choice(CALLS) | {"at_ms": at_ms + dice.choice([0, 1, HOUR_MS, 9 * DAY_MS])}
        for _ in range(2)
    ]
    segment = wire.run(*calls, at_ms=at_ms, **about)
    segment["end"]["at_ms"] = at_ms + dice.choice([1, 9 * DAY_MS])
    return charged(segment, *dice.choice([[], [charge()], [charge(cost_usd="0.5")]]))


@pytest.mark.parametrize("seed", [1, 2])
def test_totals_agree_with_the_calls_whatever_happens(
    store, history, database_url, rows, monkeypatch, seed
):
    # So that a batch's users are queued in both ways.
    monkeypatch.setattr("runmeter.state.spend.SLICES_WITH_USERS", 10)
    dice, now_ms = Random(seed), wire.now_ms()
    # No turn expires, and no call reaches the cutoff, while the test runs.
    first_ms = now_ms - 70 * DAY_MS + HOUR_MS // 2

    def moment(days=80):
        return first_ms + dice.randrange(days * 24) * HOUR_MS

    def arrive(**about):
        about = {"user_id": USERS, "customer": ["a", "b", None], "session_id": "st"} | about
        segments = [
            turn(dice, moment(60), **{k: v for k, v in chosen.items() if v is not None})
            for chosen in ({k: dice.choice(each) for k, each in about.items()} for _ in range(40))
        ]
        store(*segments)
        return segments

    def check():
        assert not rows(DISAGREEMENTS)
        for period in ["all", "30d", *(None for _ in range(3))]:
            low, high = sorted([moment(), moment() + 1])
            by = "user" if period else dice.choice(["user", "user,day", "month,user", "day"])
            where = {"user": dice.sample(USERS, 2)} if by == "day" else {}
            options = {
                "period": period or f"{time_of(low)}..{time_of(high)}",
                "tz": dice.choice(ZONES),
            }
            slow = history.report(by, **options, where=where | FROM_CALLS)
            if period == "30d":
                options["period"] = f"{slow.period.start}..{slow.period.end}"
            limit = dice.choice([None, 2])
            quick = history.report(by, **options, where=where, limit=limit)
            assert (quick.groups, quick.total) == (slow.groups[:limit], slow.total)
            assert period != "all" or slow.total.calls

    def attribute_late():
        store(*(attribute(segment, user_id="eve", customer="c") for segment in nameless[:20]))

    nameless = arrive(user_id=[None], customer=[None])
    for change in (
        arrive,
        attribute_late,
        lambda: history.forget(session="s"),
        lambda: usage.keep_for_days(database_url, 50),
        history.prune_expired,
        lambda: usage.keep_for_days(database_url, 100),
        arrive,
        lambda: history.forget(user="ann"),
    ):
        change()
        check()
        if dice.random() < 0.7:
            rows(ROLL_UP)
            check()
    assert rows("SELECT FROM runmeter.user_spend_blocks WHERE user_id = 'bob'")
    for table in ("user_spend_blocks", "user_spend_quarters"):
        assert not rows(f"SELECT FROM runmeter.{table} WHERE user_id = 'ann'")


def test_a_month_by_user_reads_no_single_calls(store, history, rows):
    turns = [spent(1, wire.now_ms() - days * DAY_MS, user_id="u") for days in range(41)]
    # In time, then later, then late, and then only queued.
    for part in (turns[20:30], turns[5:20], turns[30:]):
        store(*part)
        rows(ROLL_UP)
    store(*turns[:5])
    rows("DELETE FROM runmeter.calls")
    assert usd(history.report("user", period="all")) == {("u",): 41}
    assert {row["days"] for row in rows("TABLE runmeter.user_spend_blocks")} == {*BLOCK_DAYS}


@pytest.mark.parametrize("days_ahead", [-10, 3650])
def test_an_expired_turn_with_a_late_call_leaves_other_days_to_the_totals(
    store, history, database_url, rows, days_ahead
):
    now_ms = wire.now_ms()
    late_ms = now_ms + days_ahead * DAY_MS
    expired = spent(100, now_ms - 40 * DAY_MS, user_id="old", children=1)
    store(expired, spent(100, late_ms, parent=expired, slot=1), spent(10, late_ms, user_id="u"))
    store(*(spent(1, now_ms - days * DAY_MS, user_id="u") for days in (20, 15, 5, 1)))
    rows(ROLL_UP)
    rows("UPDATE runmeter.retention SET counted_from = 'start'")
    usage.keep_for_days(database_url, 30)
    assert rows("SELECT FROM runmeter.user_spend WHERE user_id = 'old'")
    rows("DELETE FROM runmeter.calls WHERE at_ms <> $1", late_ms)
    assert usd(history.report("user", period="all")) == {("u",): 14}


def test_an_expired_user_is_hidden_at_once_and_then_deleted(store, history, database_url, rows):
    store(spent(1, wire.now_ms() - 31 * DAY_MS, user_id="old"), spent(1, user_id="new"))
    rows(ROLL_UP)
    assert rows("SELECT FROM runmeter.user_spend_by_block WHERE user_id = 'old'")
    usage.keep_for_days(database_url, 30)
    for name in ("user_spend_by_block", "user_spend_by_quarter"):
        assert {row["user_id"] for row in rows(f"TABLE runmeter.{name}")} == {"new"}
    history.prune_expired()
    for name in ("user_spend_blocks", "user_spend_quarters"):
        assert not rows(f"SELECT FROM runmeter.{name} WHERE user_id = 'old'")


@pytest.mark.parametrize("by", ["user", "session"])
def test_the_cost_of_charges_is_of_the_turns_that_the_report_counts(store, history, by):
    store(
        charged(spent(1, user_id="kept"), charge(cost_usd="2")),
        charged(spent(1, user_id="gone"), charge(cost_usd="50")),
    )
    history.forget(user="gone")
    report = history.report(by, period="all")
    assert report.total.known_cost_pico_usd == 3 * 10**12
    assert report.charges_cost_pico_usd == 2 * 10**12


def test_pieces_count_each_hour_once_and_few_by_the_quarter():
    dice, hour, first = Random(1), timedelta(hours=1), datetime(2026, 6, 1, tzinfo=UTC)
    totals = UserTotals(start=first, now=first + 1500 * hour)
    for _ in range(100):
        low, high = sorted(dice.sample(range(1600), 2))
        pieces = totals.pieces(first + low * hour, first + high * hour)
        for number in range(-400, 2000, 7):
            moment = first + number * hour
            counted = sum(piece.sign for piece in pieces if piece.start <= moment < piece.end)
            assert counted == (low <= number < high)
        assert all(piece.start >= first for piece in pieces)
        quarters = [min(p.end, totals.now) - p.start for p in pieces if not p.days]
        assert sum(quarters, timedelta()) <= timedelta(days=4)
