"""What a test may need and a machine may lack. Each skips the test, and CI refuses such a skip."""

import shutil
import subprocess
from typing import Any

import pytest

from tests.support.program import BUILD, COMMAND_PATIENCE, SAMPLES

NO_SAMPLES = "FOVEA_SAMPLES names no folder of real files"


def samples(*patterns: str) -> list[Any]:
    """Test parameters: the matching sample files, or one that skips."""
    found = sorted(path for pattern in patterns for path in SAMPLES.glob(pattern)) if SAMPLES else []
    reason = f"{SAMPLES} holds no {' or '.join(patterns)}" if SAMPLES else NO_SAMPLES
    absent = pytest.param(None, marks=pytest.mark.skip(reason=reason))
    return [pytest.param(path, id=path.name) for path in found] or [absent]


def need_module(name: str | None) -> None:
    if name and not (BUILD / "lib" / "fovea" / f"{name}.so").exists():
        pytest.skip(f"the {name} module was not built")


def need_tool(name: str) -> str:
    """Returns the program's path."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def run_tool(*command: object) -> bytes:
    need_tool(str(command[0]))
    result = subprocess.run([str(word) for word in command], capture_output=True, timeout=COMMAND_PATIENCE)
    if b"Unknown encoder" in result.stderr:
        pytest.skip(result.stderr.decode().strip())
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout
