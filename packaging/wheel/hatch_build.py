"""Puts the program into the wheel."""

import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProgramHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._stage = tempfile.TemporaryDirectory()
        folder = Path(self._stage.name) / "program"
        subprocess.run([Path(self.root) / "program.sh", folder], check=True)
        build_data["force_include"][str(folder)] = "fovea_server"
        # It is no manylinux wheel, because it takes glibc, TLS and FFmpeg from the system that built it.
        build_data.update(pure_python=False, tag=f"py3-none-linux_{platform.machine()}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._stage.cleanup()
