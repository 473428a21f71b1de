"""Photos through the HTTP API, against ZeroMQ on the same server, and against a running Infinity.

All of it runs on the CPU in fp32. `fovea load` sends every request, and shares the cores with the servers.
"""

import json
import math
import os
import re
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from tests.support.api import ANY_PORT, Connection, uri
from tests.support.program import cpu_seconds
from tools.bench.context import Context, Needs, Section
from tools.bench.ours import output_of
from tools.bench.results import Row, Skip, Target

PEERS = {"zeromq": ("ZeroMQ", Target(0.9)), "infinity": ("Infinity", Target(1.3, 2))}
IN_FLIGHT = 16
LEAST_ROUNDS = 3
DOWNLOAD_S = 600  # for a server to start, if it must first download the model


def _is_healthy(address: str) -> bool:
    with suppress(OSError):
        return Connection(address).get("/health").status == 200
    return False


@contextmanager
def _infinity(model: str, log: Path) -> Iterator[tuple[str, int]]:
    """Gives its address and its process's id."""
    program = shutil.which(os.environ.get("FOVEA_INFINITY", "infinity_emb"))
    if not program:
        raise Skip("install scripts/requirements/infinity.txt, and set FOVEA_INFINITY to its infinity_emb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        program,
        "v2",
        "--model-id",
        model,
        "--url-prefix",
        "/v1",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    command += ["--engine", "torch", "--device", "cpu", "--dtype", "float32", "--log-level", "warning"]
    command += ["--no-model-warmup", "--no-bettertransformer"]  # the latter does not apply to SigLIP
    quiet = os.environ | {"DO_NOT_TRACK": "1", "INFINITY_HOME": str(log.parent / "infinity")}
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file, env=quiet) as process:
        try:
            deadline = time.monotonic() + DOWNLOAD_S
            while not _is_healthy(f"127.0.0.1:{port}"):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"Infinity did not start: {log.read_text()[-800:]}")
                time.sleep(0.2)
            yield f"127.0.0.1:{port}", process.pid
        finally:
            process.kill()


def _check_agreement(model: str, photo: Path, *addresses: str) -> None:
    fields = {"model": model, "input": [uri(photo.read_bytes())], "modality": "image"}
    ours, theirs = (Connection(address).embed(**fields).vectors[0] for address in addresses)
    if ours @ theirs < 0.999:
        raise RuntimeError(f"the two servers' vectors for {photo.name} have a cosine of {ours @ theirs}")


@dataclass
class Side:
    """One way to a server, and what it has done so far."""

    flags: list[str]
    pid: int
    rates: list[float] = field(default_factory=list)
    cpu_ms: list[float] = field(default_factory=list)  # the server's, for each photo

    def measure(self, context: Context, rounds: int) -> None:
        """Whole rounds, so that every side gets the same photos. The first request is not timed."""
        photos, before = context.files.photos(), cpu_seconds(self.pid)
        count = 1 + rounds * len(photos)
        flags = ["--concurrency", IN_FLIGHT, "--connections", IN_FLIGHT, "--requests", count, "--no-check"]
        report = json.loads(output_of(context.fovea.program, "load", *self.flags, *photos, *flags, "--json"))
        if report["failed"] or report["lost"]:
            raise RuntimeError(f"a load test went wrong: {report}")
        self.rates.append(report["per_second"])
        self.cpu_ms.append(1e3 * (cpu_seconds(self.pid) - before) / count)


def _race(context: Context, key: str, ours: Side, theirs: Side) -> Row:
    """After a round to warm up, the turns go A B B A, so that a machine's drift favours neither side."""
    photos = len(context.files.photos())
    for side in ours, theirs:
        side.measure(context, 1)
    rounds = max(LEAST_ROUNDS, math.ceil(ours.rates[0] * context.suite.load_seconds / photos))
    for side in ours, theirs, theirs, ours:
        side.measure(context, rounds)

    peer, target = PEERS[key]
    rate, other = (statistics.harmonic_mean(side.rates[1:]) for side in (ours, theirs))
    row = Row(f"{photos} photos, against {peer}", "images/s", rate, {peer: other}, rate / other, peer, target)
    costs = (f"{statistics.mean(side.cpu_ms[1:]):.0f}" for side in (ours, theirs))
    row.note = f"{' and '.join(costs)} ms of the server's CPU for each"
    row.details = {"ours": ours.rates, "theirs": theirs.rates}
    return row


def _api(context: Context) -> Iterator[Row]:
    photos, model = context.files.photos(), context.suite.api_model
    chosen = context.suite.chosen_rows(list(PEERS))
    output_of(context.fovea.program, "pull", "--text-tower", model, timeout_s=DOWNLOAD_S)
    with replace(context.fovea, device="cpu").serve(Path(model), "--api", ANY_PORT) as server:
        address = re.findall(r"API on http://(\S+)", server.start_log)[0]
        http = ["--server", f"http://{address}"]
        if "zeromq" in chosen:
            zeromq = Side(["--server", server.endpoint, "--no-shm", "--normalize"], server.pid)
            yield _race(context, "zeromq", Side(http, server.pid), zeromq)
        if "infinity" in chosen and context.suite.with_peers:
            log = context.files.work / "infinity.log"
            with context.attempt("api, infinity"), _infinity(model, log) as (other, pid):
                _check_agreement(model, photos[0], address, other)
                infinity = Side(["--server", f"http://{other}", "--model", model], pid)
                yield _race(context, "infinity", Side(http, server.pid), infinity)


API = Section("Photos over HTTP", lambda *_: Needs(), _api, rows=tuple(PEERS))
