"""The peers' worker processes. They import and compile side by side, then take turns being timed."""

import json
import os
import pickle
import select
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PREPARE_TIMEOUT_S = 300
MEASURE_TIMEOUT_S = 240


@dataclass(frozen=True)
class Job:
    name: str
    function: str  # MODULE.NAME in tools.bench.peers: prepares, and returns the function that measures
    arguments: tuple[Any, ...]
    on_cpu: bool = False


class Worker:
    def __init__(self, job: Job, device: str, logs: Path) -> None:
        self.log = logs / ("".join(c if c.isascii() and c.isalnum() else "-" for c in job.name) + ".log")
        # The workers are the parallelism: a pool of compilers in each would only fight over the cores.
        environment = os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1", "HF_HUB_OFFLINE": "1"}
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tools.bench.peers.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                bufsize=0,
            )
        self.deadline = time.monotonic() + PREPARE_TIMEOUT_S
        self.ready = False
        self.send((job.function, "cpu" if job.on_cpu else device, job.arguments))

    def send(self, message: object) -> None:
        assert self.process.stdin
        self.process.stdin.write(pickle.dumps(message))

    def receive(self, timeout_s: float) -> Any:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], max(timeout_s, 0))[0]:
            raise RuntimeError(f"timed out; see {self.log}")
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(self.log.read_text(errors="replace").strip()[-1200:] or "it died")
        return json.loads(line)

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()


class Peers:
    """At most `width` workers live at once. A peer that fails is reported, and its figures are empty."""

    def __init__(
        self, jobs: list[Job], device: str, width: int, logs: Path, report: Callable[[str], None]
    ) -> None:
        self._waiting = {job.name: job for job in jobs}
        self._device, self._width, self._logs, self._report = device, width, logs, report
        self._workers: dict[str, Worker] = {}
        self._figures: dict[str, dict[str, Any]] = {}

    def start(self, first: str = "") -> None:
        names = sorted(self._waiting, key=lambda name: name != first)
        for name in names[: max(self._width - len(self._workers), 1)]:
            self._workers[name] = Worker(self._waiting.pop(name), self._device, self._logs)

    def settle(self) -> None:
        """Returns once every worker is idle, so that nothing disturbs a measurement."""
        for name, worker in list(self._workers.items()):
            try:
                worker.ready = worker.ready or worker.receive(worker.deadline - time.monotonic())
            except RuntimeError as error:
                self._report(f"peer {name}: {error}")
                self._workers.pop(name).stop()

    def measure(self, job: Job) -> dict[str, Any]:
        if job.name in self._waiting:
            self.start(job.name)
        self.settle()
        if worker := self._workers.pop(job.name, None):
            try:
                worker.send("go")
                self._figures[job.name] = worker.receive(MEASURE_TIMEOUT_S)
            except (RuntimeError, OSError) as error:
                self._report(f"peer {job.name}: {error}")
            finally:
                worker.stop()
        return self._figures.get(job.name, {})

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].stop()
