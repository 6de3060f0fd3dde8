import json
from decimal import Decimal

import pytest

from runmeter.cli.output import encoder_for, print_rows
from runmeter.formats import cost_text, dollars, exact_usd, to_json


@pytest.mark.parametrize(
    ("pico_usd", "text", "short"),
    [
        (None, "unknown", "unknown"),
        (0, "$0.000000", "$0.00"),
        (1, "<$0.000001", "<$0.000001"),
        (500_000, "$0.000001", "$0.000001"),
        (1615 * 10**6, "$0.001615", "$0.001615"),
        # Rounded to micro-USD first, this would become $1,234.01.
        (1_234_004_999_600_000, "$1,234.005000", "$1,234.00"),
    ],
)
def test_dollars(pico_usd, text, short):
    assert (dollars(pico_usd), dollars(pico_usd, short=True)) == (text, short)


def test_a_known_part_never_passes_for_the_whole():
    assert cost_text(0, partial=True) == "unknown"
    assert cost_text(10**12, partial=True) == "≥ $1.000000"


def test_json_keeps_every_digit():
    values = [exact_usd(10**40 + 1), exact_usd(2 * 10**12), exact_usd(1), Decimal("1E+4")]
    expected = [f"{10**28}.000000000001", "2.00", "0.000000000001", 10_000]
    assert json.loads(to_json(values)) == expected


def test_a_table_lines_up_wide_letters_and_figures(capsys):
    print_rows(["name", "n"], [{"name": "日本語", "n": 5}, {"name": None, "n": 100}])
    lines = ["name      n", "──────  ───", "日本語    5", "-       100"]
    assert capsys.readouterr().out.splitlines() == lines


def test_a_table_fits_a_terminal_and_is_whole_in_a_file(capsys, monkeypatch):
    def lines():
        row = {"key": "k1", "a": "a" * 20, "b": "b" * 20, "text": "many short words " * 3}
        table = encoder_for(list(row), "table", spare=["b"])
        return (table.add([row]) + table.end()).splitlines()[2:]

    monkeypatch.setenv("COLUMNS", "55")
    assert [len(line.split()) for line in lines()] == [12]
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert lines() == [
        "k1   aaaaaaaaaaaaaaaaaaaa  many short words many short",
        "                           words many short words",
        "",
        "In a wider terminal or a file: b.",
    ]


@pytest.mark.parametrize("output_format", ["table", "json", "csv"])
def test_rows_are_printed_before_the_last_is_made(capsys, output_format):
    def rows():
        yield from ({"n": n} for n in range(5000))
        assert "3999" in capsys.readouterr().out

    print_rows(["n"], rows(), output_format)
    assert "4999" in capsys.readouterr().out
