"""Sharing one thread between batches, so that neither it nor PostgreSQL waits for the other."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import AbstractAsyncContextManager, aclosing
from time import monotonic
from typing import TypeVar

_PAUSE_INTERVAL_S = 0.001

T = TypeVar("T")


class Pacer:
    def __init__(self) -> None:
        # Batches that computed together would then all wait for PostgreSQL together.
        self._computing = asyncio.Lock()

    def through(self, items: Iterable[T]) -> AbstractAsyncContextManager[AsyncGenerator[T, None]]:
        """The items, with pauses in which another batch can send its next statement."""
        return aclosing(self._paced(items))

    async def _paced(self, items: Iterable[T]) -> AsyncGenerator[T, None]:
        async with self._computing:
            pause_at = monotonic() + _PAUSE_INTERVAL_S
            for item in items:
                yield item
                if monotonic() > pause_at:
                    await asyncio.sleep(0)
                    pause_at = monotonic() + _PAUSE_INTERVAL_S
