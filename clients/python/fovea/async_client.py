"""The client for asyncio."""

from __future__ import annotations

import asyncio
import weakref
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ._call import Series
from ._fleet import Fleet
from .arrays import Embedding, Part, Plan
from .client import DEFAULT_CONCURRENCY, DEFAULT_ENDPOINT, check_many, outcome, submit_leniently, submit_many
from .errors import Error
from .media import Media
from .options import Connection, Options

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


async def _each(inputs: Iterable[Media] | AsyncIterable[Media]) -> AsyncIterator[Media]:
    if isinstance(inputs, AsyncIterable):
        async for media in inputs:
            yield media
    else:
        for media in inputs:
            yield media


async def _outcome(future: Future[Embedding]) -> Embedding | Error:
    with suppress(Error):
        await asyncio.wrap_future(future)
    return outcome(future)


class AsyncClient:
    """`Client`'s arguments and methods, for coroutines. Cancelling a task cancels its request."""

    def __init__(self, endpoints: str | Sequence[str] = DEFAULT_ENDPOINT, **settings: Unpack[Connection]):
        self._fleet = Fleet(endpoints, settings)
        weakref.finalize(self, self._fleet.stop)

    async def __aenter__(self) -> Self:
        await self._connected()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await asyncio.to_thread(self._fleet.close)

    async def _connected(self) -> None:
        if not self._fleet.ready.done():
            await asyncio.shield(asyncio.wrap_future(self._fleet.ready))
        self._fleet.ready.result()

    async def _start(self, submit: Callable[..., Future[Any]], *arguments: object) -> Future[Any]:
        """Files are read in another thread, so that the loop never waits for a disk."""
        await self._connected()
        reading = asyncio.get_running_loop().run_in_executor(None, submit, *arguments)
        try:
            return await asyncio.shield(reading)
        except asyncio.CancelledError:
            reading.add_done_callback(lambda done: done.exception() or done.result().cancel())
            raise

    async def _ask(self, op: str, media: Media | None, options: Options) -> Any:
        return await asyncio.wrap_future(await self._start(self._fleet.submit, op, media, options))

    async def info(self, model: str | None = None) -> dict[str, Any]:
        return dict(await self._ask("info", None, {} if model is None else {"model": model}))

    async def embed(self, media: Media, **options: Unpack[Options]) -> Embedding:
        embedding: Embedding = await self._ask("embed", media, options)
        return embedding

    async def embed_many(
        self, inputs: Iterable[Media], **options: Unpack[Options]
    ) -> list[Embedding | Error]:
        return list(await asyncio.wrap_future(await self._start(submit_many, self._fleet, inputs, options)))

    async def plan(self, media: Media, **options: Unpack[Options]) -> Plan:
        plan: Plan = await self._ask("plan", media, options)
        return plan

    async def map(
        self,
        inputs: Iterable[Media] | AsyncIterable[Media],
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        **options: Unpack[Options],
    ) -> AsyncIterator[Embedding | Error]:
        check_many(inputs, concurrency)
        window: deque[Future[Embedding]] = deque()
        series = Series()
        try:
            async for media in _each(inputs):
                window.append(await self._start(submit_leniently, self._fleet, media, options, series))
                while window and (len(window) == concurrency or window[0].done()):
                    yield await _outcome(window.popleft())
            while window:
                yield await _outcome(window.popleft())
        finally:
            for future in window:
                future.cancel()

    async def parts(self, media: Media, **options: Unpack[Options]) -> AsyncIterator[Part]:
        loop = asyncio.get_running_loop()
        parts: asyncio.Queue[Part | None] = asyncio.Queue()

        def put(part: Part | None) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(parts.put_nowait, part)

        future = await self._start(self._fleet.submit, "embed", media, options, put)
        future.add_done_callback(lambda _: put(None))
        try:
            while part := await parts.get():
                yield part
            future.result()
        finally:
            future.cancel()
