"""A server in a process of its own, and clients written from docs/protocol.md alone."""

from __future__ import annotations

import json
import mmap
import os
import re
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import zmq

from tests.support.api import Connection
from tests.support.program import BUILD, GOLDEN, PICTURES, PROGRAM, ROOT, environment, fovea
from tests.support.waiting import PATIENCE, wait_until

MOCK_ROW = 16384  # bytes in each row of the mock engine's results

WIDE = (PICTURES / "wide.jpg").read_bytes()
ODD = (PICTURES / "odd.png").read_bytes()
GREY = (PICTURES / "grey.png").read_bytes()


def refusal(*arguments: object, wrapper: Sequence[str] = ()) -> str:
    """What `fovea serve` says as it fails to start."""
    usual = ["--model", GOLDEN / "models" / "vit", "--bind=tcp://127.0.0.1:0"]
    run = fovea("serve", *usual, *arguments, code=None, wrapper=wrapper)
    assert run.returncode > 0 and "ready on" not in run.stderr
    return run.stderr


def documented(page: str, index: int) -> str:
    """One of a page's Python examples."""
    return str(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[index])


@dataclass
class Reply:
    header: dict[str, Any]
    frames: list[bytes]

    @property
    def code(self) -> str:
        return str(self.header.get("error", {}).get("code", "ok"))

    @property
    def message(self) -> str:
        return str(self.header["error"]["message"])

    @property
    def item_codes(self) -> list[str]:
        return [item.get("error", {}).get("code", "ok") for item in self.header["items"]]

    def array(self, index: int = 0) -> npt.NDArray[np.float32]:
        item, frame = self.header["items"][index], self.frames[index]
        if item["dtype"] == "bf16":
            frame = (np.frombuffer(frame, "<u2").astype("<u4") << 16).tobytes()
        values = np.frombuffer(frame, "<f2" if item["dtype"] == "f16" else "<f4")
        return values.astype(np.float32).reshape(item["shape"])


class Client:
    def __init__(self, endpoint: str, kind: int, options: dict[str, int | bytes]) -> None:
        self.socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        for name, value in {"linger": 0, "rcvtimeo": PATIENCE * 1000, **options}.items():
            setattr(self.socket, name, value)
        self.socket.connect(endpoint)

    def send(self, *payloads: bytes, **fields: object) -> None:
        self.socket.send_multipart([json.dumps({"v": 1} | fields).encode(), *payloads])

    def receive(self) -> Reply:
        header, *frames = self.socket.recv_multipart()
        return Reply(json.loads(header), frames)

    def ask(self, *payloads: bytes, **fields: object) -> Reply:
        self.send(*payloads, **fields)
        return self.receive()

    def ask_in_parts(self, *payloads: bytes, **fields: object) -> tuple[list[Reply], Reply]:
        self.send(*payloads, parts=True, **fields)
        parts = []
        while (reply := self.receive()).header.get("more"):
            parts.append(reply)
        return parts, reply

    def collect(self, count: int) -> dict[str, Reply]:
        """The next replies by id, none of which may come twice."""
        replies = {reply.header["id"]: reply for reply in (self.receive() for _ in range(count))}
        assert len(replies) == count
        return replies

    def sync(self) -> None:
        """Returns once the server has read all that was sent, none of which may be answered yet."""
        assert self.ask(op="info", id="sync").header["id"] == "sync"

    def close(self) -> None:
        self.socket.close()


class Region:
    def __init__(self, address: str) -> None:
        self.connection = socket.socket(socket.AF_UNIX)
        self.connection.settimeout(PATIENCE)
        self.connection.connect(re.sub("^@", "\0", address))
        name, (self.fd,), _, _ = socket.recv_fds(self.connection, 32, 1)
        self.name = name.decode()

    def read(self, reply: Reply, index: int, size: int) -> bytes:
        offset = reply.header["items"][index]["offset"]
        with mmap.mmap(self.fd, reply.header["shm_bytes"], prot=mmap.PROT_READ) as memory:
            return memory[offset : offset + size]

    def close(self) -> None:
        if self.connection.fileno() >= 0:
            self.connection.close()
            os.close(self.fd)


class Server:
    """`fovea serve` on a golden model or an absolute path, or on the mock engine if the model is "mock"."""

    def __init__(
        self, log: Path, model: str, settings: dict[str, object], wrapper: Sequence[str] = ()
    ) -> None:
        command = [*wrapper, *([f"{BUILD}/bin/fovea-mock"] if model == "mock" else [str(PROGRAM), "serve"])]
        usual = {"bind": "tcp://127.0.0.1:0", "http": "127.0.0.1:0", "device": "cpu", "threads": 2}
        command += ["--model", str(GOLDEN / "models" / model)]
        command += [f"--set={key}={value}" for key, value in (usual | settings).items()]
        with log.open("w") as file:
            self.process = subprocess.Popen(command, stderr=file, env=environment())
        self.log_path = log
        self.opened: list[Client | Connection | Region] = []
        self.expected_status = 0

    def wait_ready(self) -> None:
        wait_until(lambda: "ready on" in self.log or self.process.poll() is not None)
        self.endpoint = self.logged(r"ready on (\S+) after \d+ ms")

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def logged(self, pattern: str) -> str:
        match = re.search(pattern, self.log)
        assert match, self.log
        return match[1]

    def client(self, kind: int = zmq.DEALER, **options: int | bytes) -> Client:
        client = Client(self.endpoint, kind, options)
        self.opened.append(client)
        return client

    def api(self, key: str | None = None) -> Connection:
        connection = Connection(self.logged(r"API on http://(\S+)"), key)
        self.opened.append(connection)
        return connection

    def region(self) -> Region:
        client = self.client()
        region = Region(client.ask(op="info").header["shm_socket"])
        client.close()
        self.opened.append(region)
        return region

    def get(self, path: str) -> tuple[int, str]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(self.logged(r"metrics on ([\w:/.]+)") + path, timeout=PATIENCE) as page:
                return page.status, page.read().decode()
        except urllib.error.HTTPError as page:
            return page.code, page.read().decode()

    def metric(self, name: str) -> float:
        lines = (line.split(" ") for line in self.get("/metrics")[1].splitlines())
        return next(float(words[1]) for words in lines if words[0] == f"fovea_{name}")

    def memory(self, name: str) -> int:
        """The bytes in a line of /proc/PID/status, such as VmRSS."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"{name}:\s+(\d+) kB", status)[0]) * 1024

    def hang_up(self) -> None:
        while self.opened:
            self.opened.pop().close()

    def end_with(self, number: signal.Signals) -> None:
        """Sends the signal and waits for the exit, whose status is then no failure."""
        self.process.send_signal(number)
        self.expected_status = self.process.wait(PATIENCE)

    def stop(self) -> None:
        """A sanitizer's finding shows here, in the exit status."""
        self.hang_up()
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(PATIENCE) == self.expected_status, self.log
        finally:
            self.process.kill()


@contextmanager
def serving(
    log: Path, model: str, settings: dict[str, object], ready: bool = True, wrapper: Sequence[str] = ()
) -> Iterator[Server]:
    """A server for the length of the block, which must then stop cleanly."""
    server = Server(log, model, settings, wrapper)
    try:
        if ready:
            server.wait_ready()
        yield server
    finally:
        server.stop()
