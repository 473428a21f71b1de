"""Finds cycles between files, and struct tags and global symbols that the product defines twice.

Usage, from the root, on an existing build folder, which is read and not rebuilt:

    python3 -m scripts.check_cycles BUILD [FOLDER...]

Given folders, it reports only what involves a file in one of them.

The files x.c, x.cu, x.h and x.cuh of one folder are one unit. A unit depends on another if it includes it, or
if its object file uses a symbol that the other defines. A Python file depends on the files that it imports,
even if only inside a function or for type hints.
"""

import argparse
import ast
import json
import re
import shlex
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from scripts.includes import includes

C_SUFFIXES = (".c", ".h", ".cu", ".cuh")
IMPORT_ROOTS = [Path(), Path("clients/python")]
OUTSIDE_THE_PRODUCT = ("examples", "tests", "tools")

# nm's letters for a global definition. Weak ones are left out: C++ emits one wherever a template is used.
DEFINED = "BCDGRST"
MODULE_ENTRY = "fovea_module"  # every module exports this one
COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
ATTRIBUTE = r"(?:__attribute__|alignas|__align__)\s*\([^{};]*\)"
TAG = re.compile(rf"\b(?:struct|union|enum)\s+(?:{ATTRIBUTE}\s*)?(\w+)\s*\{{")


class Edge(NamedTuple):
    source: Path
    target: Path
    reason: str


class Symbols(NamedTuple):
    definers: dict[str, list[Path]]
    uses: list[tuple[Path, str]]


class Finding(NamedTuple):
    files: list[Path]
    message: str


def unit(path: Path) -> Path:
    return path.with_suffix("") if path.suffix in C_SUFFIXES else path


def in_product(path: Path) -> bool:
    return path.parts[0] not in OUTSIDE_THE_PRODUCT


def project_files() -> list[Path]:
    """Every file that git tracks or would track."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split("\0")
    return sorted({Path(name) for name in names if Path(name).is_file()})


def include_edges(sources: list[Path]) -> Iterator[Edge]:
    for source, line, target in includes(sources):
        yield Edge(source, target, f"{source}:{line} includes {target}")


def object_files(build: Path, sources: list[Path]) -> dict[str, Path]:
    """The source of each object file that has been built. A source may have several, one for each ISA."""
    by_full_path = {source.resolve(): source for source in sources}
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = Path(entry["directory"], words[words.index("-o") + 1])
        source = by_full_path.get(Path(entry["directory"], entry["file"]).resolve())
        if source and output.is_file():
            objects[str(output)] = source
    return objects


def read_symbols(objects: dict[str, Path]) -> Symbols:
    command = ["nm", "--portability", "--print-file-name", "--extern-only", *objects]
    listing = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    definers: dict[str, list[Path]] = defaultdict(list)
    uses = []
    for line in listing.splitlines():
        name, _, fields = line.rpartition(": ")
        symbol, kind = fields.split()[:2]
        if kind == "U":
            uses.append((objects[name], symbol))
        elif kind in DEFINED:
            definers[symbol].append(objects[name])
    return Symbols(definers, uses)


def symbol_edges(symbols: Symbols) -> Iterator[Edge]:
    for source, symbol in symbols.uses:
        for target in symbols.definers.get(symbol, []):
            if in_product(target) or not in_product(source):  # a mock may define a product's symbol again
                yield Edge(source, target, f"{source} uses {symbol} from {target}")


def find_module(name: str, roots: Iterable[Path], sources: list[Path]) -> Path | None:
    for root in roots:
        stem = root.joinpath(*name.split("."))
        for path in (stem / "__init__.py", Path(f"{stem}.py")):
            if path in sources:
                return path
    return None


def import_edges(sources: list[Path]) -> Iterator[Edge]:
    for source in sources:
        for node in ast.walk(ast.parse(source.read_text(), source)):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            for alias in node.names:
                if isinstance(node, ast.Import):
                    target = find_module(alias.name, IMPORT_ROOTS, sources)
                else:
                    roots = [source.parents[node.level - 1]] if node.level else IMPORT_ROOTS
                    package = node.module or ""
                    submodule = find_module(f"{package}.{alias.name}", roots, sources)
                    target = submodule or find_module(package, roots, sources)
                if target:
                    yield Edge(source, target, f"{source}:{node.lineno} imports {target}")


def shortest_cycle(graph: dict[Path, dict[Path, Edge]], start: Path) -> list[Edge]:
    """The fewest edges that lead from `start` back to it, or none."""
    routes: dict[Path, list[Edge]] = {start: []}
    queue = deque([start])
    while queue:
        here = queue.popleft()
        for there, edge in graph.get(here, {}).items():
            if there == start:
                return [*routes[here], edge]
            if there not in routes:
                routes[there] = [*routes[here], edge]
                queue.append(there)
    return []


def cycles(edges: Iterable[Edge]) -> Iterator[Finding]:
    """Short cycles that together name every unit that lies on a cycle."""
    graph: dict[Path, dict[Path, Edge]] = defaultdict(dict)
    for edge in edges:
        if unit(edge.source) != unit(edge.target):
            graph[unit(edge.source)].setdefault(unit(edge.target), edge)
    named: set[Path] = set()
    for cycle in sorted((shortest_cycle(graph, start) for start in sorted(graph)), key=len):
        units = {unit(edge.source) for edge in cycle}
        if units - named:
            named |= units
            lines = [f"a cycle of {len(cycle)}:", *(edge.reason for edge in cycle)]
            yield Finding([edge.source for edge in cycle], "\n    ".join(lines))


def repeated_tags(sources: list[Path]) -> Iterator[Finding]:
    """Tags that several files define. One file may define a tag in each branch of an #if."""
    definers: dict[str, list[Path]] = defaultdict(list)
    for source in filter(in_product, sources):
        for tag in set(TAG.findall(COMMENT_OR_LITERAL.sub(" ", source.read_text()))):
            definers[tag].append(source)
    for tag, files in sorted(definers.items()):
        if len(files) > 1:
            yield Finding(files, f"the tag {tag} is defined in {' and in '.join(map(str, files))}")


def repeated_symbols(symbols: Symbols) -> Iterator[Finding]:
    """The linker takes the first definition that it meets in a static library, and ignores the rest."""
    for symbol, definers in sorted(symbols.definers.items()):
        files = sorted(set(filter(in_product, definers)))
        if len(files) > 1 and symbol != MODULE_ENTRY:
            yield Finding(files, f"the symbol {symbol} is defined in {' and in '.join(map(str, files))}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("folders", type=Path, nargs="*", default=[Path()])
    arguments = parser.parse_args()
    if not (arguments.build / "compile_commands.json").is_file():
        parser.error(f"{arguments.build} is not a build folder: it has no compile_commands.json")

    files = project_files()
    c_sources = [path for path in files if path.suffix in C_SUFFIXES]
    objects = object_files(arguments.build, c_sources)
    if not objects:
        parser.error(f"{arguments.build} holds no object file of this tree: build it first")
    unbuilt = {path for path in c_sources if path.suffix in (".c", ".cu")} - set(objects.values())
    if unbuilt:
        folders = ", ".join(sorted({str(path.parent) for path in unbuilt}))
        print(f"not built, so checked by #include only: {len(unbuilt)} files in {folders}", file=sys.stderr)

    python_sources = [path for path in files if path.suffix == ".py"]
    symbols = read_symbols(objects)
    edges = [*symbol_edges(symbols), *include_edges(c_sources), *import_edges(python_sources)]
    found = [
        finding.message
        for finding in (*cycles(edges), *repeated_tags(c_sources), *repeated_symbols(symbols))
        if any(path.is_relative_to(folder) for path in finding.files for folder in arguments.folders)
    ]
    for message in found:
        print(message)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
