"""Pydantic AI sends the requests of many runs in one batch. Each is a pending call of its own run.

The SDK's hook would give them all to the run that happened to fill the batch, so it is left to see
only the results.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runmeter.producers.api.run import Run
from runmeter.producers.host.values import time_ms
from runmeter.producers.integrations.attempts import counted_elsewhere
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
    began_at_ms = time_ms()
    try:
        with counted_elsewhere():
            batch = await model.batch_create(requests)
    except BaseException as error:
        call_shielded(_count, options, model, requests, began_at_ms, error)
        raise
    call_shielded(_count, options, model, requests, began_at_ms, batch)
    return batch


def _count(
    options: Options, model: Any, requests: Sequence[Any], began_at_ms: int, outcome: Any
) -> None:
    """`outcome` is the batch, or the error that came instead."""
    served = requested_model(model)
    provider = options.provider or served.provider
    error = outcome if isinstance(outcome, BaseException) else None
    for request in requests:
        owner = getattr(request.body, "run", None)
        run = owner or options.meter.run(provider)
        call = run.model_call(provider, served.model, service_tier="batch", at_ms=began_at_ms)
        call.attach_request(is_regional=has_regional_surcharge(served.address, served.model))
        if error is None:
            # The id that the readers in `routes/` give its result.
            call.pending(f"{outcome.id}/{request.custom_id}")
        call.end(error)
        if owner is None:
            run.end(error)
