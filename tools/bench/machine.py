"""What the figures were measured on."""

import os
import platform
import re
import shutil
from contextlib import suppress
from datetime import date
from importlib import metadata
from pathlib import Path

from tools.bench.ours import Fovea, output_of

WORKER_BYTES = 4 << 30  # of host memory, and of a GPU's


def _gpu(query: str) -> str:
    """Of the first GPU, or empty if there is none."""
    if not shutil.which("nvidia-smi"):
        return ""
    try:
        return output_of("nvidia-smi", f"--query-gpu={query}", "--format=csv,noheader,nounits").partition(
            "\n"
        )[0]
    except RuntimeError:
        return ""


def best_device() -> str:
    return "cuda" if _gpu("name") else "cpu"


def worker_room(device: str) -> int:
    """How many peers may be alive at once."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    if device == "cuda" and (free_mib := _gpu("memory.free")).isdigit():
        memory = min(memory, int(free_mib) << 20)
    return max(1, min(2 * len(os.sched_getaffinity(0)), memory // WORKER_BYTES))


def describe(fovea: Fovea) -> dict[str, str]:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    facts = {
        "date": date.today().isoformat(),
        "fovea": output_of(fovea.program, "--version").split()[-1],
        "cpu": f"{cpu[1] if cpu else platform.machine()}, {len(os.sched_getaffinity(0))} threads",
    }
    if fovea.device == "cuda":
        facts |= {"gpu": _gpu("name"), "driver": _gpu("driver_version")}
    if fovea.settings:
        facts["settings"] = " ".join(fovea.settings)
    for package in "torch", "transformers", "onnxruntime", "openvino":
        with suppress(metadata.PackageNotFoundError):
            facts[package] = metadata.version(package)
    return facts
