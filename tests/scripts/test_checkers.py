"""The checkers behind `./run lint includes` and `./run lint cycles`, on small made-up trees."""

import json
import shutil
import subprocess
import sys

import pytest

from scripts import check_cycles, check_includes

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("git", "cc", "nm"))), reason="the checkers need git, a compiler and nm"
)


@pytest.fixture
def plant(tmp_path, monkeypatch):
    """Writes files into a new repository, which is the current folder."""
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "--quiet"], check=True)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    return write


@pytest.fixture
def report(monkeypatch, capsys):
    """Runs a checker, and returns the lines of its findings."""

    def run(checker, *arguments):
        monkeypatch.setattr(sys, "argv", ["checker", *arguments])
        status = checker.main()
        lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
        assert status == (1 if lines else 0)
        return lines

    return run


@pytest.fixture
def cycles(tmp_path, plant, report):
    def check(files, *folders):
        files = {"base/empty.c": "int empty;", **files}
        plant(files)
        entries = [
            {"directory": str(tmp_path), "file": name, "command": f"cc -I. -o build/{index}.o -c {name}"}
            for index, name in enumerate(files)
            if name.endswith(".c")
        ]
        plant({"build/compile_commands.json": json.dumps(entries)})
        for entry in entries:
            subprocess.run(entry["command"].split(), check=True)
        return report(check_cycles, "build", *folders)

    return check


def calls(caller, callee):
    return f"void {callee}(void); void {caller}(void) {{ {callee}(); }}"


def test_a_symbol_that_the_product_defines_twice_is_named(cycles):
    twice = "void plan(void) {}\nint fovea_module = 1;"
    files = {"server/a.c": twice, "pipeline/b.c": twice, "tests/mock.c": twice}
    assert cycles(files) == ["the symbol plan is defined in pipeline/b.c and in server/a.c"]


def test_a_source_and_its_header_are_one_unit(cycles):
    files = {
        "server/a.h": "void a(void);",
        "server/a.c": f'#include "a.h"\n#include "server/b.h"\n{calls("a", "b")}',
        "server/b.h": "#include <stddef.h>",
        "server/b.c": '#include "b.h"\nvoid b(void) {}',
    }
    assert cycles(files) == []


def test_a_cycle_of_calls_needs_no_header(cycles):
    files = {"server/a.c": calls("a", "b"), "server/b.c": calls("b", "c"), "config/c.c": calls("c", "a")}
    assert cycles(files) == [
        "a cycle of 3:",
        "config/c.c uses a from server/a.c",
        "server/a.c uses b from server/b.c",
        "server/b.c uses c from config/c.c",
    ]


def test_a_cycle_may_mix_includes_and_data(cycles):
    files = {
        "server/a.h": "",
        "server/a.c": "extern int table[]; int first(void) { return table[0]; }",
        "server/b.c": '\n#include "a.h"\nint table[] = {1};',
    }
    assert cycles(files)[1:] == ["server/a.c uses table from server/b.c", "server/b.c:2 includes server/a.h"]


def test_cuda_files_that_are_not_built_are_checked_by_their_includes(cycles):
    files = {"kernels/a.cu": '#include "b.h"', "kernels/a.cuh": "", "kernels/b.h": '#include "a.cuh"'}
    assert cycles(files)[1:] == [
        "kernels/a.cu:1 includes kernels/b.h",
        "kernels/b.h:1 includes kernels/a.cuh",
    ]


def test_a_static_function_defines_nothing_for_other_files(cycles):
    hidden = "void a(void); static void b(void) { a(); } void c(void) { b(); }"
    assert cycles({"server/a.c": calls("a", "b"), "server/b.c": hidden}) == []


def test_the_product_does_not_depend_on_a_mock_of_its_own_function(cycles):
    assert cycles({"server/a.c": calls("a", "engine"), "tests/mock.c": calls("engine", "a")}) == []


def test_folders_narrow_the_report(cycles):
    files = {"tools/a.c": calls("a", "b"), "tools/b.c": calls("b", "a")}
    assert cycles(files, "server") == []
    assert cycles(files, "tools")[0] == "a cycle of 2:"


@pytest.mark.parametrize(
    "statement",
    [
        "import fovea.a",
        "from fovea import a",
        "from fovea.a import name",
        "from . import a",
        "from .a import name",
        "def late():\n    from .a import name",
        "if TYPE_CHECKING:\n    from .a import Name",
    ],
)
def test_python_imports_make_cycles(cycles, statement):
    files = {
        "clients/python/fovea/__init__.py": "from .a import name",
        "clients/python/fovea/a.py": "import json\nfrom . import b",
        "clients/python/fovea/b.py": statement,
    }
    heading, there, back = cycles(files)
    assert heading == "a cycle of 2:" and back.endswith("imports clients/python/fovea/a.py")
    assert there == "clients/python/fovea/a.py:2 imports clients/python/fovea/b.py"


def test_a_module_may_be_named_after_the_library_that_it_imports(cycles):
    files = {"tools/ray.py": "import tools.client", "tools/client.py": "import ray"}
    assert cycles(files) == []


def test_the_product_defines_a_tag_once(cycles):
    files = {
        "server/a.h": "typedef struct job {int n;} job;\nstruct once {int n;};",
        "kernels/b.cu": "struct alignas(16) job\n{};",
        "server/c.h": '/* struct once { */ struct once; struct once *p; char *s = "struct once {";',
        "tests/d.h": "struct once {int n;};",
    }
    assert cycles(files) == ["the tag job is defined in kernels/b.cu and in server/a.h"]


def test_a_folder_that_was_never_built_is_refused(plant, report, capsys):
    plant({"build/compile_commands.json": "[]"})
    with pytest.raises(SystemExit):
        report(check_cycles, "build")
    assert "build it first" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "name", "allowed"),
    [
        ("server/a.c", "protocol/wire.h", True),
        ("server/a.c", "kernels/backend.h", False),
        ("protocol/a.c", "fovea/fovea.h", True),
        ("protocol/a.c", "pipeline/engine.h", False),
        ("clients/c/a.c", "protocol/wire.h", True),
        ("clients/c/a.c", "fovea/fovea.h", False),
        ("kernels/a.c", "../pipeline/engine.h", False),
        ("tools/a.c", "tests/support/mock.h", True),
        ("tools/a.c", "tests/fuzz/support.h", False),
    ],
)
def test_a_folder_includes_only_those_below_it(plant, report, source, name, allowed):
    headers = ["protocol/wire.h", "kernels/backend.h", "pipeline/include/fovea/fovea.h", "pipeline/engine.h"]
    headers += ["tests/support/mock.h", "tests/fuzz/support.h"]
    plant({**dict.fromkeys(headers, ""), source: f'#include "{name}"'})
    found = report(check_includes, source, *headers)
    assert [line.split(" ")[0] for line in found] == ([] if allowed else [f"{source}:1:"])


def test_a_new_folder_needs_a_rule(plant, report):
    plant({"extras/a.c": ""})
    assert report(check_includes, "extras/a.c") == ["extras/a.c: its folder has no rule in check_includes.py"]
