"""Compares fovea with transformers, from file bytes on, and checks batch invariance bit for bit."""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from dataclasses import asdict
from multiprocessing import get_context
from pathlib import Path

from tests.support.program import BUILD, ROOT, SAMPLES
from tools.parity import bounds, inputs, library
from tools.parity.case import Case, Outcome
from tools.parity.inputs import PictureSet, References
from tools.reference import checkpoints
from tools.reference.recipes import FULL_WIDTH, GOLDEN, RECIPES, TEXT_RECIPES

DEFAULT_MODELS = [
    "tiny",
    *(name for name in FULL_WIDTH if name.endswith("-shallow")),
    "dinov3-small",
    "swin-tiny",
    *(name for name in TEXT_RECIPES if name != "siglip2-base-text"),
    "facebook/dinov2-small",
    "facebook/dinov2-with-registers-small",
    "google/vit-base-patch16-224",
    "google/siglip-base-patch16-224",
    "google/siglip2-base-patch16-224",
    "microsoft/swin-tiny-patch4-window7-224",
]
TEXT_PRECISIONS = ("fp32", "fp16", "bf16")  # a text tower is never quantized
ROW = "{:<28} {:<10} {:<5} {:<7} {:>18} {:>18} {:<7} {:>5}  {}\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="parity", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=BUILD, help="holds lib/libfovea.so")
    add("--work", type=Path, help="keeps checkpoints and references for reuse (default: BUILD/parity)")
    add("--device", default="cpu", help="cpu, cuda or cuda:N")
    add(
        "--precisions",
        nargs="+",
        choices=["fp32", *bounds.TOKENS_RATIOS],
        help="default: fp32; on a GPU, 16 bits too",
    )
    add(
        "--kernels",
        nargs="+",
        default=[None],
        help="such as sm90 sm80 cublas, or avx2 (default: the fastest)",
    )
    add(
        "--models",
        nargs="+",
        help=f"folders, hub names, or seeded: tiny, {', '.join(FULL_WIDTH | TEXT_RECIPES)}",
    )
    add(
        "--pictures",
        nargs="+",
        help="folders, 'synthetic' or 'texts' (default: those two; without --models, FOVEA_SAMPLES too)",
    )
    add("--max-pixels", type=int, help="default: a megapixel for synthetic pictures, 448 x 448 for others")
    add("--jobs", type=int, help="cases at once, and models prepared at once (default: 6 on a GPU, else 1)")
    add("--gpu-reference", action="store_true", help="compute the fp32 reference on the GPU, without TF32")
    add("--timeout", type=float, help="seconds for each case (default: 120 on a GPU, else none)")
    add("--prepare-only", action="store_true", help="make the checkpoints and references, and stop")
    args = parser.parse_args()

    args.gpu = args.device != "cpu"
    args.work = (args.work or args.build / "parity").resolve()
    args.precisions = args.precisions or (["bf16", "fp16", "fp32"] if args.gpu else ["fp32"])
    args.jobs = args.jobs or (6 if args.gpu else 1)
    args.timeout = args.timeout or (120 if args.gpu else None)
    if not args.pictures:
        args.pictures = ["synthetic", inputs.TEXTS] + ([str(SAMPLES)] if SAMPLES and not args.models else [])
    args.models = [
        name for given in args.models or DEFAULT_MODELS for name in (GOLDEN if given == "tiny" else [given])
    ]
    return args


def picture_set(source: str, args: argparse.Namespace) -> PictureSet:
    if source == inputs.TEXTS:
        return inputs.text_files(args.work)
    if source == "synthetic":
        return inputs.synthetic_pictures(args.work, args.max_pixels or 1 << 20)
    return inputs.found_pictures(Path(source).resolve(), args.max_pixels or 448 * 448)


def find_model(name: str, args: argparse.Namespace) -> Path:
    if name in RECIPES:
        return checkpoints.seeded(name, args.work)
    return Path(name).resolve() if Path(name).is_dir() else library.pull(library.load(args.build), name)


def say(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


def usable_pictures(model: Path, exact: References, pictures: PictureSet) -> dict[Path, str]:
    pairs_frames = json.loads((model / "config.json").read_text())["model_type"].startswith("qwen")
    usable = {}
    for path in pictures.paths + (pictures.clips if pairs_frames else []):
        reference = exact.get(path, pictures.max_pixels)
        if isinstance(reference, Path):
            usable[path] = str(reference)
        else:
            say(f"# {path.name} is left out, since the reference refuses it: {reference}\n")
    if not usable:
        raise ValueError(f"{pictures.name} has no pictures to compare")
    return usable


def has_text_tower(model: Path) -> bool:
    config = json.loads((model / "config.json").read_text())
    return config["model_type"] in ("clip", "siglip", "siglip2") and "text_config" in config


def kernels_for(precision: str, asked: list[str | None]) -> list[str | None]:
    """sm90 has no fp32, so it is left out there, unless nothing else was asked for."""
    return [kernels for kernels in asked if (kernels, precision) != ("sm90", "fp32")] or asked


def prepare(name: str, sets: list[PictureSet], args: argparse.Namespace) -> list[tuple[str, Case]]:
    """Makes a model's references. Returns its cases, each with the name of its pictures."""
    model, build, cases = find_model(name, args), str(args.build.resolve()), []
    exact = References(args.work, model, "fp32", args.gpu_reference)
    for pictures in sets:
        is_text = pictures.name == inputs.TEXTS
        if is_text and not has_text_tower(model):
            continue
        usable = usable_pictures(model, exact, pictures)
        paths, references, most = [str(path) for path in usable], list(usable.values()), pictures.max_pixels
        for precision in [p for p in args.precisions if not is_text or p in TEXT_PRECISIONS]:
            peer = References(args.work, model, precision, args.gpu)
            peers = [] if precision == "fp32" else [str(peer.get(path, most)) for path in usable]
            for kernels in kernels_for(precision, args.kernels):
                case = Case(
                    build,
                    str(model),
                    args.device,
                    precision,
                    kernels,
                    most,
                    paths,
                    references,
                    peers,
                    str(args.work),
                )
                cases.append((pictures.name, case))
    return cases


def run_apart(case: Case, timeout: float | None) -> Outcome:
    command = [sys.executable, "-m", "tools.parity.case"]
    try:
        done = subprocess.run(
            command, input=json.dumps(asdict(case)), capture_output=True, text=True, cwd=ROOT, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return Outcome(misses=[f"no answer in {timeout} s"])
    if done.returncode:
        return Outcome(misses=[f"exit status {done.returncode}: {done.stderr.strip()[-400:]}"])
    return Outcome(**json.loads(done.stdout.splitlines()[-1]))


def report(model: str, pictures: str, case: Case, timeout: float | None) -> bool:
    start = time.monotonic()
    outcome = run_apart(case, timeout)
    errors = [f"{pair[0]:.2e}/{pair[1]:.2e}" if pair else "-" for pair in (outcome.tokens, outcome.pooled)]
    batches = {True: "same", False: "DIFFER", None: "-"}[outcome.invariant]
    verdict = ("FAIL " if outcome.misses else "ok ") + "; ".join(outcome.misses + outcome.notes)
    seconds = f"{time.monotonic() - start:.1f}"
    label = (model[-28:], pictures[:10], case.precision, case.kernels or "default")
    say(ROW.format(*label, *errors, batches, seconds, verdict))
    return not outcome.misses


def main() -> int:
    args = parse_arguments()
    sets = [picture_set(source, args) for source in args.pictures]
    if not args.prepare_only:
        say(
            ROW.format(
                "model", "pictures", "type", "kernels", "tokens/bound", "pooled/bound", "batches", "s", ""
            )
        )
    unprepared, runs = 0, []
    preparers = min(args.jobs, len(args.models))
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, len(os.sched_getaffinity(0)) // min(preparers, 3))))
    with (
        ThreadPoolExecutor(args.jobs) as pool,
        ProcessPoolExecutor(preparers, get_context("spawn")) as torches,
    ):
        preparations = {torches.submit(prepare, model, sets, args): model for model in args.models}
        for done in as_completed(preparations):
            model = preparations[done]
            if error := done.exception():  # whatever it is, the other models still run
                say(f"{model}: FAIL cannot be prepared: {error!r}\n")
                unprepared += 1
            elif not args.prepare_only:
                runs += [pool.submit(report, model, *case, args.timeout) for case in done.result()]
    passed = sum(run.result() for run in runs)
    say(f"{len(args.models) - unprepared} of {len(args.models)} models prepared; ")
    say(f"{passed} of {len(runs)} cases passed\n")
    return int(unprepared > 0 or passed < len(runs))
