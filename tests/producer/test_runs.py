import asyncio
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from runmeter import InvalidSettings, InvalidUsage, Meter, Usage, current_run
from runmeter.producers.api import trace
from runmeter.producers.api.usage import Counts
from runmeter.producers.host import faults
from runmeter.producers.readers import Reading
from tests.producer.support import PRICES, call_model, standard_run
from tests.wire import now_ms

T = 1_780_000_000_000


def test_every_kind_of_step_takes_the_next_sequence(meter, sent):
    run = meter.run("triage", at_ms=T)
    call = run.model_call("openai", "gpt-4o", at_ms=T + 10)
    call.record(Usage(input_tokens=7, output_tokens=0))
    call.end(at_ms=T + 50)
    run.tool_requested(at_ms=T + 60)
    run.tool_call(at_ms=T + 70).end(at_ms=T + 80)
    run.tool_call(at_ms=T + 90).end(OSError(), at_ms=T + 100)
    run.context_compressed(at_ms=T + 110)
    run.verified(True)
    run.end(at_ms=T + 120)

    seen = sent.run(run)
    assert seen.header == {"run_key": run.key, "root_started_at_ms": T, "agent": "triage"}
    assert seen.start == {"at_ms": T}
    assert seen.steps == [
        [1, "model_call", 1, T + 10],
        [3, "tool_requested", 1, T + 60],
        [4, "tool_started", 1, T + 70],
        [5, "tool_completed", 1, T + 80],
        [6, "tool_started", 1, T + 90],
        [7, "tool_failed", 1, T + 100],
        [8, "context_compressed", 1, T + 110],
    ]
    times = {"sequence": 2, "iteration": 1, "at_ms": T + 50, "duration_ms": 40, "number": 1}
    counts = {"input_tokens": 7, "output_tokens": 0}
    assert seen.calls == [{**times, "provider": "openai", "model": "gpt-4o", **counts}]
    assert seen.end == {
        "sequence": 9,
        "at_ms": T + 120,
        "execution_status": "completed",
        "verification_status": "passed",
        "iterations": 1,
        "model_calls": 1,
        "tool_calls": 2,
        "children": 0,
    }


def test_a_time_in_seconds_does_not_date_a_run_to_1970(meter, sent, caplog):
    before_ms = now_ms()
    run = meter.run("a", at_ms=before_ms / 1000)
    assert sent.run(run).header["root_started_at_ms"] >= before_ms
    assert "in milliseconds" in caplog.text


@pytest.mark.parametrize(
    "say",
    [
        lambda run, call: run.verified(False),
        lambda run, call: run.fail("over_budget"),
        lambda run, call: call.not_billed(),
        lambda run, call: call.record(Usage()),
    ],
)
def test_what_is_said_after_the_end_gets_a_warning(meter, caplog, say):
    with meter.run("a") as run, run.model_call("openai", "gpt-4o") as call:
        say(run, call)
    assert caplog.text == ""
    say(run, call)
    assert "had ended" in caplog.text


@pytest.mark.parametrize(
    ("error", "status", "error_type"),
    [
        (KeyError("x"), "failed", "KeyError"),
        (TimeoutError(), "timeout", "TimeoutError"),
        (asyncio.CancelledError(), "cancelled", "CancelledError"),
        (KeyboardInterrupt(), "cancelled", "KeyboardInterrupt"),
        (GeneratorExit(), "cancelled", "GeneratorExit"),
        (InvalidUsage(), "failed", "invalid_model_usage"),
        (SystemExit(2), "failed", "SystemExit"),
        (SystemExit(0), "completed", None),
        (type("Größe", (Exception,), {})(), "failed", "unknown"),
    ],
)
def test_an_exception_passes_through_and_sets_the_status(meter, sent, error, status, error_type):
    with pytest.raises(type(error)) as raised, meter.run("a") as run:
        raise error
    assert raised.value is error
    end = sent.run(run).end
    assert (end["execution_status"], end.get("error_type")) == (status, error_type)


def test_a_stated_outcome_wins_over_the_exception(meter, sent):
    with suppress(RuntimeError), meter.run("a") as paused:
        paused.interrupt()
        raise RuntimeError
    with meter.run("a") as failed:
        failed.fail("budget_exceeded")
        failed.verified(False)

    assert sent.run(paused).end["execution_status"] == "interrupted"
    assert "error_type" not in sent.run(paused).end
    end = sent.run(failed).end
    assert (end["execution_status"], end["error_type"]) == ("failed", "budget_exceeded")
    assert end["verification_status"] == "failed"


def test_only_the_first_end_counts(meter, sent):
    run = meter.run("a")
    for ending in (run.model_call("p", "m"), run.tool_call(), run):
        ending.end()
        ending.end(ValueError())
    seen = sent.run(run)
    assert seen.sequences == [0, 1, 2, 3, 4, 5]
    assert seen.end["execution_status"] == "completed"


def test_threads_that_end_a_call_together_emit_one_end(meter, sent):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with meter.run("a") as run, ThreadPoolExecutor(4) as threads:
            calls = [c for _ in range(500) for c in (run.model_call("p", "m"), run.tool_call())]
            list(threads.map(lambda _: [call.end() for call in calls], range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert sent.run(run).sequences == list(range(2002))


def test_a_retry_can_stay_in_its_iteration(meter, sent):
    with meter.run("a") as run:
        for iteration in (None, 1, None, -1):
            run.model_call("p", "m", iteration=iteration).end()
    seen = sent.run(run)
    assert [call["iteration"] for call in seen.calls] == [1, 1, 2, 3]
    assert (seen.end["iterations"], seen.end["model_calls"]) == (3, 4)


def test_a_call_that_outlives_its_run_counts(meter, sent):
    with meter.run("a") as run:
        call = run.model_call("openai", "gpt-4o")
    call.record(Usage(input_tokens=1, output_tokens=2))
    call.end()
    seen = sent.run(run)
    assert (seen.end["sequence"], seen.end["model_calls"], seen.calls[0]["sequence"]) == (2, 1, 3)
    assert run.usage.usage_status == "reported"


def test_a_second_record_replaces_the_first_and_equal_responses_are_two_calls(meter):
    response = {"id": "same", "usage": {"prompt_tokens": 10, "completion_tokens": 1}}
    with meter.run("a") as run:
        for _ in range(2):
            with run.model_call("openai", "gpt-4o") as call:
                call.record(Usage(input_tokens=500, output_tokens=500))
                call.record(response)
                call.record(response)
    assert run.usage[:3] == (20, 2, 2)


@pytest.mark.parametrize("response", [None, "text", {"usage": {"prompt_tokens": -1}}, object()])
def test_an_unreadable_response_leaves_its_call_unreported(meter, response):
    with meter.run("a") as run, run.model_call("openai", "gpt-4o") as call:
        call.record(response)
    assert run.usage == (None, None, 0, 1, "unavailable", None, "unknown_usage", None)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ("an answer", "no input and output tokens were found"),
        ({"usage": {"prompt_tokens": "an answer"}}, "a count is not a whole number"),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_the_log_says_once_why_usage_could_not_be_read(meter, caplog, response, cause, streamed):
    for _ in range(2):
        with meter.run("a") as run, run.model_call("openai", "gpt-4o") as call:
            list(call.stream([response])) if streamed else call.record(response)
    assert caplog.text.count(f"its cost is unknown: {cause}") == 1
    assert "an answer" not in caplog.text


def test_missing_usage_that_has_its_reason_is_not_logged(meter, caplog):
    with meter.run("a") as run:
        with run.model_call("openai", "gpt-4o") as call:
            call.record("a chunk")
            call.record({"usage": {"prompt_tokens": 1, "completion_tokens": 2}})
        with run.model_call("openai", "gpt-4o") as call:
            call.record({"error": {}})
            call.not_billed()
        with suppress(OSError), run.model_call("openai", "gpt-4o") as call:
            call.record({"error": {}})
            raise OSError
    assert caplog.text == ""


def test_further_calls_inside_a_response_are_calls_of_the_run(meter, sent):
    counts = {"input_tokens": 1, "output_tokens": 2}
    extras = (Reading(counts), Reading(counts, model="advisor"), Reading())
    with meter.run("a") as run, run.model_call("anthropic", "asked") as call:
        call.record(Reading(counts, model="answered", service_tier="priority", extra_calls=extras))
    seen = sent.run(run)
    assert [(call["number"], call["model"], call["response_model"]) for call in seen.calls] == [
        (1, "asked", "answered"),
        (2, "asked", "answered"),
        (3, "advisor", "advisor"),
        (4, "asked", "answered"),
    ]
    assert {call["service_tier"] for call in seen.calls} == {"priority"}
    assert (seen.end["model_calls"], seen.end["iterations"]) == (4, 1)
    assert run.usage[:4] == (3, 6, 3, 1)


@pytest.mark.parametrize(
    ("given", "reported", "stored"),
    [
        ("batch", "priority", "batch"),
        (None, "flex", "flex"),
        ("default", "flex", None),
        ("standard", None, None),
        ("Standard", None, None),
        ("on_demand", None, None),
        ("auto", None, None),
        ("auto", "priority", "priority"),
        ("not a code", None, "unknown"),
    ],
)
def test_the_callers_service_tier_wins(meter, sent, given, reported, stored):
    with meter.run("a") as run, run.model_call("p", "m", service_tier=given) as call:
        call.record(Reading(service_tier=reported))
    assert sent.run(run).calls[0].get("service_tier") == stored


@pytest.mark.parametrize("count", [-1, 1.0, True, "3", 10**12 + 1])
@pytest.mark.parametrize("field", ["input_tokens", "cache_write_1h_tokens", "web_searches"])
def test_malformed_usage_names_its_field(field, count):
    with pytest.raises(InvalidUsage, match=field):
        Usage(**{field: count})


def test_usage_takes_every_count_of_the_contract(meter, sent):
    counts = {name: number for number, name in enumerate(Counts.__annotations__)}
    with meter.run("a") as run, run.model_call("p", "m") as call:
        call.record(Usage(**counts))
    assert counts.items() <= sent.run(run).calls[0].items()
    assert Usage(cache_write_1h_tokens=5).cache_write_tokens == 5
    assert Usage(input_tokens=1).output_tokens is None


def test_usage_and_cost_need_no_url_and_no_thread():
    threads = set(threading.enumerate())
    meter = Meter(prices=PRICES)
    with meter.run("a") as run:
        assert run.usage == (0, 0, 0, 0, "reported", 0, "known", 1)
        call_model(run)
        with run.model_call("openai", "unlisted") as refused:
            refused.not_billed()
        assert run.usage == (246, 100, 2, 0, "reported", 1615, "known", 1)
        call_model(run, model="unlisted")
        assert run.usage == (492, 200, 3, 0, "reported", None, "unknown_price", 1)
        run.model_call("openai", "gpt-4o").end(ConnectionError())
        assert run.usage == (492, 200, 3, 1, "partial", None, "unknown_usage", 1)
    assert (run.flush(), meter.flush(), meter.stats().emitted) == (None, None, 0)
    assert set(threading.enumerate()) <= threads


def test_a_long_run_keeps_totals_and_not_calls():
    with Meter(prices=PRICES).run("a") as run:
        blocks = sys.getallocatedblocks()
        for _ in range(20_000):
            call_model(run)
        assert sys.getallocatedblocks() - blocks < 5000
    assert run.usage.cost_micro_usd == 20_000 * 1615


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "mysql://db/app"}, "only kafka://HOST:PORT, postgresql://... and https://"),
        ({"url": "kafka://127.0.0.1:port"}, "kafka://HOST:PORT"),
        ({"url": "postgresql://127.0.0.1:port/app"}, "HOST:PORT/NAME"),
        ({"url": "postgresql://127.0.0.1:1,127.0.0.1:70000/app"}, "from 1 to 65535"),
        ({"url": "postgresql://127.0.0.1/app?port=x"}, "from 1 to 65535"),
        ({"url": "postgresql://[::1/app"}, "HOST:PORT/NAME"),
        ({"url": "postgresql://localhost:pass/word@127.0.0.1/app"}, "percent-encoded$"),
        ({"servce": "typo"}, "no option named servce"),
        ({"service": ""}, "service"),
        ({"buffer_bytes": 0}, "buffer_bytes"),
        ({"prices": "prices.toml"}, "PriceSchedule.load"),
    ],
)
def test_wrong_settings_are_refused_at_once(options, message):
    with pytest.raises(InvalidSettings, match=message):
        Meter(**options)


def test_a_bug_of_ours_is_counted_logged_once_and_kept_from_the_host(meter, monkeypatch, caplog):
    def broken(*_):
        raise ZeroDivisionError("a prompt")

    monkeypatch.setattr(trace.Trace, "finish_call", broken)
    monkeypatch.setattr(faults, "bug_count", 0)
    run = standard_run(meter)
    assert meter.stats().bugs == 5
    assert caplog.text.count("ZeroDivisionError") == 1
    assert "a prompt" not in caplog.text
    assert run.usage.cost_status == "unknown_usage"
    monkeypatch.undo()


def test_current_run_follows_the_blocks(meter):
    assert current_run() is None
    with meter.run("a") as root:
        with root.child("b") as child:
            assert current_run() is child
        begun = root.child("c")
        assert current_run() is root
        with begun.as_current():
            assert current_run() is begun
    assert current_run() is None


def test_a_finaliser_on_another_thread_leaves_this_one_its_current_run(meter):
    begun, may_end = threading.Event(), threading.Event()

    class Slow:
        def __del__(self):
            begun.set()
            may_end.wait(60)

    def collect():
        slow = Slow()
        slow.me = slow
        del slow
        while not begun.is_set():
            gc.collect()

    with meter.run("a") as run:
        threading.Thread(target=collect).start()
        begun.wait(60)
        found = current_run()
        may_end.set()
    assert found is run


def test_generators_that_end_out_of_turn_leave_no_current_run(meter):
    def answer():
        with meter.run("a") as run:
            yield run

    first, second = answer(), answer()
    next(first)
    later = next(second)
    first.close()
    assert current_run() is later
    second.close()
    assert current_run() is None


async def test_a_generator_closed_by_another_task_leaves_no_current_run(meter, sent):
    async def answer():
        async with meter.run("a") as run:
            yield run

    chunks = answer()
    run = await anext(chunks)
    await asyncio.ensure_future(chunks.aclose())
    assert current_run() is None
    assert sent.run(run).end["execution_status"] == "cancelled"
