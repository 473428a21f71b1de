import re
import subprocess
import sys
from itertools import pairwise

import pytest

from tests.clients.python.support import noise, serve
from tests.docs import pages
from tests.support.program import DINO, ROOT


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/precision.md",
        "docs/python.md",
        "docs/camera.md",
        "docs/fleet.md",
        "docs/install.md",
    ],
)
def test_a_page_runs(page, tmp_path):
    assert pages.run(ROOT / page, tmp_path) > 0


def test_the_camera_example_sees_the_scene_change():
    frames = bytes(96 * 64) + noise(96, 64).tobytes()
    with serve(DINO) as server:
        command = [sys.executable, ROOT / "examples/camera.py", "64x64", "--server", server.endpoint]
        command += ["--threshold", "0.999"]
        lines = subprocess.check_output(
            command, input=frames * 20, env={"PYTHONPATH": ROOT / "clients/python"}
        )
    *scenes, summary = lines.decode().splitlines()
    numbers = [int(re.fullmatch(r"frame (\d+): a new scene", line)[1]) for line in scenes]
    assert all(a < b and (b - a) % 2 for a, b in pairwise(numbers))  # frames may be dropped
    assert numbers[-1] % 2 == 1 and len(numbers) <= int(summary.split()[1])  # but never the last
