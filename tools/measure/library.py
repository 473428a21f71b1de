"""Holds `fovea index` and `fovea search` to their bounds at scale, and exits 1 if one is missed.

python -m tools.measure.library [rounds] [rerun] [search] [duplicates]

The contestants take turns. All is written to a temporary folder. `search` needs 3.3 GB there, and FAISS;
it and `rerun` need GNU time.
"""

import argparse
import errno
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tests.support.library import picture, play_rounds, put, with_faults
from tests.support.program import GOLDEN, PHOTO, PROGRAM, embed_one, fovea, on_cpu
from tests.support.server import serving
from tools.reference import tensorfile

COLUMNS, SHARD_ROWS = 768, 16384
TINY = GOLDEN / "models" / "clip"


class Cost(NamedTuple):
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.3f} s, and {self.cpu:.3f} s of CPU"


def run(*command: object) -> None:
    """The pipe's end says when the command has ended. Without one, Python would look every 50 ms."""
    words = [str(word) for word in command]
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True, timeout=1800)


def cost_of(work: Callable[[], object]) -> Cost:
    def clocks() -> tuple[float, float]:
        return time.perf_counter(), time.process_time() + sum(
            resource.getrusage(resource.RUSAGE_CHILDREN)[:2]
        )

    before = clocks()
    work()
    return Cost(*(after - then for after, then in zip(clocks(), before, strict=True)))


def race(turns: int, bound: float, **contestants: Callable[[], object]) -> bool:
    """The first contestant's median time may be `bound` times the second's."""
    costs = [[cost_of(work) for work in contestants.values()] for _ in range(turns + 1)][1:]
    ours, theirs = (Cost(*map(statistics.median, zip(*own, strict=True))) for own in zip(*costs, strict=True))
    for name, cost in zip(contestants, (ours, theirs), strict=True):
        print(f"  {name}: {cost}")
    print(f"  ratio: {ours.wall / theirs.wall:.2f}, and {ours.cpu / theirs.cpu:.2f} in CPU; bound {bound}")
    return ours.wall <= bound * theirs.wall


def wide_model(folder: Path) -> Path:
    """A tiny model with vectors as long as SigLIP's, so that the model hides nothing."""
    model = Path(shutil.copytree(TINY, folder / "model"))
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"projection_dim": COLUMNS}))
    data = (model / "model.safetensors").read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    rng = np.random.default_rng(0)
    shapes = {name: entry["shape"] for name, entry in header.items() if name != "__metadata__"}
    shapes["visual_projection.weight"][0] = COLUMNS
    entries = {
        name: tensorfile.entry_of(rng.standard_normal(shape, np.float32) / 8)
        for name, shape in shapes.items()
    }
    tensorfile.write(model / "model.safetensors", entries)
    return model


def rounds(folder: Path, options: argparse.Namespace) -> bool:
    """Fails by an assertion."""
    counts = play_rounds(folder, [*on_cpu(TINY), "--threads", 1], options.seed, options.rounds)
    print(f"  {options.rounds} rounds each gave a fresh index's rows: {dict(counts)}")
    return True


def rerun(folder: Path, options: argparse.Namespace) -> bool:
    photos, base = folder / "photos", picture(0)
    for number in range(options.files):
        name = f"{number // 20000}/{number // 200}/IMG_{number:06}.bmp"
        put(photos / name, base[:-8] + number.to_bytes(4, "little") + base[-4:])
    arguments = ["index", *on_cpu(wide_model(folder)), photos, "--out", folder / "index"]
    print(f"  first run of {options.files} files: {cost_of(lambda: run(PROGRAM, *arguments))}")
    unreadable = with_faults(OPEN_PATTERN="*.bmp", OPEN_ERRNO=errno.EIO)
    counts = json.loads(fovea(*arguments, "--json", wrapper=unreadable).stdout)
    print(f"  rerun in which no file can be opened: {counts}")
    print(f"  peak memory: {peak_megabytes(*arguments):.0f} MB")
    kept = race(
        options.turns,
        3,
        fovea=lambda: run(PROGRAM, *arguments),
        find=lambda: run("find", photos, "-printf", "%s %T@\n"),
    )
    return kept and counts["unchanged"] == options.files


def peak_megabytes(*arguments: object) -> float:
    """Through a small parent, since a child's peak starts from its parent's size."""
    return int(fovea(*arguments, wrapper=["time", "-f", "%M"]).stderr.split()[-1]) / 1e3


def grow_index(index: Path, first: int, end: int, take: Callable[[Any], object]) -> None:
    """Adds rows of unit length, with mutual cosines near 0.5, and hands them to `take` too."""
    centre = np.random.default_rng(0).standard_normal(COLUMNS, np.float32)
    for start in range(first, end, SHARD_ROWS):
        rng = np.random.default_rng(start + 1)
        rows = rng.standard_normal((min(SHARD_ROWS, end - start), COLUMNS), np.float32) + centre
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        name = f"shard-{len(os.listdir(index)) - 1:05}.npy"
        np.save(index / name, rows)
        with (index / "manifest.jsonl").open("a") as manifest:
            for row in range(len(rows)):
                line = {"path": f"/{start + row}", "shard": name, "row": row, "rows": 1, "shape": [COLUMNS]}
                manifest.write(json.dumps(line) + "\n")
        take(rows)


def empty_index(folder: Path, model: Path) -> Path:
    index = folder / "index"
    fovea("index", *on_cpu(model), PHOTO, "--out", index)
    (index / "shard-00000.npy").unlink()
    header = (index / "manifest.jsonl").read_text().splitlines(True)[0]
    (index / "manifest.jsonl").write_text(header)
    return index


def search(folder: Path, options: argparse.Namespace) -> bool:
    """fovea's time is the whole command's. FAISS's is one call's, with the rows already in its memory."""
    import faiss

    model = wide_model(folder)
    index, flat = empty_index(folder, model), faiss.IndexFlatIP(COLUMNS)
    faiss.omp_set_num_threads(len(os.sched_getaffinity(0)))
    query = embed_one(folder, *on_cpu(model), PHOTO, "--normalize")[None]
    with serving(folder / "log", str(model), {}) as server:
        arguments = ["search", index, "--server", server.endpoint, "--like", PHOTO, "--json"]
        peaks = []
        for first, end in (0, options.rows // 10), (options.rows // 10, options.rows):
            grow_index(index, first, end, flat.add)
            peaks.append(peak_megabytes(*arguments))
            print(f"  peak memory at {end} rows: {peaks[-1]:.1f} MB")
        ours = [int(json.loads(line)["path"][1:]) for line in fovea(*arguments).stdout.splitlines()]
        same = ours == flat.search(query, 10)[1][0].tolist()
        print(f"  the same top ten as FAISS {faiss.__version__}: {same}")
        kept = race(
            options.turns, 1.5, fovea=lambda: run(PROGRAM, *arguments), faiss=lambda: flat.search(query, 10)
        )
    return kept and same and peaks[1] < peaks[0] + 2


def duplicates(folder: Path, options: argparse.Namespace) -> bool:
    """Has no bound."""
    index, rows = empty_index(folder, wide_model(folder)), options.rows // 20
    grow_index(index, 0, rows, len)
    print(f"  {rows} rows: {cost_of(lambda: run(PROGRAM, 'search', index, '--duplicates'))}")
    return True


def main() -> int:
    parts = {part.__name__: part for part in (rounds, rerun, search, duplicates)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--files", type=int, default=200_000)
    parser.add_argument("--rows", type=int, default=1_000_000, help="`duplicates` takes a twentieth")
    parser.add_argument("--turns", type=int, default=9)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part is called {', '.join(unknown)}")
    passed = True
    for name in options.parts or parts:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            kept = parts[name](Path(folder), options)
        print("  ok" if kept else "  MISS", flush=True)
        passed &= kept
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
