"""Runs the fuzzers' seeds, and everything that they ever found, in the build under test."""

import subprocess
from pathlib import Path

import pytest

from tests.fuzz import seeds
from tests.support.program import BUILD, COMMAND_PATIENCE, ROOT, is_bundle


@pytest.mark.parametrize("name", seeds.FUZZERS)
def test_seeds_and_findings(name, tmp_path):
    program = BUILD / "bin" / f"fuzz_{name}"
    if is_bundle():
        pytest.skip("a bundle has no fuzzers")
    files = [*seeds.write(name, tmp_path), *(Path(__file__).parent / "findings" / name).glob("*")]
    run = subprocess.run([program, *files], capture_output=True, text=True, timeout=COMMAND_PATIENCE)
    assert run.returncode == 0, run.stderr[-4000:]
    assert str(files[-1]) in run.stderr


def test_the_dictionaries_are_made_from_sources_that_exist():
    patterns = [pattern for _, sources in seeds.FUZZERS.values() for pattern in sources]
    assert [pattern for pattern in patterns if not any(ROOT.glob(pattern))] == []
