"""Compares `size`, `layers` and `logits` with transformers, and `crops` with the crops sent alone."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tests.support.program import BUILD
from tools.parity import bounds, inputs, library
from tools.parity.library import LOGITS, POOLED, TOKENS, Engine
from tools.parity.program import find_model, say
from tools.reference import pictures
from tools.reference.dense import DenseTower, Size
from tools.reference.recipes import CLASSIFIERS
from tools.reference.tensorfile import Floats

Results = dict[str, list[Floats]]  # by output, an array for each picture

DEFAULT_MODELS = [
    *("dinov2", "dinov2_registers", "dinov3", "clip", "clip_vision", "siglip", "naflex", "qwen3_vl"),
    *CLASSIFIERS,
    "dinov3-small",
    "facebook/dinov2-small",
    "google/vit-base-patch16-224",
    "google/siglip-base-patch16-224",
    "microsoft/swin-tiny-patch4-window7-224",
]
GRIDS = [(21, 12), (37, 37)]  # in patches: a wide frame, and DINOv2's 518 pixels
BATCH_WAIT_MS = 5.0  # so that requests which are sent together share a batch
ROW = "{:<28} {:<5} {:<9} {}\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="parity dense", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=BUILD, help="holds lib/libfovea.so")
    add("--work", type=Path, help="keeps checkpoints and pictures for reuse (default: BUILD/parity)")
    add("--device", default="cpu", help="cpu, cuda or cuda:N")
    add("--precisions", nargs="+", choices=["fp32", "fp16", "bf16"], help="default: fp32; on a GPU, bf16 too")
    add("--kernels", help="such as sm80 or avx2 (default: the fastest)")
    add("--models", nargs="+", default=DEFAULT_MODELS, help="folders, hub names, or names of seeded ones")
    add("--gpu-reference", action="store_true", help="compute the fp32 reference on the GPU, without TF32")
    args = parser.parse_args()
    args.work = (args.work or args.build / "parity").resolve()
    args.precisions = args.precisions or (["fp32"] if args.device == "cpu" else ["bf16", "fp32"])
    return args


def theirs(tower: DenseTower, paths: Sequence[Path], size: Size | None) -> Results:
    each = [tower.results(path, size) for path in paths]
    return {output: [found[output] for found in each] for output in each[0]}


def ours(engine: Engine, paths: Sequence[Path], size: Size | None, like: Results) -> Results:
    """Layers of one shape are asked for together."""
    embed = partial(engine.embed, paths, size=size)
    outputs = {"tokens": TOKENS, "pooled": POOLED, "logits": LOGITS}
    found = {name: embed(output) for name, output in outputs.items() if name in like}
    shapes = {int(name.split()[1]): like[name][0].shape for name in like if name.startswith("layer")}
    for shape in set(shapes.values()):
        layers = [layer for layer in shapes if shapes[layer] == shape]
        arrays = embed(TOKENS, layers=layers)
        found |= {f"layer {layer}": [array[n] for array in arrays] for n, layer in enumerate(layers)}
    return found


def judge(
    names: list[str], got: Results, reference: Results, peer: Results, fp64: Callable[[str, int], Floats]
) -> Iterator[tuple[str, bounds.Measure]]:
    """Without a peer, in fp32. A row of logits may be too short to be judged alone."""
    for output in got:
        if not peer:
            measure, notes = bounds.worst_in_fp32(
                names, got[output], reference[output], partial(fp64, output)
            )
            say("".join(f"# {output} of {note}\n" for note in notes))
        elif output == "pooled":
            measure = bounds.worst_pooled(names, got[output], reference[output], peer[output])
        else:
            ratio = bounds.POOLED_RATIO if output == "logits" else bounds.TOKENS_RATIOS["bf16"]
            measure = bounds.all_pictures(got[output], reference[output], peer[output], ratio)
        yield output, measure


def summary(measures: dict[str, bounds.Measure]) -> tuple[bool, str]:
    """Of the layers, only the worst is shown."""
    worst = max((name for name in measures if name.startswith("layer")), key=lambda n: measures[n].share)
    shown = {name: m for name, m in measures.items() if name == worst or not name.startswith("layer")}
    text = "  ".join(f"{name} {m.error:.2e}/{m.bound:.2e}" for name, m in shown.items())
    return all(m.share <= 1 for m in shown.values()), text


def check_mixing(engine: Engine, path: Path, sizes: Sequence[Size | None]) -> tuple[bool, str]:
    asked: list[dict[str, Any]] = [{"output": POOLED, "size": size} for size in sizes]
    asked += [{"output": TOKENS, "size": size, "layers": layers} for size in sizes for layers in ([], [-1])]
    asked += [{"output": LOGITS}] * bool(engine.info.label_count)

    def run(options: dict[str, Any]) -> bytes:
        return engine.embed([path], **options)[0].tobytes()

    alone, before = [run(options) for options in asked], engine.statistics().batches
    with ThreadPoolExecutor(len(asked)) as pool:
        changed = sum(a != b for a, b in zip(alone, pool.map(run, asked), strict=True))
    batches = engine.statistics().batches - before
    return (
        not changed,
        f"{changed} of {len(asked)} different requests change when they share {batches} batches",
    )


def check_crops(engine: Engine, work: Path) -> tuple[bool, str]:
    photo = work / "pictures" / "full_hd.jpg"
    boxes = [(7 + 229 * (i % 8), 5 + 251 * (i // 8), 201 + 3 * i, 310 - 5 * i) for i in range(32)]
    files, pixels = [work / f"crop-{i}.bmp" for i in range(len(boxes))], pictures.decode(photo)
    for file, (x, y, width, height) in zip(files, boxes, strict=True):
        Image.fromarray(pixels[y : y + height, x : x + width]).save(file)
    before = engine.statistics()
    (together,) = engine.embed([photo], POOLED, crops=boxes)
    after = engine.statistics()
    same = together.tobytes() == np.stack(engine.embed(files, POOLED)).tobytes()
    decodes, on_gpu, uploaded, batches = (
        getattr(after, name) - getattr(before, name)
        for name in ("decoded_pictures", "device_jpegs", "uploaded_bytes", "batches")
    )
    return same and decodes == 1, (
        f"32 of a 1080p JPEG {'equal' if same else 'DIFFER from'} those sent alone: {decodes} decode, "
        f"{on_gpu} by the GPU, {uploaded} bytes uploaded, {batches} batches"
    )


def check_model(model: Path, args: argparse.Namespace) -> Iterator[tuple[str, str, tuple[bool, str]]]:
    torch_device = "cpu" if args.device == "cpu" else "cuda"
    tower: Callable[[str, str], DenseTower] = cache(partial(DenseTower, model))
    photos = [p for p in inputs.synthetic_pictures(args.work, 0).paths if p.name != "full_hd.jpg"]

    def paths_for(size: Size | None) -> list[Path]:
        """The bounds in 16 bits need all the pictures. A CPU takes long over the largest size."""
        return photos[:2] if size and size[0] == size[1] and args.precisions == ["fp32"] else photos

    @cache
    def reference(size: Size | None) -> Results:
        return theirs(tower("fp32", torch_device if args.gpu_reference else "cpu"), paths_for(size), size)

    @cache
    def exact(size: Size | None, index: int) -> dict[str, Floats]:
        return tower("fp64", torch_device).results(photos[index], size)

    def fp64(size: Size | None, output: str, index: int) -> Floats:
        return exact(size, index)[output]

    for precision in args.precisions:
        options = {"device": args.device, "precision": precision, "kernels": args.kernels}
        with closing(
            Engine(library.load(args.build), model=str(model), batch_wait_ms=BATCH_WAIT_MS, **options)
        ) as engine:
            patch = engine.info.patch
            sizes = [None, *((x * patch, y * patch) for x, y in GRIDS if engine.info.max_size_patches)]
            for size in sizes:
                paths = paths_for(size)
                peer = {} if precision == "fp32" else theirs(tower(precision, torch_device), paths, size)
                got = ours(engine, paths, size, reference(size))
                measures = judge([p.name for p in paths], got, reference(size), peer, partial(fp64, size))
                yield precision, f"{size[0]}x{size[1]}" if size else "own size", summary(dict(measures))
            yield precision, "mixed", check_mixing(engine, photos[0], sizes[:2])
            yield precision, "crops", check_crops(engine, args.work)


def main() -> int:
    args, failures = parse_arguments(), 0
    for name in args.models:
        try:
            for precision, case, (passed, text) in check_model(find_model(name, args), args):
                say(ROW.format(name[-28:], precision, case, f"{'ok  ' if passed else 'FAIL'} {text}"))
                failures += not passed
        except (library.FoveaError, OSError, ValueError) as error:
            say(f"{name}: FAIL {error}\n")
            failures += 1
    say(f"{failures} failed\n")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
