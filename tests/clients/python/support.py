"""Servers for the Python client's tests: real ones, and a scripted one for what a real one seldom does."""

import io
import json
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import zmq
from numpy.typing import NDArray
from PIL import Image

import fovea
from tests.support.program import PROGRAM

Json = dict[str, Any]
Messages = list[tuple[Json, list[bytes]]]


def serve(model: Path, **settings: object) -> fovea.Server:
    return fovea.Server(model, program=PROGRAM, device="cpu", threads=1, **settings)


def noise(*shape: int, seed: int = 0) -> NDArray[np.uint8]:
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def file_of(image: Image.Image, kind: str = "PNG", **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def animation(count: int, milliseconds: int = 100) -> tuple[bytes, list[NDArray[np.uint8]]]:
    """A GIF, and its frames."""
    frames = [noise(64, 96, seed=seed) for seed in range(count)]
    first, *rest = (Image.fromarray(frame) for frame in frames)
    return file_of(first, "GIF", save_all=True, append_images=rest, duration=milliseconds), frames


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


def success(*values: float, **fields: Any) -> Messages:
    item = {"shape": [len(values)], "dtype": "f32", "grid_thw": [1, 2, 2], **fields}
    header = {"fingerprint": "A", "numerics": "mock", "timing_ms": {}, "items": [item]}
    return [(header, [np.array(values, "<f4").tobytes()])]


def failure(code: str, **fields: Any) -> Messages:
    return [({"error": {"code": code, "message": f"scripted {code}", **fields}}, [])]


class ScriptedServer:
    """Answers `info` by itself. Each other request takes the script's next entry; the last repeats."""

    def __init__(self, *script: Messages, endpoint: str = "tcp://127.0.0.1:0", **info: Any) -> None:
        self.script = list(script or [success(1)])
        self.info: Json = {"fingerprint": "A", "limits": {}, "queued_patches": 0, **info}
        self.requests: list[Json] = []
        self.silent = False
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.bind(endpoint)
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._context.destroy(1000)

    def _answers(self, request: Json) -> Messages:
        if request["op"] == "info":
            return [] if self.silent else [(self.info, [])]
        self.requests.append(request)
        if request["op"] == "cancel":
            return [({"matched": 1}, [])]
        return self.script.pop(0) if len(self.script) > 1 else self.script[0]

    def _run(self) -> None:
        while not self._stop.is_set():
            if self._socket.poll(5):
                peer, header, *_ = self._socket.recv_multipart()
                request = json.loads(header)
                for fields, frames in self._answers(request):
                    reply = json.dumps({"v": 1, "id": request["id"], **fields}).encode()
                    self._socket.send_multipart([peer, reply, *frames])
