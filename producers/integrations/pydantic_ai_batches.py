"""Pydantic AI sends the requests of many runs in one batch. Each is a pending call of its own run.

The SDK's hook would give them all to the run that happened to fill the batch, so it is left to see
only the results.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from runmeter.producers.api.run import Run
from runmeter.producers.host.values import time_ms
from runmeter.producers.integrations.attempts import Attempt, counted_elsewhere
from runmeter.producers.integrations.options import Options
from runmeter.producers.integrations.pydantic_ai_usage import requested_model
from runmeter.producers.integrations.shield import call_shielded, shielded
from runmeter.producers.readers.providers import has_regional_surcharge


class _OwnedBody(str):
    """Of an encoded request, only the body reaches the batch unchanged."""

    run: Run

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


@shielded
def owned_by(run: Run, request: Any) -> Any:
    body = _OwnedBody(request.body)
    body.run = run
    return replace(request, body=body)


async def create_batch(options: Options, model: Any, requests: Sequence[Any]) -> Any:
    if not any(isinstance(request.body, _OwnedBody) for request in requests):
        return await model.batch_create(requests)
    attempts: list[Attempt] = []
    count = partial(_count, options, model, requests, time_ms(), attempts)
    try:
        with counted_elsewhere(attempts):
            batch = await model.batch_create(requests)
    except BaseException as error:
        if attempts:
            call_shielded(count, error)
        raise
    call_shielded(count, batch)
    return batch


def _count(
    options: Options,
    model: Any,
    requests: Sequence[Any],
    began_at_ms: int,
    attempts: list[Attempt],
    outcome: Any,
) -> None:
    """`outcome` is the batch, or the error that came instead."""
    served, sent = requested_model(model), attempts[-1].routed.request if attempts else None
    # The results will come under the provider that the SDK's hook has found.
    provider = sent.provider if sent else options.provider or served.provider
    error = outcome if isinstance(outcome, BaseException) else None
    is_regional = has_regional_surcharge(served.address, served.model)
    for request in requests:
        owner = getattr(request.body, "run", None)
        run = owner or options.meter.run(provider)
        call = run.model_call(provider, served.model, service_tier="batch", at_ms=began_at_ms)
        call.attach_request(is_regional=is_regional)
        if error is None:
            call.pending(f"{outcome.id}/{request.custom_id}")
        elif all(attempt.was_refused_for_free for attempt in attempts):
            call.not_billed()
        call.end(error)
        if owner is None:
            run.end(error)
