"""Overloads, starves and breaks a server of its own, on loopback, and prints what happened beside each bound.

Usage: ./run drills [DRILL...]. It takes about fifteen minutes, and exits 1 if a bound is missed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tests.support.program import DINO, QWEN
from tools.drills import api, cameras, faults, load, memory, models, priority, transport
from tools.drills.rig import Drill, Rig

DRILLS: list[Drill] = [
    load.burst,
    load.overload,
    load.neighbours,
    load.streams,
    models.two_models,
    priority.videos,
    priority.admission,
    faults.sigterm,
    api.api_burst,
    api.api_overload,
    api.api_sigterm,
    faults.injected,
    faults.bombs,
    memory.container,
    memory.scaling,
    memory.soak,
    transport.replies,
    cameras.cameras,
]


def main() -> int:
    by_name = {drill.__name__: drill for drill in DRILLS}
    parser = argparse.ArgumentParser(prog="./run drills", description=__doc__)
    parser.add_argument("drills", nargs="*", metavar="DRILL", help=f"of {', '.join(by_name)}; default: all")
    parser.add_argument("--model", type=Path, default=QWEN, help="a checkpoint's folder")
    parser.add_argument("--second-model", type=Path, default=DINO, help="another, for two_models")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--seconds",
        type=float,
        default=60,
        help="of overload, and of each fifth of cameras; others take a third",
    )
    parser.add_argument("--requests", type=int, default=100_000, help="of the soak")
    parser.add_argument(
        "--apart", action="store_true", help="keep the clients to one core, and the server to the others"
    )
    options = parser.parse_args()
    if unknown := set(options.drills) - set(by_name):
        parser.error(f"no drill is called {', '.join(unknown)}")

    cores = os.sched_getaffinity(0)
    if options.apart:
        if len(cores) < 2:
            parser.error("--apart needs two cores, and this process may use only one")
        os.sched_setaffinity(0, {cores.pop()})

    passed = True
    with tempfile.TemporaryDirectory() as folder:
        first, second = options.model.resolve(), options.second_model.resolve()
        rig = Rig(Path(folder), first, second, options.device, options.seconds, options.requests, cores)
        for name in options.drills or by_name:
            for good, text in by_name[name](rig):
                print(f"{'ok  ' if good else 'MISS'} {name}: {text}", flush=True)
                passed &= good
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
