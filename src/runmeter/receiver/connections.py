"""HTTP/1.1 on sockets, with h11.

Ready-made servers read ahead on every connection, so their memory grows with the number of senders.
Here nothing leaves the kernel until a request that has its share of the memory asks for it.
"""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import TypeVar

import h11

from runmeter.receiver.limits import (
    BODY_TIMEOUT_S,
    IDLE_TIMEOUT_S,
    MAX_CONNECTIONS,
    MAX_HEAD_BYTES,
)
from runmeter.receiver.messages import JSON, Reply, Request

Handler = Callable[[Request], Awaitable[Reply]]
_Result = TypeVar("_Result")

_HEAD_READ_BYTES = 4096
_BODY_READ_BYTES = 64 * 1024
_LINGER_S = 10
_HEADERS_OF_STATUS = {
    401: [("WWW-Authenticate", 'Bearer realm="runmeter"')],
    503: [("Retry-After", "1")],
}
_NOT_HTTP = Reply(400, JSON, b'{"message":"not valid HTTP/1.1: gRPC and TLS are not served here"}')
# What is thrown away is read into here, by all connections.
_DISCARDED = bytearray(256 * 1024)


class Server:
    def __init__(self, listener: socket.socket, handler: Handler) -> None:
        self._listener = listener
        self._handler = handler
        self._tasks: set[asyncio.Task[None]] = set()
        # The connections with no request in progress, the longest idle first.
        self._idle: dict[asyncio.Task[None], None] = {}
        self._stopping = False

    @property
    def connections(self) -> int:
        return len(self._tasks)

    async def accept(self) -> None:
        self._listener.setblocking(False)
        while True:
            try:
                peer, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError:  # out of file descriptors, or the peer has left
                await self._make_room()
                continue
            task = asyncio.create_task(self._serve(peer))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            await asyncio.sleep(0)
            while len(self._tasks) > MAX_CONNECTIONS:
                await self._make_room()

    async def finish(self, timeout_s: float) -> None:
        """Let the requests in progress end, and hang up."""
        self._stopping = True
        self._listener.close()
        for task in self._idle:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout_s)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _make_room(self) -> None:
        """Connections that say nothing must not shut out the rest."""
        if len(self._idle) > 1:
            (oldest := next(iter(self._idle))).cancel()
            await asyncio.wait([oldest])
        else:
            await asyncio.sleep(0.01)

    async def _serve(self, peer: socket.socket) -> None:
        connection = _Connection(peer)
        with peer, suppress(OSError, h11.ProtocolError):
            try:
                while request := await self._while_idle(connection.next_request()):
                    reply = await self._handler(request)
                    # A sender that reads no replies is as good as idle.
                    if not await self._while_idle(connection.send(reply, last=self._stopping)):
                        break
            except h11.RemoteProtocolError:
                await connection.send(_NOT_HTTP, last=True)
            await self._while_idle(connection.linger())

    async def _while_idle(self, waiting: Awaitable[_Result]) -> _Result:
        task = asyncio.current_task()
        assert task
        self._idle[task] = None
        try:
            return await waiting
        finally:
            del self._idle[task]


class _Connection:
    def __init__(self, peer: socket.socket) -> None:
        self._peer = peer
        self._loop = asyncio.get_running_loop()
        self._http = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)
        self._method = ""
        self._has_body = False

    async def next_request(self) -> Request | None:
        async with asyncio.timeout(IDLE_TIMEOUT_S):
            head = await self._next_event(_HEAD_READ_BYTES)
        if not isinstance(head, h11.Request):
            return None
        if not head.http_version.startswith(b"1."):
            raise h11.RemoteProtocolError("only HTTP/1")
        headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
        self._method = head.method.decode()
        # A proxy in front might find the body's end elsewhere, and pass a request hidden in it.
        if "transfer-encoding" in headers and (
            "content-length" in headers or head.http_version == b"1.0"
        ):
            raise h11.RemoteProtocolError("the body's length is ambiguous")
        self._has_body = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"
        path, _, query = head.target.partition(b"?")
        return Request(self._method, path.decode("latin-1"), headers, self._chunks(), query)

    async def send(self, reply: Reply, *, last: bool) -> bool:
        """Return whether another request may follow."""
        http = self._http
        if not last and http.their_state is h11.SEND_BODY and not self._has_body:
            http.next_event()
        last = last or http.their_state is not h11.DONE
        headers = [
            ("Content-Type", reply.content_type),
            ("Content-Length", str(len(reply.body))),
            *_HEADERS_OF_STATUS.get(reply.status, ()),
            *reply.headers,
            *([("Connection", "close")] if last else ()),
        ]
        reason = HTTPStatus(reply.status).phrase
        data = http.send(h11.Response(status_code=reply.status, headers=headers, reason=reason))
        if self._method != "HEAD":
            data += http.send(h11.Data(reply.body))
        async with asyncio.timeout(BODY_TIMEOUT_S):
            await self._loop.sock_sendall(self._peer, data + http.send(h11.EndOfMessage()))
        if not last:
            http.start_next_cycle()
        return not last

    async def linger(self) -> None:
        """Hanging up on unread data resets the connection, and the sender might miss the reply."""
        if self._http.their_state not in (h11.SEND_BODY, h11.ERROR):
            return
        del self._http
        self._peer.shutdown(socket.SHUT_WR)
        async with asyncio.timeout(_LINGER_S):
            while await self._loop.sock_recv_into(self._peer, _DISCARDED):
                await asyncio.sleep(0)

    async def _chunks(self) -> AsyncIterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            go_on = h11.InformationalResponse(status_code=100, headers=[])
            await self._loop.sock_sendall(self._peer, self._http.send(go_on))
        while isinstance(event := await self._next_event(_BODY_READ_BYTES), h11.Data):
            yield event.data

    async def _next_event(self, read_bytes: int) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            # A read returns at once while there is data, and would never give others a turn.
            await asyncio.sleep(0)
            self._http.receive_data(await self._loop.sock_recv(self._peer, read_bytes))
        return event
