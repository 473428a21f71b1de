"""Compiles and runs the nvJPEG peer, peers/nvjpeg.c."""

import shutil
import subprocess
from pathlib import Path

from tools.bench.results import Skip

SOURCE = Path(__file__).parent / "peers" / "nvjpeg.c"


def build(work: Path) -> Path:
    if not shutil.which("nvcc"):
        raise Skip("nvcc is not on the PATH")
    program = work / "nvjpeg-peer"
    done = subprocess.run(["nvcc", "-O2", SOURCE, "-lnvjpeg", "-o", program], capture_output=True, text=True)
    if "nvjpeg.h: No such file" in done.stderr:
        raise Skip("this CUDA toolkit has no nvjpeg.h")
    if done.returncode:
        raise RuntimeError(f"{SOURCE.name} does not compile: {done.stderr.strip()[-800:]}")
    return program


def rates(program: Path, photos: list[Path]) -> dict[str, float]:
    """Pictures a second, for each back end and batch size that decodes all of the photos."""
    done = subprocess.run([program, *photos], capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise RuntimeError(f"{program.name} exited with {done.returncode}: {done.stderr.strip()[-800:]}")
    if not done.stdout:
        raise Skip(f"no back end decodes these files: {done.stderr.strip()[-800:]}")
    lines = (line.split() for line in done.stdout.splitlines())
    return {f"{backend}, batches of {batch}": float(rate) for backend, batch, rate in lines}
