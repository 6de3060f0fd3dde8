import json
from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runmeter.history.reports import ReportSums
from runmeter.history.reports.causes import Weights, split_change
from runmeter.periods import InvalidQuery
from tests import wire
from tests.reports import usage
from tests.reports.usage import charge, charged, ms, spent

M, USD = 10**6, 10**12
MODELS = [("p", name) for name in "abcd"]


@st.composite
def sums(draw):
    small, large = st.integers(0, 3), st.none() | st.integers(0, 3) | st.integers(0, 10**15)
    priced, unreported, unpriced, charges = (draw(small) for _ in range(4))
    return ReportSums(
        calls=priced + unreported + unpriced,
        calls_without_usage=unreported,
        calls_without_price=unpriced,
        charges=charges,
        input_tokens=draw(large),
        output_tokens=draw(large),
        cache_read_tokens=draw(large),
        cache_write_tokens=draw(large),
        known_cost_pico_usd=draw(st.none() | st.integers(0, 10**24)),
    )


periods = st.dictionaries(st.sampled_from(MODELS), sums())
weights = st.dictionaries(st.sampled_from(MODELS), st.builds(Weights, *[st.integers(1, 10**8)] * 4))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(periods, periods, weights)
def test_the_causes_add_up_exactly(before, after, weights):
    first, second = (sum(s.known_cost_pico_usd or 0 for s in p.values()) for p in (before, after))
    assert sum(split_change(before, after, weights)) == second - first
    assert not any(split_change(before, before, weights))


def test_each_change_goes_to_its_own_cause(store, history):
    call = wire.usage(2 * M, M)  # $15
    later = {
        "volume": ([call] * 6, 30),
        "tokens_per_call": ([wire.usage(2 * M, 2 * M)] * 4, 40),
        "model_mix": ([call, call, *[wire.usage(2 * M, M, "unit")] * 2], -24),
        "caching": ([call | {"cache_read_tokens": M}] * 4, -5),
        "price": ([call | {"cost_usd": "20"}] * 4, 20),
        "unknown_costs": ([call, call | {"model": "new"}, wire.usage(None, None), call], -30),
        "other": ([call] * 4, 7),
    }
    for cause, (calls, _) in later.items():
        after = wire.run(*calls, at_ms=ms("2026-06-10"), customer=cause)
        store(
            wire.run(*[call] * 4, at_ms=ms("2026-05-10"), customer=cause),
            charged(after, charge(cost_usd="7")) if cause == "other" else after,
        )
    for cause, (_, usd) in later.items():
        change = history.why(period="2026-06", where={"customer": cause})
        assert {n: part for n, part in change.causes._asdict().items() if part} == {
            cause: usd * USD
        }
        assert any(note.kind == "unknown_costs" for note in change.notes) == ("unknown" in cause)
    change = history.why(period="2026-06", limit=3)
    assert sum(change.causes) == change.total.change_pico_usd == 38 * USD
    assert change.customers[0].name == "tokens_per_call"
    assert sorted(mover.change_pico_usd // USD for mover in change.customers) == [-30, 30, 40]


def test_the_command_after_the_retention(store, cli, history, database_url):
    dearer = wire.usage(10 * M, 0, "unit", cost_usd="20")
    store(
        spent(10, "2026-01-10", customer="old", agent="a"),
        wire.run(dearer, dearer, at_ms=ms("2026-06-10"), agent="a"),
    )
    usage.keep_for_days(database_url, 1)
    history.prune_expired()
    flags = ["why", "--period=2026-06", "--against=2026-01"]
    rows = json.loads(cli(*flags, "--format=json").stdout)
    assert [(r["kind"], r["name"], r["change_usd"]) for r in rows if Decimal(r["change_usd"])] == [
        ("total", None, "30.00"),
        ("cause", "volume", "10.00"),
        ("cause", "price", "20.00"),
        ("customer", None, "40.00"),
        ("customer", "old", "-10.00"),
        ("agent", "a", "30.00"),
    ]
    lines = [line.split() for line in cli(*flags).stdout.splitlines()]
    assert ["TOTAL", "+$30.000000"] in lines
    assert ["old", "$10.000000", "$0.000000", "-$10.000000", "0"] in lines


def test_the_period_before(store, history):
    store(spent(3, "2026-06-10"))
    assert history.why(period="2026-06").causes.volume == 3 * USD
    assert history.why(period="2026-07").causes.volume == -3 * USD
    assert "Nothing was metered before 2026-06-10" in str(history.why(period="2026-06").notes[0])
    assert not history.why(period="2026-06-11").notes
    this_year = history.why(period="this-year")
    elapsed = timedelta(milliseconds=wire.now_ms() - ms(f"{this_year.period.start}"))
    assert abs(this_year.against.end - this_year.against.start - elapsed) < timedelta(days=1)
    with pytest.raises(InvalidQuery, match="Nothing comes before"):
        history.why(period="all")


def test_spend_that_has_expired_is_not_taken_for_none(store, history, database_url):
    names = {"customer": "acme", "user_id": "u", "labels": {"team": "web"}}
    store(spent(50, wire.now_ms() - 10 * usage.DAY_MS, **names), spent(3, **names))
    usage.keep_for_days(database_url, 8)
    history.prune_expired()
    assert history.why(where={"customer": "acme"}).total.change_pico_usd == -47 * USD
    for where in ({"user": "u"}, {"label:team": "web"}):
        with pytest.raises(InvalidQuery, match=r"beyond the retention.*Choose later periods"):
            history.why(where=where)
        assert history.why(period="2d", where=where).total.change_pico_usd == 3 * USD


def test_a_free_call_does_not_make_an_unknown_cost_zero(store, history, cli):
    calls = wire.usage(0, 0, "unit"), wire.usage(5, 5, "new")
    store(spent(3, "2026-05-10"), wire.run(*calls, at_ms=ms("2026-06-10")))
    total = history.why(period="2026-06").rows()[0]
    assert [total[f"{name}_usd"] for name in ("before", "after", "change")] == [3, None, None]
    assert ["TOTAL", "unknown"] in map(
        str.split, cli("why", "--period=2026-06").stdout.splitlines()
    )


@pytest.mark.parametrize("period", ["20m", "1h", "90m"])
def test_steady_spend_has_not_changed_wherever_in_a_quarter_hour_it_is_now(store, history, period):
    now_ms = wire.now_ms()
    store(*(spent(1, now_ms - 10_000 - minutes * 60_000) for minutes in range(200)))
    change = history.why(period=period)
    assert abs(change.total.change_pico_usd) <= USD
    assert change.total.before.calls >= 19
