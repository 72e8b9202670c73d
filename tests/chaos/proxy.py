"""A loopback proxy for HTTP that spoils chosen answers."""

import asyncio
import contextlib
import json
import re
import threading
from urllib.parse import urlsplit

_REQUEST = re.compile(rb"(?:GET|POST|PUT|PATCH|DELETE) /\S* HTTP/1\.1\r\n")
_GONE = {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "message": "too old"}
_IMPOSTORS = (
    (b"200 OK", b"text/html", b"<html>Please sign in</html>"),
    (b"200 OK", b"application/json", b"{}"),
    (b"502 Bad Gateway", b"text/html", b"<html>\xff\x00</html>"),
)


class Mischief:
    """Spoils `times` requests in a row, after `skip` good ones. `share` says how far into the answer.

    "cut" and "stall" stop the answer there, after the server has acted. "garble" overwrites some of it, or answers
    in the server's place. A function is called there instead.
    """

    def __init__(self, how, skip, times, share):
        self.how, self.skip, self.times, self.share = how, skip, times, share
        self.fired = False

    def claims(self):
        self.skip -= 1
        return -self.times <= self.skip < 0


class FaultProxy:
    """Listens without TLS. With `trust`, an SSL context, it speaks TLS to the server."""

    def __init__(self, upstream, trust=None):
        self._port, self._trust = urlsplit(upstream).port, trust
        self.mischief = None
        self.requests = 0
        self.watches = set()  # the clients whose watch has begun
        self.withhold_events = False

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._listen(listening),), daemon=True)
        self._thread.start()
        listening.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def expire_watches(self):
        """End each watch as the API server does when its version has been compacted away."""

        async def expire():
            event = json.dumps({"type": "ERROR", "object": _GONE}).encode() + b"\n"
            for client in self.watches:
                client.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(event), event))
                client.close()
            self.withhold_events = False

        asyncio.run_coroutine_threadsafe(expire(), self._loop).result()

    async def _listen(self, listening):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        listening.set()
        await self._closing.wait()
        server.close()

    async def _serve(self, from_client, client):
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(client):
            from_server, server = await asyncio.open_connection("127.0.0.1", self._port, ssl=self._trust)
            exchange = _Exchange(self, client, server)
            pumps = [asyncio.create_task(it) for it in (exchange.ask(from_client), exchange.answer(from_server))]
            try:
                await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
            finally:
                self.watches.discard(client)
                server.close()
                for pump in pumps:
                    pump.cancel()
                await asyncio.gather(*pumps, return_exceptions=True)


class _Exchange:
    """One connection. Either direction's end closes both."""

    def __init__(self, proxy, client, server):
        self._proxy, self._client, self._server = proxy, client, server
        self._due, self._is_watch = None, False

    async def ask(self, from_client):
        while data := await from_client.read(1 << 16):
            if line := _REQUEST.match(data):
                self._proxy.requests += 1
                mischief, self._is_watch = self._proxy.mischief, b"watch=true" in line[0]
                self._due = mischief if mischief and mischief.claims() else None
                if self._due and mischief.how == "garble" and mischief.share < 0.5:
                    await self._impersonate(mischief, from_client)
                    return
            self._server.write(data)

    async def answer(self, from_server):
        while data := await from_server.read(1 << 16):
            if self._client in self._proxy.watches and self._proxy.withhold_events:
                continue
            if self._is_watch:
                self._proxy.watches.add(self._client)
            mischief, self._due = self._due, None
            if mischief is None:
                self._client.write(data)
            elif not await self._spoil(mischief, data, from_server):
                return

    async def _spoil(self, mischief, data, from_server):
        """Whether the connection goes on."""
        if data.endswith(b"\r\n\r\n") and not self._is_watch:  # only the headers so far
            with contextlib.suppress(TimeoutError):
                data += await asyncio.wait_for(from_server.read(1 << 16), 0.2)
        mischief.fired = True
        if mischief.how == "garble":
            at = int((mischief.share * 2 - 1) * len(data))
            self._client.write(data[:at] + b"\xff" * len(data[at : at + 8]) + data[at + 8 :])
            return True
        self._client.write(data[: int(mischief.share * len(data))])
        if callable(mischief.how):
            mischief.how()
        while mischief.how == "stall" and self._proxy.mischief is mischief:
            await asyncio.sleep(0.05)
        return False

    async def _impersonate(self, mischief, from_client):
        mischief.fired = True
        status, kind, body = _IMPOSTORS[int(mischief.share * 2 * len(_IMPOSTORS))]
        head = b"HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
        self._client.write(head % (status, kind, len(body)) + body)
        while await from_client.read(1 << 16):
            pass
