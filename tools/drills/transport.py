"""How fast replies leave. The mock engine writes each one with memset, and `fovea load` receives it."""

import json

from tests.support.program import cpu_seconds, fovea
from tests.support.server import MOCK_ROW
from tools.drills.rig import Findings, Rig

ROWS = 300  # a 2B tower's tokens for 640 x 480, in bf16
NEEDED = 2e9  # bytes a second: that tower on an H100


def replies(rig: Rig) -> Findings:
    (rig.folder / "a.jpg").write_text(f"{ROWS} 1")
    ways: list[tuple[str, dict[str, object]]] = [
        ("TCP", {"shm": False}),
        ("ipc", {"shm": False, "bind": f"ipc://{rig.folder}/socket"}),
        ("shared memory", {}),
    ]
    for name, settings in ways:
        with rig.serve("mock", wrapper=(), **settings) as server:
            cpu = cpu_seconds(server.process.pid)
            run = fovea(
                "load", "--server", server.endpoint, rig.folder / "a.jpg", "--duration=5", "--json", code=None
            )
            cpu = cpu_seconds(server.process.pid) - cpu
        result = json.loads(run.stdout)
        rate = result["per_second"] * ROWS * MOCK_ROW
        yield (
            rate >= NEEDED and not result["failed"] + result["lost"],
            (
                f"{name}: {rate / 1e9:.1f} GB/s (at least 2), "
                f"{result['ok'] * ROWS * MOCK_ROW / cpu / 1e9:.1f} GB for each of the server's CPU seconds"
            ),
        )
