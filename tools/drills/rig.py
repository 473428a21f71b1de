"""What the drills share: servers, their costs, and traffic that accounts for every request."""

import io
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import zmq
from PIL import Image

from tests.support.program import cpu_seconds
from tests.support.server import Client, Reply, Server, serving
from tests.support.waiting import PATIENCE

Findings = Iterator[tuple[bool, str]]  # whether a bound was kept, and the figures


@contextmanager
def running_on(cores: set[int]) -> Iterator[None]:
    """Moves this thread, and whatever it starts meanwhile."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@dataclass
class Rig:
    folder: Path
    model: Path
    second_model: Path
    device: str
    seconds: float
    requests: int
    server_cores: set[int]

    @contextmanager
    def serve(self, model: str = "", wrapper: Sequence[str] = (), **settings: object) -> Iterator[Server]:
        usual = {"device": self.device, "threads": "auto"}
        with ExitStack() as stack:
            with running_on(self.server_cores):
                server = stack.enter_context(
                    serving(self.folder / "log", model or str(self.model), usual | settings, wrapper=wrapper)
                )
            yield server

    @contextmanager
    def apart(self) -> Iterator["Rig"]:
        """Keeps the clients to one core and servers to the others, if there are two and they share them."""
        own = os.sched_getaffinity(0)
        if len(own) < 2 or not own & self.server_cores:
            yield self
            return
        with running_on({min(own)}):
            yield replace(self, server_cores=self.server_cores - {min(own)})


Drill = Callable[[Rig], Findings]


@cache
def picture(width: int = 640, height: int = 480, kind: str = "JPEG", **options: object) -> bytes:
    coarse = np.random.default_rng(0).integers(0, 256, (height // 16 + 1, width // 16 + 1, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize((width, height)).save(file, kind, **options)
    return file.getvalue()


def busy_seconds(cores: set[int]) -> float:
    """The time that these cores have spent on any process, or that the hypervisor has taken from them."""
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    names = {f"cpu{core}" for core in cores}
    ticks = sum(int(row[column]) for row in rows if row[0] in names for column in (1, 2, 3, 6, 7, 8))
    return ticks / os.sysconf("SC_CLK_TCK")


@dataclass
class Answer:
    sent: float
    received: float
    tag: str
    reply: Reply


class Traffic:
    """Sends one picture again and again, over the clients in turn."""

    def __init__(self, clients: Sequence[Client]) -> None:
        self.clients = {client.socket: client for client in clients}
        self.turns = list(clients)
        self.poller = zmq.Poller()
        for socket in self.clients:
            self.poller.register(socket, zmq.POLLIN)
        self.pending: dict[tuple[Client, str], tuple[float, str]] = {}
        self.answers: list[Answer] = []
        self.count = self.strays = 0

    def send(self, **fields: str) -> None:
        client = self.turns[self.count % len(self.turns)]
        self.pending[client, str(self.count)] = (time.monotonic(), fields.get("stream", ""))
        client.send(picture(), id=str(self.count), output="pooled", **fields)
        self.count += 1

    def receive(self, seconds: float) -> bool:
        ready = self.poller.poll(max(round(seconds * 1000), 0))
        for socket, _ in ready:
            client = self.clients[socket]
            reply = client.receive()
            if known := self.pending.pop((client, reply.header["id"]), None):
                self.answers.append(Answer(known[0], time.monotonic(), known[1], reply))
            else:
                self.strays += 1
        return bool(ready)

    def keep_in_flight(self, count: int, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            while len(self.pending) < count:
                self.send()
            self.receive(left)

    def at_rate(self, rate: float, seconds: float, streams: str = "") -> None:
        start = time.monotonic()
        for number in range(round(rate * seconds)):
            while self.receive(start + number / rate - time.monotonic()):
                pass
            self.send(**({"stream": streams[number % len(streams)]} if streams else {}))

    def finish(self, patience: float = PATIENCE) -> bool:
        """Whether every request had exactly one answer."""
        while self.receive(patience if self.pending else 0.3):
            pass
        return not self.pending and not self.strays

    def good(self) -> list[Answer]:
        return [a for a in self.answers if a.reply.code == "ok" and a.reply.item_codes == ["ok"]]

    def ledger(self) -> str:
        codes = Counter(a.reply.item_codes[0] if a.reply.code == "ok" else a.reply.code for a in self.answers)
        counts = ", ".join(f"{count} {code}" for code, count in codes.most_common())
        return f"{self.count} sent: {counts}, {len(self.pending)} lost, {self.strays} doubled"


@dataclass
class Rate:
    per_second: float
    per_cpu_second: float  # the server's, which a busy machine disturbs less
    foreign_share: float  # of the server's cores, that went to other processes


def useful_rate(server: Server, traffic: Traffic, offer: Callable[[], None]) -> Rate:
    """Of the good answers, from the start of `offer` until the last one."""
    cores = os.sched_getaffinity(server.process.pid)
    start, cpu, busy = time.monotonic(), cpu_seconds(server.process.pid), busy_seconds(cores)
    offer()
    traffic.finish()
    good = traffic.good()
    cpu, busy = cpu_seconds(server.process.pid) - cpu, busy_seconds(cores) - busy
    foreign_share = max(busy - cpu, 0) / len(cores) / (time.monotonic() - start)
    return Rate(len(good) / (good[-1].received - start), len(good) / cpu, foreign_share)


def peak_rate(server: Server, seconds: float) -> Rate:
    traffic = Traffic([server.client() for _ in range(4)])
    return useful_rate(server, traffic, lambda: traffic.keep_in_flight(48, seconds))
