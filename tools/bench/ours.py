"""Runs fovea's programs as a user would."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.bench.workloads import Workload

START_TIMEOUT_S = 60


def output_of(*command: object, timeout_s: float = 300) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=timeout_s)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} exited with {done.returncode}: {done.stderr.strip()[-800:]}")
    return done.stdout


@dataclass(frozen=True)
class Server:
    program: Path
    pid: int
    endpoint: str
    ready_s: float
    start_log: str

    def info(self) -> dict[str, Any]:
        return dict(json.loads(output_of(self.program, "info", "--server", self.endpoint, "--json")))

    def embed(self, *arguments: object) -> None:
        output_of(self.program, "embed", "--server", self.endpoint, *arguments)

    def load(self, *arguments: object, shared: bool) -> dict[str, Any]:
        """Asks for bf16 tokens. Fails unless every reply was correct, and came by the transport asked for."""
        command = [self.program, "load", "--server", self.endpoint, "--output", "tokens", "--dtype", "bf16"]
        report = dict(
            json.loads(output_of(*command, "--json", *([] if shared else ["--no-shm"]), *arguments))
        )
        if report["failed"] or report["lost"] or report["wrong"] or bool(report["shared"]) != shared:
            raise RuntimeError(f"a load test with shared={shared} went wrong: {report}")
        return report

    def host_mb(self, field: str) -> float:
        found = re.search(
            rf"^{field}:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text(), re.MULTILINE
        )
        if not found:
            raise RuntimeError(f"this kernel does not report {field}")
        return int(found[1]) * 1024 / 1e6


@dataclass(frozen=True)
class Fovea:
    folder: Path
    device: str
    settings: list[str]

    @property
    def program(self) -> Path:
        return self.folder / "bin" / "fovea"

    def _model_flags(self, model: Path) -> list[str]:
        return ["--model", str(model), "--device", self.device, *(f"--set={pair}" for pair in self.settings)]

    def bench(self, model: Path, workloads: list[Workload], *flags: object) -> list[dict[str, Any]]:
        """Each workload gets a process, as each peer does: a large one throttles the card for the next."""
        command = [self.program, "bench", *self._model_flags(model), "--json", *flags]
        return [
            json.loads(output_of(*command, f"--size={w.width}x{w.height}", f"--batch={w.batch}"))
            for w in workloads
        ]

    def weight_bytes(self, model: Path, *flags: object) -> int:
        report = json.loads(output_of(self.program, "info", *self._model_flags(model), "--json", *flags))
        return int(report["memory"]["weights"])

    def kernel_times(self, operation: str, *flags: str) -> list[dict[str, Any]]:
        """One entry for each shape and each set of kernels that the device runs."""
        checker = self.folder / "bin" / "fovea-check"
        lines = output_of(checker, "--device", self.device, "--bench", "--json", "--only", operation, *flags)
        return [json.loads(line) for line in lines.splitlines()]

    @contextmanager
    def serve(self, model: Path, *flags: object) -> Iterator[Server]:
        command = [self.program, "serve", *self._model_flags(model), "--bind", "tcp://127.0.0.1:0", *flags]
        with tempfile.NamedTemporaryFile() as log:
            start = time.perf_counter()
            process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
            try:
                endpoint, text = _await_ready(process, Path(log.name))
                yield Server(self.program, process.pid, endpoint, time.perf_counter() - start, text)
            finally:
                process.terminate()
                try:
                    process.wait(10)
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()


def _await_ready(process: "subprocess.Popen[bytes]", log: Path) -> tuple[str, str]:
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        ended = process.poll() is not None or time.monotonic() > deadline
        text = log.read_text(errors="replace")
        if ready := re.search(r"ready on (\S+) ", text):
            return ready[1], text
        if ended:
            raise RuntimeError(f"the server did not start: {text.strip()[-800:]}")
        time.sleep(0.002)
