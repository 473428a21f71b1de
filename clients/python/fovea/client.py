"""The blocking client."""

from __future__ import annotations

import errno
import io
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from ._call import Call, Series
from ._fleet import Fleet
from .arrays import Embedding, Part, Plan
from .errors import BadMedia, Error
from .media import Item, Media
from .options import Connection, Options

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5555"
DEFAULT_CONCURRENCY = 32
T = TypeVar("T")
_EXHAUSTED = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


def _result(future: Future[T]) -> T:
    try:
        return future.result()
    finally:
        future.cancel()  # on Ctrl-C, the server need not go on


def check_many(inputs: object, concurrency: int = 1) -> None:
    if isinstance(inputs, (str, bytes, io.IOBase)):
        raise TypeError("map() and embed_many() take an iterable of inputs: use embed() for one")
    if concurrency < 1:
        raise ValueError(f"concurrency is {concurrency}: expected at least 1")


def _read_leniently(fleet: Fleet, media: Media) -> Item | Error:
    """An input that cannot be read gives an error, as if it could not be decoded."""
    try:
        return fleet.read(media)
    except Exception as error:  # Pillow, and whatever else an input comes from, has exceptions of its own
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in _EXHAUSTED):
            raise  # the process is at fault, and the input may be good
        fault = error if isinstance(error, Error) else BadMedia(str(error))
        fault.of_item = True
        return fault


def submit_leniently(fleet: Fleet, media: Media, options: Options, series: Series) -> Future[Embedding]:
    item = _read_leniently(fleet, media)
    if isinstance(item, Item):
        return fleet.start(Call("embed", [item], fleet.with_model(options), series=series))
    failed: Future[Embedding] = Future()
    failed.set_exception(item)
    return failed


def submit_many(fleet: Fleet, inputs: Iterable[Media], options: Options) -> Future[list[Embedding | Error]]:
    check_many(inputs)
    items = [_read_leniently(fleet, media) for media in inputs]
    call = Call("embed", items, fleet.with_model(options), many=True)
    if call.payloads:
        return fleet.start(call)
    call.future.set_result(items)  # none could be read
    return call.future


def outcome(future: Future[Embedding]) -> Embedding | Error:
    """Waits for the result. An error that concerns only this input is returned, and any other is raised."""
    try:
        return _result(future)
    except Error as error:
        if error.of_item:
            return error
        raise


class Client:
    """Talks to one server or to several replicas, and may be shared between threads.

    `endpoints` is a list, or a string with commas. A host name stands for all its addresses. A request goes
    to the least loaded replica, and to another if that is busy or is lost. docs/retries.md has the rules.
    """

    def __init__(self, endpoints: str | Sequence[str] = DEFAULT_ENDPOINT, **settings: Unpack[Connection]):
        self._fleet = Fleet(endpoints, settings)
        weakref.finalize(self, self._fleet.stop)
        self._fleet.ready.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Unanswered requests fail with `Cancelled`."""
        self._fleet.close()

    def info(self, model: str | None = None) -> dict[str, Any]:
        """The client's model or the one named, its fingerprint, and a server's limits and load."""
        return dict(_result(self._fleet.submit("info", None, {"model": model})))

    def embed(self, media: Media, **options: Unpack[Options]) -> Embedding:
        return _result(self.submit(media, **options))

    def embed_many(self, inputs: Iterable[Media], **options: Unpack[Options]) -> list[Embedding | Error]:
        """Embeds several inputs in one request, within the server's limits. A bad one gives its error."""
        return _result(submit_many(self._fleet, inputs, options))

    def submit(self, media: Media, **options: Unpack[Options]) -> Future[Embedding]:
        """Returns as soon as the input is read or copied. Cancelling the future cancels the request.

        The future's callbacks run in the client's thread: they must be brief, and never wait for a result.
        """
        return self._fleet.submit("embed", media, options)

    def plan(self, media: Media, **options: Unpack[Options]) -> Plan:
        """The shape, grid and timestamps that `embed` would give, without encoding anything."""
        future: Future[Plan] = self._fleet.submit("plan", media, options)
        return _result(future)

    def map(
        self, inputs: Iterable[Media], *, concurrency: int = DEFAULT_CONCURRENCY, **options: Unpack[Options]
    ) -> Iterator[Embedding | Error]:
        """Embeds any number of inputs, in order, reading at most `concurrency` ahead.

        A bad input yields its error. Any other failure is raised. Each answer restarts the `timeout` of the
        inputs that still wait.
        """
        check_many(inputs, concurrency)
        window: deque[Future[Embedding]] = deque()
        series = Series()
        try:
            for media in inputs:
                window.append(submit_leniently(self._fleet, media, options, series))
                while window and (len(window) == concurrency or window[0].done()):
                    yield outcome(window.popleft())
            while window:
                yield outcome(window.popleft())
        finally:
            for future in window:
                future.cancel()

    def parts(self, media: Media, **options: Unpack[Options]) -> Iterator[Part]:
        """Yields a long video's rows as they are finished. Joined, they are the array that `embed` gives."""
        parts: SimpleQueue[Part | None] = SimpleQueue()
        future = self._fleet.submit("embed", media, options, parts.put)
        future.add_done_callback(lambda _: parts.put(None))
        try:
            while part := parts.get():
                yield part
            future.result()
        finally:
            future.cancel()
