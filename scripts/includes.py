"""Finds the project's files that each C or CUDA file includes."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


class Include(NamedTuple):
    source: Path
    line: int
    target: Path


def resolve(name: str, folders: list[Path]) -> Path | None:
    """The project's file of that name in the first folder that has one, or None for a system header."""
    for folder in folders:
        if (folder / name).is_file() and (path := (folder / name).resolve()).is_relative_to(Path.cwd()):
            return path.relative_to(Path.cwd())
    return None


def includes(sources: list[Path]) -> Iterator[Include]:
    """Every #include of a project file, under any #if. Paths are relative to the current folder, the root."""
    public = sorted({folder for source in sources for folder in source.parents if folder.name == "include"})
    for source in sources:
        for number, line in enumerate(source.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (target := resolve(match[1], [source.parent, Path(), *public])):
                yield Include(source, number, target)
