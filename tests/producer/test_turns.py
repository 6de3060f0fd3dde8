import base64
import enum
import json
import random
import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runmeter import Conversation, Job, Meter
from runmeter.producers.readers import Reading
from tests.producer.support import PATIENCE_S, PRICES, Seen, call_model

T = 1_780_000_000_000
ATTRIBUTION = {
    "customer": "acme",
    "user": "a\0b",
    "session": "k1:s",
    "owner": 7,
    "origin": "",
    "trace_id": uuid.UUID(int=1),
    "conversation": Conversation(platform="p", endpoint="e", id="c", thread_id="t", message_id="m"),
    "job": Job(id="j", schedule="0 * * * *", creator="cr", target="ta"),
    "labels": {"team": "süpport", "unset": None},
}
START = {
    "user_id": "a\0b",
    "session_id": "k1:s",
    "owner": "7",
    "origin": "",
    "trace_id": "00000000-0000-0000-0000-000000000001",
    "platform": "p",
    "endpoint": "e",
    "conversation_id": "c",
    "thread_id": "t",
    "message_id": "m",
    "job_id": "j",
    "job_schedule": "0 * * * *",
    "job_creator": "cr",
    "job_target": "ta",
    "labels": {"team": "süpport"},
}


def test_children_and_tokens_inherit_the_whole_turn(new_meter, sent):
    here, elsewhere = new_meter(prices=PRICES), new_meter()
    root = here.run("root", at_ms=T + 5, **ATTRIBUTION)
    child = root.child("child", at_ms=T + 6)
    remote = elsewhere.run("remote", parent=child.handoff(), customer="other", at_ms=T + 7)
    deepest = remote.child("deepest", at_ms=T + 8)

    for run, parent, after_ms in ((child, root, 6), (remote, child, 7), (deepest, remote, 8)):
        seen = sent.run(run)
        assert seen.start == {**START, "at_ms": T + after_ms}
        assert seen.header["parent"] == {"run_key": parent.key, "root_key": root.key, "slot": 1}
        assert (seen.header["customer"], seen.header["root_started_at_ms"]) == ("acme", T + 5)
        assert seen.header["pin"] == {"version": 1, "content_hash": PRICES.content_hash}


def test_the_end_declares_each_child_and_token_before_it(meter, sent):
    with meter.run("root") as root:
        child = root.child("child")
        token = root.handoff()
        root.handoff()
    uses = [meter.run("use", parent=token), meter.run("use", parent=f"{token}\n".encode())]
    late = [root.child("late"), meter.run("late", parent=root.handoff())]

    assert sent.run(root).end["children"] == 3
    slots = [sent.run(run).header["parent"].get("slot") for run in (child, *uses, *late)]
    assert slots == [1, 2, 2, None, None]
    assert uses[0].key != uses[1].key


def test_a_run_begun_inside_another_is_a_turn_of_its_own(meter, sent):
    with meter.run("outer", customer="acme"), meter.run("inner") as inner:
        pass
    assert sent.run(inner).header.keys() == {"run_key", "root_started_at_ms", "agent"}


def test_a_turn_is_not_priced_at_another_version_than_its_own():
    unpinned = Meter().run("root").handoff()
    run = Meter(prices=PRICES).run("child", parent=unpinned)
    call_model(run)
    assert run.usage[5:] == (None, "unknown_price", None)


def token_of(value):
    return "rm1." + base64.urlsafe_b64encode(json.dumps(value).encode()).decode()


@pytest.mark.parametrize(
    "token",
    [
        "",
        "MARKER",
        "rm1.MARKER",
        b"\xff",
        7,
        pytest.param(Meter().run("a").handoff()[:-5], id="cut"),
        token_of([{"MARKER": 1}, {}]),
        token_of(None),
        pytest.param("rm1." + base64.b64encode(b"[" * 90_000).decode(), id="nested"),
    ],
)
def test_a_malformed_token_starts_a_root(meter, sent, caplog, token):
    seen = sent.run(meter.run("a", parent=token, customer="fallback"))
    assert "parent" not in seen.header
    assert seen.header["customer"] == "fallback"
    assert "is not a token" in caplog.text
    assert "MARKER" not in caplog.text


def test_an_unstorable_value_is_left_out_with_one_warning_that_does_not_quote_it(
    meter, sent, caplog
):
    class Plan(str, enum.Enum):  # noqa: UP042
        FREE = "free"

    for _ in range(3):
        run = meter.run(
            "a",
            customer=Plan.FREE,
            user="MARKER" * 100,
            session="MARKER\ud800",
            owner={"MARKER"},
            origin="x" * 512,
            labels={f"key{number}": number for number in range(40)},
        )
    seen = sent.run(run)
    assert seen.header["customer"] == "free"
    assert seen.start.keys() == {"at_ms", "origin", "labels"}
    assert len(seen.start["labels"]) == 32
    assert len(caplog.records) == 4
    assert "MARKER" not in caplog.text


def test_the_largest_attribution_fits_a_token_and_a_record(meter, sent):
    text = "\1" * 512
    root = meter.run(
        text,
        **dict.fromkeys(("customer", "user", "session", "owner", "origin", "trace_id"), text),
        conversation=Conversation(**dict.fromkeys(Conversation.__slots__, text)),
        job=Job(**dict.fromkeys(Job.__slots__, text)),
        labels={text[:126] + f"{number:02}": text for number in range(32)},
    )
    seen = sent.run(meter.run(text, parent=root.handoff()))
    assert (seen.header["parent"]["root_key"], len(seen.start)) == (root.key, 16)


def test_keys_begin_with_the_time_and_ignore_the_hosts_seed():
    meter, keys = Meter(), []
    for _ in range(1000):
        random.seed(0)
        keys.append(meter.run("a").key)
    assert len({key[11:] for key in keys}) == 1000
    assert [key[:11] for key in keys] == sorted(key[:11] for key in keys)
    assert {len(key) for key in keys} == {27}


characters = st.characters(exclude_categories=()) | st.sampled_from("\0\n\ud800 a")
texts = st.text(characters, max_size=4) | st.builds(
    str.__mul__, characters, st.sampled_from([128, 129, 256, 257, 512, 513])
)
numbers = st.integers() | st.sampled_from([10**9, 10**9 + 1, 10**12 + 1, 10**600]) | st.floats()
anything = st.none() | texts | numbers | st.booleans() | st.binary(max_size=2) | st.just([1])


@settings(
    derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.data())
def test_whatever_the_host_passes_the_contract_accepts_every_event(new_meter, sent, data):
    def some():
        return data.draw(anything)

    sent.values.clear()
    with new_meter() as meter:
        root = meter.run(
            some(),
            customer=some(),
            user=some(),
            conversation=data.draw(anything | st.builds(Conversation, id=anything)),
            job=data.draw(anything | st.builds(Job, target=anything)),
            labels=data.draw(anything | st.dictionaries(texts | numbers, anything, max_size=2)),
            parent=some(),
            at_ms=some(),
        )
        run = meter.run(some(), parent=root.handoff())
        call = run.model_call(some(), some(), iteration=some(), service_tier=some(), at_ms=some())
        extra = Reading(model=some())
        call.record(Reading({"input_tokens": some()}, some(), some(), some(), some(), (extra,)))
        call.end(at_ms=some())
        run.model_call("p", "m").end()
        run.tool_call(at_ms=some()).end(at_ms=some())
        run.fail(some())
        run.end(at_ms=some())
        assert meter.flush(PATIENCE_S).status == "complete"
    seen = Seen(sent.values).runs[run.key]
    assert seen.sequences == list(range(10))
    assert seen.header["parent"]["root_key"] == root.key
