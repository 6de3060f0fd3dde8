"""What each path does with a request: admit, read, store, answer."""

import time

import msgspec
from h11 import ProtocolError

from runmeter.contract.limits import MAX_RECORD_BYTES
from runmeter.producers.host.faults import report_bug
from runmeter.receiver import limits
from runmeter.receiver.access import Access
from runmeter.receiver.body import read_body
from runmeter.receiver.calls import Calls
from runmeter.receiver.intake import Intake
from runmeter.receiver.memory import Memory
from runmeter.receiver.messages import (
    JSON,
    PROTOBUF,
    Reply,
    Request,
    RequestRefused,
    require_method,
    try_later,
)
from runmeter.receiver.metrics import PATHS, Metrics
from runmeter.receiver.otlp import replies
from runmeter.receiver.otlp.exports import Exports
from runmeter.receiver.outbox import Outbox
from runmeter.receiver.records import read_record
from runmeter.receiver.stops import STOP_PATHS, StopAnswers

_OTLP_LIMITS = {PROTOBUF: limits.MAX_PROTOBUF_BYTES, JSON: limits.MAX_JSON_BYTES}
_NO_METRICS = "runmeter stores no metrics: it reads usage from traces and logs"


class Routes:
    def __init__(
        self,
        access: Access,
        exports: Exports,
        calls: Calls,
        memory: Memory,
        outbox: Outbox,
        metrics: Metrics,
        stops: StopAnswers,
    ) -> None:
        self._access = access
        self._exports = exports
        self._calls = calls
        self._memory = memory
        self._outbox = outbox
        self._metrics = metrics
        self._stops = stops

    async def answer(self, request: Request) -> Reply:
        # Probes come by any address and have no token.
        if request.path in ("/livez", "/readyz"):
            if request.path == "/livez" or self._outbox.is_ready:
                return Reply(200, "text/plain", b"200 OK\n")
            return Reply(503, "text/plain", b"503 Service Unavailable\n")
        began_at = time.monotonic()
        path = request.path if request.path in PATHS + STOP_PATHS else "other"
        try:
            reply = await self._take(request)
        except RequestRefused as refusal:
            self._metrics.log_refusal(path, refusal.status, str(refusal))
            reply = replies.failure(refusal.status, request.content_type, str(refusal))
            reply = reply._replace(headers=refusal.headers)
        self._metrics.observe_request(path, reply.status, time.monotonic() - began_at)
        return reply

    async def _take(self, request: Request) -> Reply:
        bound_service = self._access.admit(request.headers)
        if request.path in STOP_PATHS:
            return await self._stops.answer(request, bound_service)
        if request.path not in PATHS:
            raise RequestRefused(404, f"the paths are {', '.join(PATHS + STOP_PATHS)}")
        require_method(request, "POST")
        with self._memory.share() as share:
            intake = Intake(share, bound_service)
            try:
                reply = await self._route(request, intake)
            except (RequestRefused, ProtocolError, OSError):
                raise
            except Exception as bug:
                report_bug(bug)
                # No exporter retries a 500.
                raise try_later("a bug in runmeter kept the request from being stored") from None
        self._metrics.observe_items(request.path, reply.status, intake)
        return reply

    async def _route(self, request: Request, intake: Intake) -> Reply:
        if request.path == "/v1/metrics":
            # Some senders have one address for all signals, and would log an error for ever.
            async with read_body(request, self._memory, _otlp_limit(request)):
                return replies.success(request.path, request.content_type, 0, _NO_METRICS)
        self._outbox.require_destination()
        if request.path == "/v1/records":
            return await self._record(request, intake)
        if request.path == "/v1/calls":
            return await self._plain_calls(request, intake)
        return await self._export(request, intake)

    async def _export(self, request: Request, intake: Intake) -> Reply:
        try:
            async with read_body(request, self._memory, _otlp_limit(request)) as body:
                logs = request.path == "/v1/logs"
                await self._exports.read(body, request.content_type, intake, logs=logs)
        except RequestRefused as refusal:
            # An exporter now drops the batch. Nobody knows its size, so it counts as one event.
            if refusal.status in (400, 413):
                self._outbox.count_dropped(1)
            raise
        await self._store(intake)
        return replies.success(request.path, request.content_type, intake.rejected, intake.causes)

    async def _plain_calls(self, request: Request, intake: Intake) -> Reply:
        _require_json(request)
        async with read_body(request, self._memory, limits.MAX_CALLS_BYTES) as body:
            self._calls.read(body, intake)
        if intake.rejected and not intake.accepted:
            return _outcome(400, intake)
        await self._store(intake)
        return _outcome(200, intake)

    async def _store(self, intake: Intake) -> None:
        await self._outbox.store(intake.spans)
        # Only now, since a request that gets a 503 comes again.
        if intake.rejected:
            self._outbox.count_dropped(intake.rejected)

    async def _record(self, request: Request, intake: Intake) -> Reply:
        _require_json(request)
        async with read_body(request, self._memory, MAX_RECORD_BYTES) as body:
            # Within the block, whose share of the memory then stands for the record.
            await self._outbox.store(intake.spans, read_record(body, intake))
        return _outcome(200, intake)


def _outcome(status: int, intake: Intake) -> Reply:
    counts = {"accepted": intake.accepted, "rejected": intake.rejected}
    message = {"message": intake.causes} if intake.causes else {}
    return Reply(status, JSON, msgspec.json.encode({**counts, **message}) + b"\n")


# A web page cannot send either type without asking first, and gets no permission.
def _otlp_limit(request: Request) -> int:
    if request.content_type not in _OTLP_LIMITS:
        raise RequestRefused(415, f"Content-Type must be {PROTOBUF} or {JSON}")
    return _OTLP_LIMITS[request.content_type]


def _require_json(request: Request) -> None:
    if request.content_type != JSON:
        raise RequestRefused(415, f"Content-Type must be {JSON}")
