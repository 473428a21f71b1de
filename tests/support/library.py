"""Photo libraries that change, faults in file operations, and a strict reader of what an index then holds."""

import io
import json
import os
import random
import shutil
import signal
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tests.support.program import PROGRAM, environment, fovea, preloading

Contents = dict[str, bytes | str]  # for each absolute path, its rows or its error's code


def picture(seed: int) -> bytes:
    """All have the same size."""
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)).save(file, "BMP")
    return file.getvalue()


def put(path: Path, data: bytes | int) -> Path:
    """Writes the bytes, or the picture with that seed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(picture(data) if isinstance(data, int) else data)
    return path


def edit_in_secret(path: Path, data: bytes | int) -> None:
    """Puts the modification time back."""
    before = path.stat()
    os.utime(put(path, data), ns=(before.st_atime_ns, before.st_mtime_ns))


def with_faults(**variables: object) -> list[str]:
    """A wrapper for the program; see file_faults.c."""
    return preloading("file_faults", **variables)


@contextmanager
def stopped_at(pattern: object, *arguments: object, **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """The program, stopped as it first opens such a path. `resume` lets it go on."""
    command = [str(word) for word in (*with_faults(OPEN_PATTERN=pattern), PROGRAM, *arguments)]
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(), **pipes, **options) as process:
        try:
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]), process.communicate()
            yield process
        finally:
            process.kill()


def resume(process: "subprocess.Popen[str]", code: int = 0) -> tuple[str, str]:
    process.send_signal(signal.SIGCONT)
    output, errors = process.communicate(timeout=60)
    assert process.returncode == code, errors
    return output, errors


def read_contents(index: Path, orderly: bool = True) -> Contents:
    """Reads by the rules of release 0.1.0. After an orderly run, that release could also write on."""
    *whole_lines, rest = (index / "manifest.jsonl").read_bytes().split(b"\n")
    header, *lines = map(json.loads, whole_lines)
    shards: dict[str, Any] = {}
    named: Counter[str] = Counter()
    contents: Contents = {}
    for line in lines:
        name = os.fsdecode(bytes.fromhex(line["path_hex"])) if "path_hex" in line else line["path"]
        path = os.path.normpath(os.path.join(header["directory"], name))
        assert path not in contents, f"{path} appears twice"
        if "error" in line:
            contents[path] = line["error"]["code"]
            continue
        shard, first, end = line["shard"], line["row"], line["row"] + line["rows"]
        if shard not in shards:
            shards[shard] = np.load(index / shard)
        assert end <= len(shards[shard])
        assert not orderly or (shard, first) == (f"shard-{len(shards) - 1:05}.npy", named[shard])
        contents[path] = shards[shard][first:end].tobytes()
        named[shard] += line["rows"]
    if orderly:
        assert not rest and named == {name: len(rows) for name, rows in shards.items()}
        assert set(os.listdir(index)) - {"passed-over.jsonl"} == {"manifest.jsonl", *shards}
    return contents


class ChangingLibrary:
    """A folder to which a seeded user does what users do."""

    NAMES = ("a", "b c", "猫", os.fsdecode(b"caf\xe9"), 'q"\\\n')

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.rng = folder, random.Random(seed)
        put(folder / "kept" / "first.bmp", 0)  # so that the source is never empty
        self.pictures = 0
        for _ in range(12):
            self.add()

    def some(self, folders: bool = False) -> Path:
        """One that may be changed; if there is none, a new one."""
        found = sorted(
            Path(root, name)
            for root, subfolders, files in os.walk(self.folder)
            for name in (subfolders if folders else files)
            if "kept" not in (name, Path(root).name) and not Path(root, name).is_symlink()
        )
        if not found:
            self.add()
        return self.rng.choice(found) if found else self.some(folders)

    def new_name(self) -> Path:
        parts = self.rng.choices(self.NAMES, k=self.rng.randrange(3))
        folder = self.folder.joinpath(*parts)
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{self.rng.choice(self.NAMES)}{self.rng.randrange(10**9)}"

    def new_contents(self) -> bytes:
        self.pictures += 1
        whole = picture(self.pictures)
        return self.rng.choices([whole, whole[:70], b"<xmp/>", b""], [12, 1, 1, 1])[0]

    def add(self) -> None:
        put(self.new_name(), self.new_contents())

    def swap(self) -> None:
        first, second, spare = self.some(), self.some(), self.new_name()
        if first != second:
            first.rename(spare), second.rename(first), spare.rename(second)

    def change(self) -> None:
        changes = [
            (5, self.add),
            (2, lambda: put(self.some(), self.new_contents())),
            (2, lambda: edit_in_secret(self.some(), self.new_contents())),
            (1, lambda: self.some().touch()),
            (2, lambda: self.some().rename(self.new_name())),
            (1, lambda: self.some().replace(self.some())),
            (1, self.swap),
            (1, lambda: shutil.copy(self.some(), self.new_name())),
            (1, lambda: self.new_name().hardlink_to(self.some())),
            (1, lambda: self.new_name().symlink_to(self.some(self.rng.random() < 0.5))),
            (1, lambda: self.some(folders=True).rename(self.folder / f"{self.rng.randrange(10**9)}")),
            (3, lambda: self.some().unlink()),
            (0.2, lambda: shutil.rmtree(self.some(folders=True))),
        ]
        self.rng.choices([change for _, change in changes], [weight for weight, _ in changes])[0]()


def play_rounds(folder: Path, source: Sequence[object], seed: int, rounds: int) -> Counter[str]:
    """Each round changes the library, kills some runs, and finishes one, which must equal a fresh one."""
    library = ChangingLibrary(folder / "photos", seed)
    rng, index, fresh = library.rng, folder / "index", folder / "fresh"
    command = ["index", *source, library.folder, "--json", "--out"]
    counts: Counter[str] = Counter()
    before: Contents = {}
    for _ in range(rounds):
        for _ in range(rng.randint(1, 6)):
            library.change()
        shutil.rmtree(fresh, ignore_errors=True)
        code = fovea(*command, fresh, code=None, wrapper=with_faults()).returncode
        after = read_contents(fresh)
        flags = [index, "--shard-files", rng.choice([1, 3, 100])]
        no_links = int(rng.random() < 0.2)
        for _ in range(rng.randrange(3)):
            wrapper = with_faults(KILL_AT_STEP=rng.randint(1, 30), NO_HARD_LINKS=no_links)
            ending = fovea(*command, *flags, code=None, wrapper=wrapper).returncode
            assert ending in (code, -signal.SIGKILL)
            counts["kills"] += ending < 0
            if (index / "manifest.jsonl").exists():
                check_nothing_lost(read_contents(index, orderly=False), before, after)
        done = fovea(*command, *flags, code=code, wrapper=with_faults(NO_HARD_LINKS=no_links))
        assert read_contents(index) == after
        counts.update(json.loads(done.stdout))
        before = after
    return counts


def check_nothing_lost(now: Contents, before: Contents, after: Contents) -> None:
    """Every vector is one that a file had or has, and a file that did not change still has its own."""
    assert set(now.values()) <= {*before.values(), *after.values()}
    for path, rows in after.items():
        if isinstance(rows, bytes) and before.get(path) == rows:
            assert now.get(path) == rows, path
