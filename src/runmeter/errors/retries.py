"""Retrying through an outage."""

import logging
import time

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from runmeter.errors import Unavailable

_MAX_DELAY_S = 5
_LOG_INTERVAL_S = 60

log = logging.getLogger("runmeter")


def until_available() -> AsyncRetrying:
    """Retry on `Unavailable` for ever, with a capped, jittered delay and a log line a minute."""
    quiet_until = 0.0

    def report(state: RetryCallState) -> None:
        nonlocal quiet_until
        if state.outcome and time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + _LOG_INTERVAL_S
            log.warning(
                "op=usage_persist status=failed attempt=%d cause=%s",
                state.attempt_number,
                state.outcome.exception(),
            )

    return AsyncRetrying(
        retry=retry_if_exception_type(Unavailable),
        wait=wait_random_exponential(multiplier=0.1, max=_MAX_DELAY_S),
        before_sleep=report,
    )
