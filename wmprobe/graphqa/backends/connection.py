"""Reaching a server: the route that requests take, and many of them at a time."""

import asyncio
import ipaddress
import socket
import threading
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx

from wmprobe.errors import UserError
from wmprobe.graphqa.backends.base import Model
from wmprobe.graphqa.backends.responses import Transient

Item = TypeVar("Item")


class Connection(httpx.AsyncClient):
    """Requests to one server, with its key. None follows a redirect.

    The environment's proxy is passed over for this machine, and for a key over plain HTTP, which
    the proxy could read.
    """

    def __init__(self, model: Model, key: str) -> None:
        address = urlsplit(str(model.server))
        direct = is_this_machine(str(address.hostname)) or (key and address.scheme == "http")
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
        super().__init__(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(None, connect=min(model.timeout / 2, 10)),
            limits=limits,
            # httpx reads the proxy variables only when it is given no transport.
            transport=httpx.AsyncHTTPTransport(limits=limits) if direct else None,
        )
        self._model = model

    async def call(self, method: str, url: str, body: Any = None) -> httpx.Response:
        """httpx times each read by itself, so a server that trickles needs a deadline of ours."""
        try:
            async with asyncio.timeout(self._model.timeout):
                return await self.request(method, url, json=body)
        except TimeoutError:
            raise Transient(f"no whole answer within {self._model.timeout:g} s") from None
        except httpx.InvalidURL:
            raise UserError(f"{self._model.server} is not a usable address.") from None
        except httpx.HTTPError as error:
            raise Transient(f"{type(error).__name__}: {error}") from None


def is_this_machine(host: str) -> bool:
    """Whether a host is loopback by its spelling alone: no name is looked up."""
    host = host.rstrip(".")
    if host == "localhost" or host.endswith(".localhost"):
        return True
    try:
        # inet_aton also reads short forms, such as 127.1.
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except (ValueError, OSError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def as_they_arrive(
    work: Callable[[Callable[[Item], None]], Coroutine[Any, Any, None]],
) -> Generator[Item, None, None]:
    """What ``work`` hands to its argument, and then any error of its own.

    It runs on another thread, since a notebook has an event loop already. Closing the generator,
    as Ctrl-C does, cancels it.
    """
    arrived: SimpleQueue[Item | None] = SimpleQueue()
    loop = asyncio.new_event_loop()
    task = loop.create_task(work(arrived.put))

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))
            arrived.put(None)

    threading.Thread(target=run, daemon=True).start()
    try:
        yield from iter(arrived.get, None)
    finally:
        with suppress(RuntimeError):  # The work has ended, and its loop with it.
            loop.call_soon_threadsafe(task.cancel)
    task.result()
