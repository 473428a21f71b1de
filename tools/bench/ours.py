"""Runs fovea's programs as a user would."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tools.bench.results import Skip
from tools.bench.workloads import Workload

START_TIMEOUT_S = 60


def output_of(*command: object, timeout_s: float = 300) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", timeout=timeout_s)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} exited with {done.returncode}: {done.stderr.strip()[-800:]}")
    return done.stdout


def split_cores(for_server: int) -> tuple[list[int], list[int]]:
    """The server's cores and its clients'. The clients get one of their own, unless there is only one."""
    cores = sorted(os.sched_getaffinity(0))
    count = max(min(for_server, len(cores) - 1), 1)
    return cores[:count], cores[count:] or cores


def _held_to(cores: list[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores))] if cores else []


@dataclass(frozen=True)
class Server:
    client: list[str]  # the start of a client's command line
    pid: int
    endpoint: str
    ready_s: float
    start_log: str

    def info(self) -> dict[str, Any]:
        return dict(json.loads(output_of(*self.client, "info", "--server", self.endpoint, "--json")))

    def embed(self, files: list[Path], *flags: object) -> tuple[list[list[int]], list[Any]]:
        """Each file's grid and array."""
        with tempfile.TemporaryDirectory() as name:
            out = Path(name)
            output_of(*self.client, "embed", "--server", self.endpoint, *files, "--out", out, *flags)
            _, *lines = (json.loads(line) for line in (out / "manifest.jsonl").read_bytes().splitlines())
            shards = {shard: np.load(out / shard) for shard in {line["shard"] for line in lines}}
        lines.sort(key=lambda line: line["path"])
        arrays = [shards[line["shard"]][line["row"] : line["row"] + line["rows"]] for line in lines]
        return [line["grid_thw"] for line in lines], arrays

    def load(self, *arguments: object, shared: bool, output: str = "tokens") -> dict[str, Any]:
        """Asks for bf16. Fails unless every reply was correct, and came by the transport asked for."""
        command = [*self.client, "load", "--server", self.endpoint, "--output", output, "--dtype", "bf16"]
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
    def serve(self, model: Path, *flags: object, setting: str = "", cores: int = 0) -> Iterator[Server]:
        """Skips if the server refuses `setting`, a KEY=VALUE. With `cores`, its clients run on the others."""
        server_cores, client_cores = split_cores(cores) if cores else ([], [])
        command = [*_held_to(server_cores), self.program, "serve", *self._model_flags(model), *flags]
        command += ["--bind", "tcp://127.0.0.1:0", *(["--set", setting] if setting else [])]
        client = [*_held_to(client_cores), str(self.program)]
        with tempfile.NamedTemporaryFile() as log:
            start = time.perf_counter()
            process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
            try:
                endpoint, text = _await_ready(process, Path(log.name), setting)
                yield Server(client, process.pid, endpoint, time.perf_counter() - start, text)
            finally:
                process.terminate()
                try:
                    process.wait(10)
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()


def _await_ready(process: "subprocess.Popen[bytes]", log: Path, setting: str) -> tuple[str, str]:
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        ended = process.poll() is not None or time.monotonic() > deadline
        text = log.read_text(errors="replace")
        if ready := re.search(r"ready on (\S+) ", text):
            return ready[1], text
        if ended:
            last_words = text.strip().rpartition("\n")[2]
            if setting and process.returncode == 1 and setting.partition("=")[0] in last_words:
                raise Skip(last_words)
            raise RuntimeError(f"the server did not start: {text.strip()[-800:]}")
        time.sleep(0.002)
