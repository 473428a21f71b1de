"""A fake server for the clients' tests. It answers as its script says, or when the test tells it to."""

import json
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import numpy as np
import zmq

from tests.support.waiting import PATIENCE

Json = dict[str, Any]
Messages = list[tuple[Json, list[bytes]]]
"""An answer: the header and the frames of each of its messages."""

PATCHES = 4  # in each successful request
HOLD: Messages = []


def final(frames: Sequence[bytes] = (bytes(8),), **item: Any) -> Messages:
    """A final answer with one item, which is a vector of two floats unless `item` says otherwise."""
    items = [{"shape": [2], "dtype": "f32", "grid_thw": [1, 1, PATCHES], **item}]
    return [({"numerics": "scripted", "timing_ms": {}, "items": items}, list(frames))]


def success(*values: float, **item: Any) -> Messages:
    return final([np.array(values, "<f4").tobytes()], **{"shape": [len(values)], **item})


def part(first_row: int, *values: float) -> Messages:
    """Rows of one value each."""
    header = {"more": True, "item": 0, "first_row": first_row, "shape": [len(values), 1], "dtype": "f32"}
    return [(header, [np.array(values, "<f4").tobytes()])]


def failure(code: str, **fields: Any) -> Messages:
    return [({"error": {"code": code, "message": f"scripted {code}", **fields}}, [])]


@dataclass
class Received:
    peer: bytes
    header: Json
    payloads: list[bytes]

    @property
    def op(self) -> str:
        return str(self.header.get("op", "embed"))


class ScriptedServer:
    """Answers `info` and `cancel` by itself. Each `embed` takes the script's next answer; the last repeats.

    `facts` are the fields of its `info`, among which `fingerprints` gives it named models.
    A test may change them, and the script, between requests.
    """

    def __init__(
        self,
        endpoint: str,
        *script: Messages,
        frozen: bool = False,
        secret_key: bytes | None = None,
        **facts: Any,
    ) -> None:
        limits = {"max_items": 2, "max_request_bytes": 1000}
        self.facts: Json = {"fingerprint": "A", "limits": limits, "queued_patches": 0, **facts}
        self.script = list(script or [success(1)])
        self.endpoint = endpoint
        self._secret_key = secret_key
        self._lock = threading.Lock()
        self.start(frozen=frozen)

    def start(self, *, frozen: bool = False) -> None:
        """Starts it, or starts it afresh on the same endpoint after `stop`."""
        self._received: list[Received] = []
        self._frozen = frozen
        self._backlog: list[Received] = []
        self._held: dict[tuple[bytes, str], Received] = {}
        self._tasks: SimpleQueue[tuple[Callable[[], None], Future[None]]] = SimpleQueue()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        if self._secret_key:
            self._socket.curve_server, self._socket.curve_secretkey = True, self._secret_key
        self._socket.bind(self.endpoint)
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Closes its connections without a word, as a crash would."""
        self._stop.set()
        self._thread.join()
        self._context.destroy(0)

    @property
    def received(self) -> list[Received]:
        """Every message since the last `start` or `forget`, in order."""
        with self._lock:
            return list(self._received)

    def forget(self) -> None:
        with self._lock:
            self._received.clear()

    def of_op(self, op: str) -> list[Received]:
        return [message for message in self.received if message.op == op]

    @property
    def embeds(self) -> list[Received]:
        return self.of_op("embed")

    def freeze(self) -> None:
        """It still records messages, but acts on them only after `thaw`."""
        self._frozen = True

    def thaw(self) -> None:
        def catch_up() -> None:
            self._frozen = False
            while self._backlog:
                self._handle(self._backlog.pop(0))

        self._in_thread(catch_up)

    def answer(self, request: Received, messages: Messages) -> None:
        """Answers a request that the script held."""
        self._in_thread(lambda: self._send(request, messages))

    def _in_thread(self, task: Callable[[], None]) -> None:
        done: Future[None] = Future()
        self._tasks.put((task, done))
        done.result(PATIENCE)

    def _send(self, request: Received, messages: Messages) -> None:
        key = request.peer, request.header.get("id", "")
        self._held[key] = request
        for fields, frames in messages:
            usual = {name: self.facts[name] for name in ("fingerprint", "queued_patches")}
            header = {"v": 1, "id": request.header.get("id"), **usual, **fields}
            self._socket.send_multipart([request.peer, json.dumps(header).encode(), *frames])
            if not fields.get("more"):
                self._held.pop(key, None)

    def _handle(self, request: Received) -> None:
        model, models = request.header.get("model"), self.facts.get("fingerprints", {})
        if model is not None and model not in models:
            self._send(request, failure("bad_request", message=f"use {' or '.join(models)}"))
        elif request.op == "info":
            named = {"model": model, "fingerprint": models[model]} if model else {}
            self._send(request, [(self.facts | named, [])])
        elif request.op == "cancel":
            target = self._held.get((request.peer, request.header["target"]))
            self._send(request, [({"matched": int(bool(target))}, [])])
            if target:
                self._send(target, failure("cancelled"))
        else:
            self._send(request, self.script.pop(0) if len(self.script) > 1 else self.script[0])

    def _receive(self) -> None:
        peer, header, *payloads = self._socket.recv_multipart()
        request = Received(peer, json.loads(header), payloads)
        with self._lock:  # so that a test sees a request's record and its answer together, or neither
            self._received.append(request)
            if self._frozen:
                self._backlog.append(request)
            else:
                self._handle(request)

    def _run(self) -> None:
        while not self._stop.is_set():
            if self._socket.poll(2):
                self._receive()
            while not self._tasks.empty():
                task, done = self._tasks.get()
                task()
                done.set_result(None)
