"""The C client and the Python client behind one interface, so that one scenario can test both.

Each runs on a simulated clock, which stands still unless the test moves it. So a time-out fires exactly when
a scenario says, however busy the machine is, and the real defaults are tested without waiting for them. Host
names go to a simulated name server. Settings have the Python client's names, and times are in seconds.
"""

import json
import os
import socket
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, TypeVar

import pytest

import fovea
from fovea import _call, _fleet, _replica, _resolver
from tests.clients.scripted_server import ScriptedServer
from tests.support.program import BUILD, environment, is_bundle
from tests.support.waiting import PATIENCE, wait_until

T = TypeVar("T")

# `run_until` moves the clock by this much for each look at its condition. It is small beside the time-outs,
# so that they do not fire while a thread waits for a core.
TICK = 0.02


@dataclass
class Outcome:
    """What has come of a request, or of opening the client."""

    code: str | None = None
    """None until it is finished, and then "ok" or the error's code."""
    message: str = ""
    endpoint: str = ""
    values: list[float] = field(default_factory=list)
    timestamps: list[float] = field(default_factory=list)
    parts: list[tuple[int, list[float]]] = field(default_factory=list)
    """With `parts`: the first row and the values of each piece, including that in the final answer."""
    reply: dict[str, Any] = field(default_factory=dict)
    """From the C client alone: the last fovea_reply's fields, and how many requests were then pending."""


class Driver(ABC):
    name: str

    def __init__(self) -> None:
        self.now = 0.0
        self.lookups = 0
        """How often the name server has been asked."""

    @abstractmethod
    def start_opening(self, endpoints: str, **settings: Any) -> Outcome:
        """Replaces the client with a new one."""

    @abstractmethod
    def send(self, payload: str = "x", *, parts: bool = False, **options: Any) -> Outcome: ...

    @abstractmethod
    def cancel(self, request: Outcome) -> None: ...

    @abstractmethod
    def advance(self, seconds: float) -> None:
        """Moves the clock, and returns once the client has done all that is then due."""

    @abstractmethod
    def list_addresses(self, *addresses: str) -> None:
        """Gives every host name these addresses, out of 127.0.0.1 and 127.0.0.2."""

    @abstractmethod
    def close(self) -> None: ...

    def pick(self, *, c: T, python: T) -> T:
        """Marks a difference between the clients. docs/retries.md lists them."""
        return c if self.name == "c" else python

    def wait(self, condition: Callable[[], object]) -> None:
        """Waits while the clock stands still."""
        self.run_until(condition, tick=0)

    def run_until(self, condition: Callable[[], object], tick: float = TICK) -> None:
        """Waits while the clock runs, for something that must first sit out a pause."""

        def step() -> object:
            self.advance(0)
            if not (met := condition()):
                self.advance(tick)
            return met

        wait_until(step)

    def finish(self, outcome: Outcome, tick: float = 0) -> Outcome:
        self.run_until(lambda: outcome.code, tick)
        return outcome

    def open(self, *servers: ScriptedServer, **settings: Any) -> None:
        opening = self.finish(self.start_opening(endpoints_of(*servers), **settings))
        assert opening.code == "ok", opening.message

    def ask(self, times: int = 1) -> list[str]:
        """Makes requests that must succeed, one at a time. Returns the endpoints that answered."""
        outcomes = [self.finish(self.send()) for _ in range(times)]
        assert {outcome.code for outcome in outcomes} == {"ok"}, outcomes
        return [outcome.endpoint for outcome in outcomes]


def endpoints_of(*servers: ScriptedServer) -> str:
    return ",".join(server.endpoint for server in servers)


_C_TIMES = {
    "timeout": "timeout_ms",
    "connect_timeout": "connect_timeout_ms",
    "reconnect_timeout": "outage_ms",
    "silence_timeout": "silence_ms",
    "resolve_every": "lookup_ms",
}


class CDriver(Driver):
    """Talks to c/driver.c, which describes the commands."""

    name = "c"

    def __init__(self) -> None:
        super().__init__()
        if is_bundle():
            pytest.skip("a bundle holds no test programs")
        ours, theirs = socket.socketpair()  # unlike a pipe, it can time out
        with ours, theirs:
            program, end = BUILD / "bin" / "client-driver", theirs.fileno()
            self._process = subprocess.Popen([program], stdin=end, stdout=end, env=environment())
            ours.settimeout(PATIENCE)
            self._channel = ours.makefile("rwb")
        self._opening = Outcome()
        self._requests: list[tuple[Outcome, bool]] = []  # by tag, each with its `parts` option

    def _command(self, name: str, **fields: object) -> None:
        words = [f"{key}={int(value) if isinstance(value, bool) else value}" for key, value in fields.items()]
        self._channel.write(os.fsencode(" ".join([name, *words])) + b"\n")
        self._channel.flush()
        while (event := json.loads(self._channel.readline()))["event"] != "idle":
            if event["event"] == "opened":
                self._opening.code, self._opening.message = event["code"], event["message"]
            else:
                self._record(event)
        self.lookups = event["lookups"]

    def _record(self, reply: dict[str, Any]) -> None:
        outcome, parts = self._requests[reply["tag"]]
        assert outcome.code is None, "a request got a reply after its final one"
        outcome.reply = reply
        if parts and reply.get("values"):
            outcome.parts.append((reply["first_row"], reply["values"]))
        if not reply["more"]:
            outcome.code, outcome.message, outcome.endpoint = (
                reply["code"],
                reply["message"],
                reply["endpoint"],
            )
            outcome.values, outcome.timestamps = reply.get("values", []), reply.get("timestamps", [])

    def start_opening(self, endpoints: str, **settings: Any) -> Outcome:
        self._opening = Outcome()
        times = {_C_TIMES[name]: settings.pop(name) * 1e3 for name in settings.keys() & _C_TIMES}
        self._command("open", endpoint=endpoints, **times, **settings)
        return self._opening

    def send(self, payload: str = "x", *, parts: bool = False, **options: Any) -> Outcome:
        self._requests.append((outcome := Outcome(), parts))
        self._command("send", tag=len(self._requests) - 1, payload=payload, parts=parts, **options)
        return outcome

    def cancel(self, request: Outcome) -> None:
        self._command("cancel", tag=[outcome is request for outcome, _ in self._requests].index(True))

    def advance(self, seconds: float) -> None:
        self.now += seconds
        self._command("advance", ms=seconds * 1e3)

    def list_addresses(self, *addresses: str) -> None:
        self._command("list", mask=("127.0.0.1" in addresses) + 2 * ("127.0.0.2" in addresses))

    def close(self) -> None:
        """A sanitizer's finding shows here, in the exit status."""
        try:
            with self._channel:  # it stays open until the exit, since a last reply may yet be written
                self._channel.write(b"quit\n")
                self._channel.flush()
                assert self._process.wait(PATIENCE) == 0
        finally:
            self._process.kill()


class PythonDriver(Driver):
    """Uses the Fleet that both Client and AsyncClient wrap, since it opens without blocking."""

    name = "python"

    def __init__(self) -> None:
        super().__init__()
        self._fleet: _fleet.Fleet | None = None
        self._futures: list[tuple[Outcome, Future[Any]]] = []
        self._addresses: tuple[str, ...] = ()
        self._readings = 0
        self._real_watch = _resolver.watch
        self._patches = pytest.MonkeyPatch()
        for module in _call, _fleet, _replica:
            self._patches.setattr(module, "time", SimpleNamespace(monotonic=self._read_clock))
        self._patches.setattr(socket, "getaddrinfo", self._look_up)
        self._patches.setattr(_resolver, "watch", self._watch)

    def _read_clock(self) -> float:
        """No two readings are equal, as with a real clock."""
        self._readings += 1
        return 1000 + self.now + self._readings * 1e-7

    def _look_up(self, *_: object, **__: object) -> list[Any]:
        addresses = self._addresses
        self.lookups += 1
        if not addresses:
            raise socket.gaierror
        return [(socket.AF_INET, 0, 0, "", (address, 0)) for address in addresses]

    def _watch(
        self, names: list[str], period: float, report: Callable[[set[str]], None], stop: threading.Event
    ) -> None:
        """Runs the resolver with its pauses on the simulated clock."""
        reported = 0.0

        def report_now(endpoints: set[str]) -> None:
            nonlocal reported
            reported = self.now
            report(endpoints)

        def pause(seconds: float) -> None:
            while self.now < reported + seconds and not stop.wait(0.005):
                pass

        simulated: Any = SimpleNamespace(is_set=stop.is_set, wait=pause)
        self._real_watch(names, period, report_now, simulated)

    @staticmethod
    def _record(outcome: Outcome, future: Future[Any]) -> None:
        if future.cancelled():
            outcome.code = "cancelled"
        elif error := future.exception():
            outcome.message, outcome.code = str(error), getattr(error, "code", repr(error))
        else:
            result = future.result()
            if isinstance(result, fovea.Plan):
                outcome.timestamps = result.timestamps or []
            if isinstance(result, fovea.Embedding):
                outcome.endpoint, outcome.values = result.endpoint, result.numpy().ravel().tolist()
            outcome.code = "ok"

    def _follow(self, outcome: Outcome, future: Future[Any]) -> Outcome:
        self._futures.append((outcome, future))
        future.add_done_callback(lambda _: self._record(outcome, future))
        self.advance(0)
        return outcome

    def start_opening(self, endpoints: str, **settings: Any) -> Outcome:
        if self._fleet:
            self._fleet.close()
        try:
            self._fleet = _fleet.Fleet(endpoints, fovea.Connection(**settings))  # type: ignore[typeddict-item]
        except fovea.Error as error:
            return Outcome(error.code, str(error))
        return self._follow(Outcome(), self._fleet.ready)

    def send(self, payload: fovea.Media = "x", *, parts: bool = False, **options: Any) -> Outcome:
        assert self._fleet
        outcome = Outcome()

        def add_part(part: fovea.Part) -> None:
            outcome.parts.append((part.first_row, part.numpy().ravel().tolist()))

        media = payload.encode() if isinstance(payload, str) else payload
        if crops := options.pop("crops", 0):
            media = fovea.Crops(fovea.Picture(b"x"), [(0, 0, 0, 0)] * crops)
        return self._follow(outcome, self._fleet.submit("embed", media, options, add_part if parts else None))

    def cancel(self, request: Outcome) -> None:
        next(future for outcome, future in self._futures if outcome is request).cancel()
        self.advance(0)

    def advance(self, seconds: float) -> None:
        self.now += seconds
        for _ in range(2):  # the client's loop makes one whole pass between two tasks
            ran = threading.Event()
            if self._fleet and self._fleet._post(ran.set):
                assert ran.wait(PATIENCE)

    def list_addresses(self, *addresses: str) -> None:
        self._addresses = addresses

    def close(self) -> None:
        if self._fleet:
            self._fleet.close()
        self._patches.undo()
