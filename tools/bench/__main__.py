"""Times fovea and its peers in one run, and prints the figures beside their targets.

Exits with 1 if a measurement failed, and with 0 otherwise, whether or not the targets are met.
"""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tests.support.program import BUILD, ROOT
from tools.bench import machine
from tools.bench.context import Context, Files, Needs
from tools.bench.ours import Fovea, split_cores
from tools.bench.pool import Peers
from tools.bench.results import Results, Skip
from tools.bench.sections import SECTIONS
from tools.bench.table import table
from tools.bench.workloads import FULL, TINY, Suite

START = time.monotonic()


def say(message: str) -> None:
    print(f"[{time.monotonic() - START:4.0f} s] {message}", file=sys.stderr, flush=True)


def _choices(kind: str) -> str:
    named = {name: getattr(section, kind) for name, section in SECTIONS.items()}
    return "; ".join(f"{name}: {', '.join(choices)}" for name, choices in named.items() if choices)


def parse_arguments() -> argparse.Namespace:
    samples = os.environ.get("FOVEA_SAMPLES")
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    add = parser.add_argument
    add(
        "sections",
        nargs="*",
        metavar="SECTION",
        help=f"{', '.join(SECTIONS)} (default: all; with no GPU, cpu)",
    )
    add("--skip", action="append", default=[], choices=SECTIONS, metavar="SECTION", help="leave one out")
    add("--row", action="append", default=[], metavar="NAME", help=f"only these rows. {_choices('rows')}")
    add(
        "--column",
        action="append",
        default=[],
        metavar="NAME",
        help=f"only these columns. {_choices('columns')}",
    )
    add("--seconds", type=float, metavar="S", help=f"of load for each rate (default: {FULL.load_seconds})")
    add("--concurrency", type=int, metavar="N", help=f"requests in flight (default: {FULL.concurrency})")
    add(
        "--cores",
        type=int,
        default=FULL.server_cores,
        metavar="N",
        help="for the server in the photos and video sections (default: %(default)s)",
    )
    add("--ours-only", action="store_true", help="do not run the peers")
    add(
        "--json", type=Path, metavar="FILE", help="rewritten after each row (default: results.json in --work)"
    )
    add(
        "--work",
        type=Path,
        default=ROOT / "build-bench",
        metavar="DIR",
        help="for checkpoints, pictures and logs",
    )
    add(
        "--photos",
        type=Path,
        default=Path(samples) / "photos" if samples else None,
        metavar="DIR",
        help="the JPEGs of the photos, served and api sections (default: photos in FOVEA_SAMPLES)",
    )
    add("--video", type=Path, metavar="FILE", help="for the video section (default: one made with ffmpeg)")
    add("--device", choices=["cuda", "cpu"], default=machine.best_device())
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for fovea")
    add("--workers", type=int, metavar="N", help="peers prepared at once (default: as many as fit)")
    add("--tiny", action="store_true", help="toy sizes, which test the harness and measure nothing of use")
    args = parser.parse_args()
    if unknown := [name for name in args.sections if name not in SECTIONS]:
        parser.error(f"no section is called {unknown[0]}: choose from {', '.join(SECTIONS)}")
    chosen = args.sections or (SECTIONS if args.device == "cuda" or args.tiny else ["cpu"])
    args.sections = [name for name in SECTIONS if name in chosen and name not in args.skip]
    for kind, names in ("rows", args.row), ("columns", args.column):
        known = [name for section in args.sections for name in getattr(SECTIONS[section], kind)]
        if unknown := [name for name in names if name not in known]:
            parser.error(f"{unknown[0]} is not among these sections' {kind}. {_choices(kind)}")
    for flag in "seconds", "concurrency", "cores":
        if (value := getattr(args, flag)) is not None and not value > 0:
            parser.error(f"--{flag} is {value}: it must be above 0")
    args.json = args.json or args.work / "results.json"
    return args


def chosen_suite(args: argparse.Namespace) -> Suite:
    suite = TINY if args.tiny else FULL
    return replace(
        suite,
        load_seconds=args.seconds or suite.load_seconds,
        concurrency=args.concurrency or suite.concurrency,
        server_cores=args.cores,
        with_peers=not args.ours_only,
        rows=tuple(args.row),
        columns=tuple(args.column),
    )


def make_files(context: Context, needs: list[Needs]) -> None:
    models = {model for need in needs for model in need.models}
    with ThreadPoolExecutor() as pool:
        made = [pool.submit(context.files.checkpoint, model) for model in models]
        made += [
            pool.submit(context.files.jpeg, size) for size in {size for need in needs for size in need.jpegs}
        ]
    for future in made:
        with context.attempt("making a file"):
            future.result()
    os.sync()  # or writing them back would disturb the timings


def run_section(name: str, context: Context, results: Results, save: Callable[[], None]) -> None:
    say(name)
    with context.attempt(name):
        for row in SECTIONS[name].run(context):
            results.sections.setdefault(name, []).append(row)
            save()
    if name in results.sections:
        scorecard = table(results.sections[name], with_targets=True)
        print(f"\n{SECTIONS[name].title}\n\n{scorecard}\n", flush=True)
    save()


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that servers and workers are stopped
    for folder in args.work, args.json.parent:
        folder.mkdir(parents=True, exist_ok=True)
    suite, files = chosen_suite(args), Files(args.work, args.photos, args.video)
    fovea = Fovea(BUILD, args.device, args.set)
    results = Results(machine.describe(fovea))
    results.partial = [name for name in args.sections if set(SECTIONS[name].rows) & set(suite.rows)]
    if any(SECTIONS[name].holds_server for name in args.sections):
        results.machine["server"] = f"held to {len(split_cores(suite.server_cores)[0])} of them"
    print("; ".join(f"{key} {value}" for key, value in results.machine.items()), flush=True)

    def report(failure: str) -> None:
        results.errors.append(failure)
        say(f"FAILED {failure}")

    def skip(what: str, reason: str) -> None:
        results.skipped[what] = reason
        say(f"skipped {what}: {reason}")

    needs = []
    for name in args.sections:
        with suppress(Skip):  # the section gives the reason when its turn comes
            needs.append(SECTIONS[name].needs(suite, files))
    jobs = [] if args.ours_only else list({job.name: job for need in needs for job in need.jobs}.values())
    peers = Peers(jobs, args.device, args.workers or machine.worker_room(args.device), args.work, report)
    context = Context(suite, fovea, peers, files, report, skip)
    try:
        say(f"making checkpoints and preparing {len(jobs)} peers")
        peers.start()
        make_files(context, needs)
        peers.settle()
        for name in args.sections:
            run_section(name, context, results, lambda: results.save(args.json))
    finally:
        peers.close()
    missed = [row.name for rows in results.sections.values() for row in rows if row.verdict == "MISSED"]
    say(f"{len(results.errors)} failures, {len(missed)} targets missed; results are in {args.json}")
    return 1 if results.errors else 0


if __name__ == "__main__":
    sys.exit(main())
