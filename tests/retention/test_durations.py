import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runmeter import InvalidSettings
from runmeter.sinks.retention import Retention, RetentionChange


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("30d", 30 * 86_400),
        (" 30 Days\n", 30 * 86_400),
        ("2w", 14 * 86_400),
        ("12H", 12 * 3600),
        ("90min", 5400),
        ("1s", 1),
    ],
)
def test_a_duration_is_read_as_people_type_it(text, seconds):
    assert Retention.parse(text) == (seconds * 1000, "finish")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0d", "not positive"),
        ("0", "not positive"),
        ("-5d", "not positive"),
        ("30", "no unit"),
        ("6m", "minutes or months"),
        ("6M", "minutes or months"),
        ("3 months", "months differ"),
        ("1y", "years differ"),
        ("500ms", "unknown unit"),
        ("1.5d", "whole number"),
        ("1,000d", "whole number"),
        ("1d12h", "whole number"),
        ("", "whole number"),
        ("9" * 5000 + "d", "whole number"),
        ("36501d", "limit"),
    ],
    ids=lambda value: value[:12],
)
def test_a_doubtful_duration_is_refused_with_the_cause(text, cause):
    with pytest.raises(InvalidSettings, match=cause):
        Retention.parse(text)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 5000), st.sampled_from(["s", "min", "h", "d", "w"]))
def test_a_printed_duration_reads_back(number, unit):
    retention = Retention.parse(f"{number}{unit}")
    assert Retention.parse(str(retention)) == retention


@pytest.mark.parametrize(
    ("old", "new", "shortens"),
    [
        (("30d", "finish"), ("29d", "finish"), True),
        (("30d", "finish"), ("31d", "finish"), False),
        (("30d", "finish"), ("31d", "start"), True),
        (("30d", "start"), ("30d", "finish"), False),
        (("30d", "start"), ("29d", "finish"), True),
    ],
)
def test_a_change_shortens_if_any_turn_could_go_sooner(old, new, shortens):
    assert RetentionChange(Retention.parse(*old), Retention.parse(*new)).shortens is shortens
