"""Runs a page's `sh` and `python` blocks in order, as a reader would, but without a GPU or a network.

Small checkpoints take the place of the hub's, and free ports that of the usual ones.
"""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from tests.support.package import animation
from tests.support.program import COMMAND_PATIENCE, DINO, PHOTO, PICTURES, PROGRAM, QWEN, ROOT, TEXT_SIGLIP
from tests.support.waiting import wait_until

TEXT_MODELS = {"google/siglip-base-patch16-224": TEXT_SIGLIP}
MODELS = {"facebook/dinov2-small": DINO, "Qwen/Qwen3-VL-2B-Instruct": QWEN} | TEXT_MODELS
PORTS = re.compile(r"(?<=:)(555[5-9]|80[08][0-9])\b")
# Commands that install, build, or need a GPU, a camera, a container engine or a cluster.
COMMANDS_LEFT_OUT = re.compile(
    r"^(\./run|\.ci/run|cd|cmake|docker|git|kubectl|pip|sudo|tar|vllm) "
    r"|--device cuda|--gpus|/dev/video|rtsp://|/edge\.yaml"
)
# Blocks that import one of these are only compiled.
MODULES_LEFT_OUT = re.compile(r"^(import|from) (cv2|openai|vllm)\b", re.MULTILINE)


def _furnish(folder: Path) -> None:
    shutil.copytree(PICTURES, folder / "photos", ignore=shutil.ignore_patterns("clip"))
    shutil.copy(PHOTO, folder / "photo.jpg")
    shutil.copy(PICTURES / "odd.png", folder / "other.jpg")  # files are known by their content
    for name in ("clip.gif", "clip.mp4"):
        (folder / name).write_bytes(animation(30)[0])
    for name in ("config", "examples"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "build").symlink_to(PROGRAM.parents[1])
    (folder / "bin").mkdir()
    (folder / "bin" / "python").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    (folder / "bin" / "python").chmod(0o755)


def _reserve_port(stack: ExitStack) -> str:
    """The socket stays bound, so that no other test is given the port. It never listens, so a server may."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return str(holder.getsockname()[1])


def _start_server(command: str, log: Path, stack: ExitStack) -> None:
    with log.open("w") as file:
        server = stack.enter_context(subprocess.Popen(["bash", "-c", f"exec {command}"], stderr=file))
    stack.callback(server.terminate)
    wait_until(lambda: "ready on" in log.read_text() or server.poll() is not None)
    assert server.poll() is None, log.read_text()


def _export(assignment: str, patch: pytest.MonkeyPatch) -> None:
    """Each command has a shell of its own, so a variable must be carried from one to the next."""
    name, _, value = assignment.partition("=")
    patch.setenv(name, subprocess.check_output(["bash", "-c", f"printf %s {value}"], text=True))


def _run_shell(block: str, folder: Path, stack: ExitStack, patch: pytest.MonkeyPatch) -> int:
    commands = [re.sub(r"(^|\s+)#.*", "", line) for line in block.replace("\\\n", " ").splitlines()]
    commands = [command for command in commands if command and not COMMANDS_LEFT_OUT.search(command)]
    for command in commands:
        print(f"$ {command}", flush=True)
        if command.startswith("export "):
            _export(command.removeprefix("export "), patch)
        elif re.search(r"fovea serve\b", command):
            _start_server(command.rstrip(" &"), folder / f"{len(os.listdir(folder))}.log", stack)
        else:
            subprocess.run(["bash", "-o", "pipefail", "-c", command], check=True, timeout=COMMAND_PATIENCE)
    return len(commands)


def run(page: Path, folder: Path, models: dict[str, Path] = MODELS, with_openai: bool = False) -> int:
    """Returns how many commands and Python blocks ran. `with_openai` says that its package is installed."""
    _furnish(folder)
    text = page.read_text()
    for name, model in models.items():
        text = text.replace(name, str(model))
    names: dict[str, Any] = {"__name__": "__main__"}
    count = 0
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        ports = {usual: _reserve_port(stack) for usual in {"5555", *PORTS.findall(text)}}
        blocks = re.findall(r"^```(\w*)\n(.*?)^```$", PORTS.sub(lambda m: ports[m[0]], text), re.M | re.S)
        patch.chdir(folder)
        patch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
        if "export PATH=" not in text:  # a page that puts the program on the path must get that right
            patch.setenv("PATH", str(PROGRAM.parent), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(ROOT / "clients" / "python"), prepend=os.pathsep)
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("FOVEA_BIND", f"tcp://127.0.0.1:{ports['5555']}")
        for language, block in blocks:
            if language == "sh":
                count += _run_shell(block, folder, stack, patch)
            elif language == "python":
                assert "Client()" not in block, "name the endpoint, so that it can be replaced by the test's"
                code = compile(block, page, "exec")
                if with_openai or not MODULES_LEFT_OUT.search(block):
                    exec(code, names)
                    count += 1
        names.clear()  # closes the page's clients before its servers
    return count
