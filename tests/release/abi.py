"""Builds the programs in programs/ against any public headers, and runs them on the build's libraries."""

import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.release.samples import QWEN, workspace
from tests.support.program import BUILD, COMMAND_PATIENCE, environment, sanitizers

PROGRAMS = Path(__file__).with_name("programs")
LIBRARIES = {"library": "fovea", "client": "fovea_client", "kernels": "fovea_kernels"}
COMPILERS = {"c": ["cc", "-std=gnu11"], "c++": ["c++", "-xc++", "-std=c++17", "-fno-exceptions"]}
HEADER_FOLDERS = ["base", "clients/c", "kernels", "pipeline"]


def output(*command: object) -> str:
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=COMMAND_PATIENCE
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def cmake_setting(name: str) -> str:
    return str(re.findall(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[0])


def copy_headers(source: Path, to: Path) -> Path:
    """Gathers a source tree's public headers in `to`, as installing does."""
    for folder in HEADER_FOLDERS:
        shutil.copytree(source / folder / "include", to, dirs_exist_ok=True)
    return to


def build(name: str, headers: Path, folder: Path, language: str = "c") -> Path:
    program = folder / name
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    output(*COMPILERS[language], *warnings, f"-I{headers}", "-c", PROGRAMS / f"{name}.c", f"-o{program}.o")
    # Libraries that were built with a sanitizer need its runtime, from the same compiler, in the program.
    linker = [cmake_setting("CMAKE_C_COMPILER"), f"-fsanitize={sanitizers()}"] if sanitizers() else ["cc"]
    libraries = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", f"-l{LIBRARIES[name]}", "-pthread"]
    output(*linker, f"{program}.o", *libraries, f"-o{program}")
    return program


def run(program: Path, endpoint: str, **variables: str) -> "subprocess.CompletedProcess[str]":
    """Only the client takes notice of `endpoint`."""
    with workspace(QWEN) as folder:
        return subprocess.run(
            [str(program), endpoint],
            capture_output=True,
            text=True,
            cwd=folder,
            env=environment() | variables,
            timeout=COMMAND_PATIENCE,
        )


def exported_symbols(library: str) -> list[str]:
    listing = output("nm", "--dynamic", "--defined-only", BUILD / "lib" / f"lib{library}.so.0")
    return sorted(re.findall(r" (fovea_\w+)$", listing, re.MULTILINE))


def layout_expressions(headers: Path) -> list[str]:
    """C expressions for each struct's size, each member's offset and size, and each enum constant."""
    text = "".join(path.read_text() for path in sorted(headers.glob("fovea/*.h")))
    text = re.sub(r"/\*.*?\*/|\[.*?\]", "", text, flags=re.DOTALL)
    expressions = []
    for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL):
        expressions.append(f"sizeof({struct})")
        for member in re.findall(r"(\w+)\s*[,;]", body):
            expressions += [f"offsetof({struct}, {member})", f"sizeof((({struct} *)0)->{member})"]
    for body in re.findall(r"\benum\b[\w ]*\{(.*?)\}", text, re.DOTALL):
        expressions += re.findall(r"\bFOVEA_\w+", body)
    return expressions


def evaluate(expressions: list[str], headers: Path) -> dict[str, int]:
    includes = "".join(f"#include <fovea/{path.name}>\n" for path in headers.glob("fovea/*.h"))
    prints = "".join(f'printf("%lld\\n", (long long){expression});\n' for expression in expressions)
    with TemporaryDirectory() as folder:
        source = Path(folder, "layout.c")
        source.write_text(f"#include <stdio.h>\n{includes}int main(void) {{\n{prints}}}\n")
        output("cc", f"-I{headers}", source, f"-o{folder}/layout")
        return dict(zip(expressions, map(int, output(f"{folder}/layout").split()), strict=True))
