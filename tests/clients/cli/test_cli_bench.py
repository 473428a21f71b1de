import json

import pytest

from tests.support.program import DINO, QWEN, fovea, on_cpu


@pytest.mark.parametrize(
    ("model", "flags", "ran", "patch"),
    [(DINO, [], (56, 56), 14), (QWEN, [], (192, 96), 16), (QWEN, ["--set=max_pixels=8192"], (128, 32), 16)],
)
def test_bench_reports_the_size_that_ran(model, flags, ran, patch):
    command = ["bench", *on_cpu(model), "--size=200x90", "--batch=2", "--runs=1", *flags]
    report = json.loads(fovea(*command, "--json").stdout)
    assert (report["width"], report["height"]) == ran
    assert (report["source_width"], report["source_height"]) == (200, 90)
    assert report["patches"] * patch**2 == 2 * ran[0] * ran[1]
    row = fovea(*command).stdout.splitlines()[-1].split()
    assert row[:4] == ["2", "x", f"{ran[0]}x{ran[1]}", "200x90"]
