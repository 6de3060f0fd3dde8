"""A figure and the list that it links to are the same set."""

import re
from html import unescape
from random import Random

import pytest

from runmeter import History
from runmeter.periods import time_of
from tests import wire
from tests.ingest import test_spans as spans
from tests.reports import usage
from tests.reports.usage import DAY_MS, HOUR_MS, charge, charged, ms, spent, without
from tests.support import run_sync
from tests.web.test_health import STOPPED_WORKER
from tests.web.test_pages import charts_of, links_of, text_of

USD = 10**12


def listed(client, link, limit=1000):
    """All pages of a list, checked against the totals that it states."""
    pages = [client.get(f"/api{link}&limit={limit}").json()]
    while pages[-1]["next"]:
        pages.append(client.get(f"/api{link}&limit={limit}&after={pages[-1]['next']}").json())
    turns, behind = [turn for page in pages for turn in page["turns"]], pages[0]["behind"]
    assert len({turn["key"] for turn in turns}) == len(turns) == behind["turns"]
    for name in ("count", "known_cost_pico_usd"):
        assert sum(turn["counted"][name] or 0 for turn in turns) == (behind["listed"][name] or 0)
    return turns, behind


def anchors(reply):
    found = re.findall(r'<a [^>]*href="(/runs\?[^"]*)"[^>]*>([^<]*)</a>', reply.text)
    return [(unescape(link), unescape(text)) for link, text in found]


def random_turns(dice, start_ms):
    """Turns that last for hours, with children, charges and calls of every kind."""

    def calls(at_ms):
        kinds = [
            wire.usage(dice.randrange(1, 9) * 10**6, 0, "unit"),
            wire.usage(dice.randrange(1, 9) * 10**6, 0),
            wire.usage(None, None, "unit", stop_reason="error"),
            wire.usage(1, 1, "new"),
        ]
        times = sorted(at_ms + dice.randrange(9 * HOUR_MS) for _ in range(2))
        return [dice.choice(kinds) | {"at_ms": time} for time in times]

    for _ in range(70):
        at_ms = start_ms + dice.randrange(5 * DAY_MS)
        about = {
            "customer": dice.choice([*"abcdefghi", "x=y", None]),
            "user_id": dice.choice("uvw"),
            "labels": dice.choice([{}, {"a=b": "c"}, {"a=b": "d=e"}]),
        }
        root = wire.run(*calls(at_ms), at_ms=at_ms, children=1, duration_ms=9 * HOUR_MS, **about)
        yield charged(root, charge(cost_usd="2")) if dice.random() < 0.2 else root
        yield wire.run(*calls(at_ms), parent=root, slot=1, agent=dice.choice(["agent", "child"]))


def test_figures_and_their_lists_agree_over_any_period_zone_and_filter(store, client, database_url):
    dice, start_ms = Random(5), ms("2026-10-23")
    usage.keep_for_days(database_url, 36_500)
    store(*random_turns(dice, start_ms))
    filters = [
        *({}, {}, {"model": "unit"}, {"agent": "child"}, {"user": ["u", "v"]}),
        *({"without": "customer"}, {"label": r"a\=b=c"}, {"exclude": ["model=unit", "customer"]}),
    ]
    seen = set()
    for number, where in enumerate(filters):
        if number == len(filters) // 2:
            with History(database_url) as history:
                assert history.forget(user="w")
        low = start_ms + dice.randrange(DAY_MS)
        period = f"{time_of(low)}..{time_of(low + dice.randrange(DAY_MS, 5 * DAY_MS))}"
        asked = where | {
            "period": dice.choice([period, period, "2026-10-24..2026-10-27", "2026-Q4"]),
            "tz": dice.choice(["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/St_Johns"]),
        }
        by = ["customer", "label:a=b", "agent", "model", "customer", "user", "model", "user"][
            number
        ]
        page = client.get("/", params=asked | {"by": by})
        total = client.get("/api/report", params=asked).json()["total"]
        series = charts_of(page)[0]["series"]
        heights = [value or 0 for each in series for value in each["values"]]
        assert sum(heights) == pytest.approx(float(total["known_cost_usd"]))

        # The highest piece of the first and the last two series, and a whole column.
        pieces = [
            max(zip((value or 0 for value in each["values"]), each["links"], strict=True))
            for each in [series[0], *series[1:][-2:]]
        ]
        columns = [
            sum(filter(None, column)) for column in zip(*(s["values"] for s in series), strict=True)
        ]
        pieces.append(max(zip(columns, charts_of(page)[0]["links"], strict=True)))
        seen.update(each["label"] for each in series)
        for value, link in filter(all, pieces):
            behind = listed(client, link)[1]
            cost = behind["listed"]["known_cost_pico_usd"] or 0
            assert (cost + behind["gone_cost_pico_usd"]) / USD == value, link
            assert number >= len(filters) // 2 or not behind["gone"]
            seen.add("gone" if behind["gone"] else "whole")

        counts = [pair for pair in anchors(page) if re.match(r"\d", pair[1])]
        for link, text in counts[:3]:
            behind = listed(client, link, limit=25)[1]
            assert behind["listed"]["count"] + behind["gone"] == int(text.split()[0]), link
            assert number >= len(filters) // 2 or not behind["gone"]
            seen.add(behind["figure"])
    assert seen >= {"All others", "Expired or forgotten turns", "gone", "whole"}
    assert seen >= {"unknown-cost", "no-usage", "no-price"}


def test_a_day_lists_the_turn_that_began_the_night_before(store, client, cli, database_url):
    usage.keep_for_days(database_url, 36_500)
    before, after = (wire.usage(usd * 10**6, 0, "unit") for usd in (1, 30))
    late = wire.run(
        before, after | {"at_ms": ms("2026-06-02T00:10")}, key="late", at_ms=ms("2026-06-01T23:50")
    )
    store(late, spent(4, "2026-06-02T12:00", key="noon"))
    spend = charts_of(client.get("/?period=2026-06"))[0]
    assert spend["series"][0]["values"][:2] == [1, 34]
    turns, _ = listed(client, spend["links"][1])
    assert [(t["key"], t["counted"]["known_cost_usd"], t["known_cost_usd"]) for t in turns] == [
        ("late", "30.00", "31.00"),
        ("noon", "4.00", "4.00"),
    ]
    total = "2 calls or charges in 2 turns: $34.000000"
    assert total in text_of(client.get(spend["links"][1]))
    assert total in cli("runs", "--behind=cost", "--period=2026-06-02").stdout


def test_the_links_of_health_list_what_it_counts(store, client, database_url):
    cached = wire.usage(9, 1, "mini", cache_read_tokens=5)
    lost = wire.run(key="lost", parent=wire.run(key="rootless"), slot=1)
    store(
        wire.run(cached, cached, key="cached"),
        wire.run(wire.usage(9, 1, "mini", units={"images": 1}), key="images"),
        wire.run(wire.usage(None, None, "mini"), key="no-usage"),
        wire.run(cached, key="old", at_ms=wire.now_ms() - 2 * HOUR_MS),
        spent(1, key="left", status=None),
        *without(spent(1, key="holed", tools=1), 3),
        lost,
    )
    live = wire.record(spent(1, key="running", status=None), closed=False)
    run_sync(wire.store(database_url, live))
    usage.hear_producers_out(database_url)
    found = {}
    for link, text in anchors(client.get("/health")):
        turns, behind = listed(client, link)
        found[turns[0]["key"]] = text, behind["listed"]["count"], len(turns)
    assert found == {
        "left": ("1 run left open by a process that stopped", 1, 1),
        "holed": ("1 run with events that never arrived (1 event)", 1, 1),
        "rootless": ("1 run of which only children arrived", 1, 1),
        "cached": ("openai/mini", 2, 1),
        "images": ("openai/mini", 1, 1),
    }


def test_a_note_lists_the_turns_that_it_counts_whatever_the_model(store, client):
    store(spent(1, key="open", status=None), wire.run(wire.usage(1, 1)))
    page = client.get("/?exclude=model=unit")
    assert "1 turn of this period has not finished" in text_of(page)
    [link] = [link for link in links_of(page) if "status=unfinished" in link]
    assert [turn["key"] for turn in client.get(f"/api{link}").json()["turns"]] == ["open"]


def test_the_headline_is_the_sum_of_the_bars_beyond_the_retention(store, client, database_url):
    usage.keep_for_days(database_url, 90)
    store(spent(5, wire.now_ms() - 40 * DAY_MS, user_id="u"), spent(2, user_id="u"))
    usage.keep_for_days(database_url, 30)
    page = client.get("/?by=user&period=60d")
    heights = {s["label"]: sum(filter(None, s["values"])) for s in charts_of(page)[0]["series"]}
    assert heights == {"u": 2, "Expired or forgotten turns": 5}
    assert "Known cost $7.00" in text_of(page) and "beyond the retention" in text_of(page)
    assert "also has 1 call or charge ($5.000000)" in text_of(
        client.get("/runs?period=60d&behind=cost")
    )


def test_a_part_day_is_titled_as_one(store, client, database_url):
    usage.keep_for_days(database_url, 36_500)
    store(spent(1, "2026-06-02"))
    page = client.get("/?period=2026-06-01T18:00..2026-06-05T06:30&tz=Europe/Berlin")
    titles = charts_of(page)[0]["titles"]
    assert (titles[0], titles[1], titles[-1]) == (
        "Mon 01 Jun 2026, only from 18:00",
        "Tue 02 Jun 2026",
        "Fri 05 Jun 2026, only until 06:30",
    )


def test_the_parts_of_the_cost_are_the_same_everywhere(store, client, cli, database_url):
    store(charged(spent(4, customer="acme"), charge(cost_usd="3")), spent(2))
    call = wire.usage(10**6, 0, "unit", reporter="sdk")
    span = spans.span("t", "s", call=call, attribution={"customer": "acme"}, is_root=True)
    run_sync(wire.store(database_url, spans.record(span)))
    page = client.get("/")
    parts = {
        "Model calls": (7, "70.0%"),
        "Charges": (3, "30.0%"),
        "Without a customer": (2, "20.0%"),
        "Unverified": (1, "10.0%"),
    }
    printed, links = cli("report").stdout, {text: link for link, text in anchors(page)}
    for name, (usd, share) in parts.items():
        assert f"{name} ${usd}.00 {share}" in text_of(page)
        assert f"{name}: ${usd}.000000, {share} of the known cost." in printed
        assert listed(client, links[f"${usd}.00"])[1]["listed"]["known_cost_pico_usd"] == usd * USD
    for asked in ("", "?by=user", "?price_version=1"):
        reply = client.get(f"/api/report{asked}").json()
        assert reply["charges_cost_usd"] == "3.00"
        assert reply["total"]["cost_without_customer_usd"] == "2.00"
        assert reply["total"]["unverified_cost_usd"] == "1.00"


@pytest.mark.parametrize(
    ("sent", "url"),
    [
        ("page=/runs&customer=a&customer=b&only=customer&value=+c+", "/runs?customer=c"),
        ("without=user&exclude=user=x&only=user&value=u", "/?user=u"),
        ("label=a=1&label=b=2&only=label&value=a+=+3", "/?label=b%3D2&label=a%3D3"),
        ("only=customer&value=spaced+", "/?customer=spaced+"),
        ("period=7d&from=2026-06-01&to=", "/?period=2026-06-01.."),
        ("period=7d&tz=UTC&period=+today&customer=&by=", "/?period=today&tz=UTC&customer="),
    ],
)
def test_a_form_leads_to_the_plain_url_of_its_question(store, client, sent, url):
    store(spent(1, customer="spaced "))
    assert client.get(f"/ask?{sent}", follow_redirects=False).headers["location"] == url


def test_a_form_leads_to_no_other_site(client):
    for page in ("//localhost:1", "http://localhost:1", r"/\localhost"):
        assert client.get("/ask", params={"page": page}, follow_redirects=False).status_code == 422


def test_a_list_names_the_amount_of_forgotten_turns_in_each_figure(store, client, database_url):
    store(spent(1), charged(spent(5, user_id="u"), charge(cost_usd="2")))
    with History(database_url) as history:
        history.forget(user="u")
    for figure, gone in (("model-calls", "1 model call ($5."), ("charges", "1 charge ($2.")):
        assert f"also has {gone}" in text_of(client.get(f"/runs?behind={figure}"))
    assert "were forgotten" in text_of(client.get("/runs"))


def test_a_budget_by_label_links_to_what_it_has_counted(store, client, cli, rows, tmp_path):
    store(spent(5, wire.now_ms() - 5000, labels={"release": "v1"}))
    assert cli("init", "--no-topic", "--keep-label=release").returncode == 0
    store(spent(2, wire.now_ms(), labels={"release": "v1"}))
    file = tmp_path / "budgets.toml"
    file.write_text(
        '[[budgets]]\nname = "v1"\nusd = "90000000"\nper = "day"\n'
        'where = { "label:release" = "v1" }\n'
        '[[budgets]]\nname = "nothing"\nusd = "0"\nper = "day"\neach = "user"\n'
    )
    assert cli("budgets", "apply", file).returncode == 0
    page = client.get("/budgets")
    [link] = [link for link in links_of(page) if "behind=" in link]
    assert "1 call or charge in 1 turn: $2." in text_of(client.get(link))
    assert "$2.00" in text_of(page) and "when its label was first kept" in text_of(page)
    assert "On track" in text_of(page)
    rows(STOPPED_WORKER, "events")
    assert "On track" not in text_of(client.get("/budgets"))
