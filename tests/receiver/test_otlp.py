"""The protocol's rules, against a real receiver."""

import gzip
import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from runmeter.receiver.otlp.schema import RpcStatus
from tests.receiver import otlp
from tests.receiver.otlp import JSON, PROTOBUF
from tests.support import eventually

SPEND = (
    "SELECT sum(call_count) AS calls, sum(cost_micro_usd) AS cost FROM runmeter.agent_usage_turns"
)


def message_of(reply):
    if reply.headers["content-type"] == JSON:
        return reply.json()["message"]
    return RpcStatus.FromString(reply.content).message


def test_each_encoding_is_stored_by_the_time_of_its_reply(receiver, rows):
    sent = 0
    for content_type, success in [(PROTOBUF, b""), (JSON, b"{}")]:
        for encoding, pack in [
            ("identity", bytes),
            ("gzip", gzip.compress),
            ("gzip", lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:])),
        ]:
            body = pack(otlp.encoded(otlp.traces(otlp.chat()), content_type))
            reply = receiver.post("/v1/traces", body, content_type, content_encoding=encoding)
            assert (reply.status_code, reply.content) == (200, success)
            assert reply.headers["content-type"] == content_type
            sent += 1
            assert rows(SPEND) == [{"calls": sent, "cost": 3500 * sent}]
        for path in ("/v1/traces", "/v1/logs"):
            empty = receiver.post(path, success, content_type)
            assert (empty.status_code, empty.content) == (200, success)
    assert not rows("TABLE runmeter.gaps") + rows("TABLE runmeter.rejects")


def test_json_as_senders_really_write_it_is_the_same_span(receiver, rows):
    request = otlp.traces(otlp.chat({"gen_ai.prompt": "CUT \\ud83d 😀"}))
    receiver.post("/v1/traces", request.SerializeToString())
    parsed = otlp.as_json(request) | {"fieldOfTheFuture": [{"a": 1}]}
    [span] = parsed["resourceSpans"][0]["scopeSpans"][0]["spans"]
    span |= {"traceId": span["traceId"].upper(), "kind": "SPAN_KIND_CLIENT", "parentSpanId": None}
    span |= {"startTimeUnixNano": int(span["startTimeUnixNano"]), "status": {}, "events": None}
    body = b"\xef\xbb\xbf" + json.dumps(parsed, indent=2).replace("CUT", "\\ud83d").encode()
    reply = receiver.post("/v1/traces", body, "Application/JSON; charset=utf-8")
    assert (reply.status_code, reply.json()) == (200, {})
    assert receiver.metric("items_total", outcome="accepted") == 2
    assert rows(SPEND) == [{"calls": 1, "cost": 3500}]


@pytest.mark.parametrize("content_type", [PROTOBUF, JSON])
def test_a_huge_or_broken_prompt_does_not_cost_its_span(receiver, rows, content_type):
    many = {f"llm.input_messages.{number}.content": "x" * 9000 for number in range(300)}
    spans = [otlp.chat({"gen_ai.prompt": prompt}) for prompt in ("x" * 5_000_000, "BROKEN")]
    body = otlp.encoded(otlp.traces(*spans, otlp.chat(many)), content_type)
    receiver.post("/v1/traces", body.replace(b"BROKEN", b"\xed\xa0\xbd\xff\xff\xff"), content_type)
    assert rows(SPEND) == [{"calls": 3, "cost": 10500}]


def test_a_bad_item_costs_only_itself_and_is_counted(receiver, rows):
    good, bad = otlp.chat().SerializeToString(), otlp.chat(trace=b"short").SerializeToString()
    items = b"".join(otlp.field(2, item) for item in (bad, b"\xff\xff", good))
    reply = receiver.post("/v1/traces", otlp.around(items))
    partial = ExportTraceServiceResponse.FromString(reply.content).partial_success
    assert (reply.status_code, partial.rejected_spans) == (200, 2)
    assert "trace id" in partial.error_message
    assert "not valid protobuf" in partial.error_message

    request = otlp.as_json(otlp.traces(otlp.chat(), otlp.chat(), otlp.chat()))
    spans = request["resourceSpans"][0]["scopeSpans"][0]["spans"]
    spans[0]["spanId"], spans[1]["attributes"] = "not in hex", 7
    assert receiver.post("/v1/traces", request).json()["partialSuccess"] == {
        "rejectedSpans": "2",
        "errorMessage": "a trace id or span id is not in hex; "
        "an item has a field of the wrong type",
    }

    assert rows(SPEND) == [{"calls": 2, "cost": 7000}]
    assert receiver.metric("items_total", outcome="rejected") == 4
    gaps = [{"service": "runmeter-receiver", "reason": "dropped", "missing": 4}]
    eventually(lambda: rows("SELECT service, reason, missing FROM runmeter.gaps") == gaps)


def test_a_bad_resource_costs_only_its_own_items(receiver, rows):
    """A Collector sends many services' spans in one request."""
    labels = {f"runmeter.labels.{number}": "x" * 200_000 for number in range(3)}
    request = otlp.traces(otlp.chat(), otlp.chat(), resource=labels)
    request.MergeFrom(otlp.traces(otlp.chat()))
    for content_type in (PROTOBUF, JSON):
        reply = receiver.post("/v1/traces", otlp.encoded(request, content_type), content_type)
        assert reply.status_code == 200
        assert b"the resource of an item" in reply.content
    mistyped = otlp.as_json(request)
    mistyped["resourceSpans"][0]["resource"] = {"attributes": 7}
    assert receiver.post("/v1/traces", mistyped).json()["partialSuccess"]["rejectedSpans"] == "2"
    assert receiver.metric("items_total", outcome="rejected") == 6
    assert rows(SPEND) == [{"calls": 1, "cost": 3500}]


def test_a_bad_request_is_told_its_cause_in_its_own_encoding(receiver, rows):
    whole = otlp.traces(otlp.chat()).SerializeToString()
    for status, cause, body, content_type, encoding in [
        (400, "not valid protobuf", whole[:-3], PROTOBUF, ""),
        (400, "not valid protobuf", b'{"resourceSpans": []}', PROTOBUF, ""),
        (400, "not valid JSON", b'{"resourceSpans": [', JSON, ""),
        (400, "not an OTLP export request", b'{"resourceSpans": 3}', JSON, ""),
        (400, "lowerCamelCase", b'{"resource_spans": []}', JSON, ""),
        (400, "logs to /v1/logs", b'{"resourceLogs": [{}]}', JSON, ""),
        (400, "nested too deeply", b'{"a":' + b"[" * 100_000, JSON, ""),
        (400, "not valid gzip", whole, PROTOBUF, "gzip"),
        (400, "cut short", gzip.compress(whole)[:-4], PROTOBUF, "gzip"),
        (415, "Content-Encoding", whole, PROTOBUF, "br"),
    ]:
        reply = receiver.post("/v1/traces", body, content_type, content_encoding=encoding)
        assert (reply.status_code, reply.headers["content-type"]) == (status, content_type), cause
        assert cause in message_of(reply)
    assert receiver.post("/v1/trace", whole).status_code == 404
    for reply, allowed in (
        (receiver.client.get("/v1/traces"), "POST"),
        (receiver.post("/v1/stops", whole), "GET"),
    ):
        assert (reply.status_code, reply.headers["allow"]) == (405, allowed)
    with receiver.connect() as grpc:
        grpc.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        assert b"gRPC" in grpc.recv(1000)
    assert not rows("TABLE runmeter.agent_usage_turns")


def test_metrics_are_answered_with_a_warning_and_no_error(receiver):
    reply = receiver.post("/v1/metrics", {"resourceMetrics": [{}]})
    assert reply.status_code == 200
    assert reply.json()["partialSuccess"]["rejectedDataPoints"] == "0"
    assert "stores no metrics" in reply.json()["partialSuccess"]["errorMessage"]
