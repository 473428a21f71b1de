"""Runs the fuzzers' seeds, and everything that they ever found, in the build under test."""

import subprocess
from pathlib import Path

import pytest

from tests.fuzz import seeds
from tests.support.server import BUILD, PATIENCE


@pytest.mark.parametrize("name", seeds.FUZZERS)
def test_seeds_and_findings(name, tmp_path):
    program = BUILD / "bin" / f"fuzz_{name}"
    if not (BUILD / "CMakeCache.txt").exists():
        pytest.skip("a bundle has no fuzzers")
    files = [*seeds.write(name, tmp_path), *(Path(__file__).parent / "findings" / name).glob("*")]
    run = subprocess.run([program, *files], capture_output=True, text=True, timeout=PATIENCE)
    assert run.returncode == 0, run.stderr[-4000:]
    assert str(files[-1]) in run.stderr
