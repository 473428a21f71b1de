"""Checks that each folder includes only the folders below it.

Usage, from the root: python3 -m scripts.check_includes FILE...
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from scripts.includes import includes

# What a folder may include besides itself and base/. The longest matching name applies.
MAY_INCLUDE = {
    "base": [],
    "kernels": [],
    "pipeline": ["kernels"],
    "protocol": ["clients/c/include", "pipeline/include"],
    "config": ["clients/c/include", "pipeline/include"],
    "server": ["config", "pipeline", "protocol"],
    "clients/c": ["protocol"],
    "clients/cli": [
        *("clients/c/include", "config", "pipeline/include", "protocol", "server/server.h"),
        *("pipeline/media/live.h", "server/zmq/publisher.h"),
        *("pipeline/media/kind.h", "pipeline/media/thumbnail.h"),
    ],
    "examples": ["pipeline/include"],
    "tools": ["clients", "config", "kernels", "pipeline", "protocol", "server", "tests/support"],
    "tests": ["."],
}


def owner_of(source: Path) -> str | None:
    return max((name for name in MAY_INCLUDE if source.is_relative_to(name)), key=len, default=None)


def violations(sources: list[Path]) -> Iterator[str]:
    for source in sources:
        if owner_of(source) is None:
            yield f"{source}: its folder has no rule in {Path(__file__).name}"
    for source, line, target in includes(sources):
        if owner := owner_of(source):
            allowed = [owner, "base", *MAY_INCLUDE[owner]]
            if not any(target.is_relative_to(folder) for folder in allowed):
                yield f"{source}:{line}: {owner}/ may not include {target}, only {', '.join(allowed)}"


def main() -> int:
    found = list(violations([Path(name) for name in sys.argv[1:]]))
    for message in found:
        print(message)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
