"""Runs the fenced examples of the pages on the program, and tries its man page and completions."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from tests.support import pages
from tests.support.needs import run_tool
from tests.support.program import BUILD, CLIP, ROOT, environment, fovea, sanitizers

SWEEP = re.compile(r"^fovea load .*--sweep .*\n", re.MULTILINE)


def shortened(page):
    return re.sub(r"--duration \d+", "--duration 0.1", (ROOT / "docs" / page).read_text())


@pytest.mark.parametrize("page", ["cli.md", "indexing.md", "load-testing.md"])
def test_the_examples_run(page, video, tmp_path, monkeypatch):
    monkeypatch.setenv("TSAN_OPTIONS", environment()["TSAN_OPTIONS"])
    text = SWEEP.sub("", shortened(page))  # it has a test of its own
    (tmp_path / page).write_text(text.replace("clip.mp4", str(video)))
    shutil.copytree(CLIP, tmp_path / "frames")
    (tmp_path / "frame.yuv").write_bytes(bytes(1280 * 720 * 3 // 2))
    assert pages.run(tmp_path / page, tmp_path) >= 3


def test_the_sweep_example_runs(serve, tmp_path):
    """Whether a rate passes depends on how busy the machine is, but the exit code must tell which it was."""
    (command,) = SWEEP.findall(shortened("load-testing.md"))
    words = shlex.split(command.replace("tcp://127.0.0.1:5555", serve("dinov2").endpoint))
    (tmp_path / "photos").symlink_to(CLIP)
    done = fovea(*words[1:], "--json", cwd=tmp_path, code=None)
    sweep = json.loads(done.stdout)["sweep"]
    assert sweep["p99_target_ms"] == 250
    assert done.returncode == (0 if sweep["rate"] else 1), done.stderr
    assert "</html>" in (tmp_path / "report.html").read_text()


def test_the_c_example_runs_on_the_shared_library(serve, tmp_path):
    (code,) = re.findall(
        r"^```c\n(.*?)^```", (ROOT / "docs/c-client.md").read_text(), re.DOTALL | re.MULTILINE
    )
    (tmp_path / "main.c").write_text(code.replace("tcp://127.0.0.1:5555", serve("dinov2").endpoint))
    flags = [f"-I{ROOT}/{folder}/include" for folder in ("base", "clients/c")]
    flags += [f"-fsanitize={sanitizers()}"] if sanitizers() else []
    link = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lfovea_client"]
    run_tool("cc", "-Wall", "-Werror", *flags, tmp_path / "main.c", *link, "-o", tmp_path / "main")
    assert subprocess.check_output(tmp_path / "main", env=environment(), text=True).startswith("64 values")


def flags_of(command):
    return re.findall(r"^  (--[a-z-]+)", fovea(command, "--help").stdout, re.MULTILINE)


def test_the_man_page_has_every_option(tmp_path):
    (tmp_path / "fovea.1").write_text(fovea("manual", "man").stdout)
    text = run_tool("groff", "-man", "-Tascii", "-P-cbou", tmp_path / "fovea.1").decode()
    sections = dict(re.findall(r"^fovea (\w+)\n(.*?)(?=^\S)", text, re.DOTALL | re.MULTILINE))
    for command in "serve", "embed", "load", "compare":
        assert set(re.findall(r"^ {7}(--[a-z-]+)", sections[command], re.MULTILINE)) >= set(flags_of(command))


def complete(shell, line, script):
    if shell == "fish":
        offers = run_tool("fish", "--no-config", "-c", f"source {script}; complete -C '{line}'")
        return {offer.split("\t")[0] for offer in offers.decode().splitlines()}
    words = line.split(" ")
    setup = f"COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}"
    call = f"_fovea fovea {shlex.join([words[-1], words[-2]])}"
    return set(
        run_tool("bash", "-c", f'source {script}; {setup}; {call}; echo "${{COMPREPLY[@]}}"').decode().split()
    )


@pytest.mark.parametrize("shell", ["bash", "fish"])
def test_completion(shell, tmp_path):
    script = tmp_path / "script"
    script.write_text(fovea("manual", shell).stdout)
    assert complete(shell, "fovea qu", script) == {"quantize"}
    assert complete(shell, "fovea embed --device ", script) == {"auto", "cpu", "cuda"}
    assert complete(shell, "fovea quantize --format ", script) == {"int8", "fp8", "nvfp4"}
    assert complete(shell, "fovea load --", script) - {"--help"} == set(flags_of("load"))


def test_zsh_is_given_every_option(tmp_path):
    (tmp_path / "_fovea").write_text(fovea("manual", "zsh").stdout)
    stub = '_arguments() { print -rl -- "$@" }; words=(fovea embed --); CURRENT=3'
    specs = run_tool("zsh", "-fc", f"{stub}; source {tmp_path}/_fovea").decode()
    assert re.findall(r"^\*(--[a-z-]+)", specs, re.MULTILINE) == flags_of("embed")
