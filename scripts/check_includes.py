"""Checks that each folder includes only the folders below it. Usage: check_includes.py FILE..."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What a folder may include besides itself and base/. The longest matching name applies.
MAY_INCLUDE = {
    "base": [],
    "kernels": [],
    "pipeline": ["kernels"],
    "config": [],
    "server": ["pipeline", "config", "protocol"],
    "protocol": [],
    "clients": ["protocol"],
    "clients/cli": ["clients/c/include", "config", "pipeline/include", "protocol", "server/server.h"],
    "examples": ["pipeline/include"],
    "tests": ["."],
    "tools": ["."],
}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def resolve(name: str, source: Path, search: list[Path]) -> Path | None:
    """The project's file that `source` gets by including `name`, or None for a system header."""
    for folder in (source.parent, *search):
        if (folder / name).is_file():
            return (folder / name).resolve().relative_to(Path.cwd())
    return None


def violations(source: Path, search: list[Path]) -> Iterator[str]:
    owner = max((name for name in MAY_INCLUDE if source.is_relative_to(name)), key=len, default=None)
    if owner is None:
        yield f"{source}: its folder has no rule in {Path(__file__).name}"
        return
    allowed = [owner, "base", *MAY_INCLUDE[owner]]
    for number, line in enumerate(source.read_text().splitlines(), 1):
        target = (match := INCLUDE.match(line)) and resolve(match[1], source, search)
        if target and not any(target.is_relative_to(folder) for folder in allowed):
            yield f"{source}:{number}: {owner}/ may not include {target}, only {', '.join(allowed)}"


def main() -> int:
    sources = [Path(name) for name in sys.argv[1:]]
    public = {folder for source in sources for folder in source.parents if folder.name == "include"}
    found = [message for source in sources for message in violations(source, [Path(), *sorted(public)])]
    for message in found:
        print(message)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
