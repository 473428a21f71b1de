"""Cgroups that exist only as files, which the program under test reads and nothing enforces."""

from collections.abc import Mapping
from pathlib import Path

from tests.support.program import preloading


def confined(folder: Path, membership: str, files: Mapping[str, object]) -> list[str]:
    """A wrapper under which /proc/self/cgroup says `membership`, and /sys/fs/cgroup holds only `files`."""
    contents = {f"sys/fs/cgroup/{name}": value for name, value in files.items()}
    for name, value in (contents | {"proc/self/cgroup": membership}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{value}\n")
    return preloading("cgroup_files", CGROUP_FILES=folder)
