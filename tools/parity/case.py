"""One model, precision and set of kernels on one set of pictures, in a process of its own.

A crash or a lost device then costs only that case. Reads a Case as JSON and prints an Outcome.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from tools.parity import bounds, library
from tools.parity.inputs import References
from tools.parity.library import POOLED, TOKENS, Engine
from tools.reference.tensorfile import Floats

BATCH_WAIT_MS = 30.0  # so that a request's pictures do share batches


@dataclass(frozen=True)
class Case:
    build: str
    model: str
    device: str
    precision: str
    kernels: str | None
    max_pixels: int
    pictures: list[str]
    references: list[str]  # an .npz file for each picture
    peers: list[str]  # the same from transformers in the case's precision; none in fp32
    work: str

    @property
    def is_text(self) -> bool:
        return self.pictures[0].endswith(".txt")


@dataclass
class Outcome:
    tokens: tuple[float, float] | None = None  # error and bound
    pooled: tuple[float, float] | None = None
    invariant: bool | None = None
    misses: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _open(case: Case, batch_wait_ms: float) -> closing[Engine]:
    return closing(
        Engine(
            library.load(Path(case.build)),
            model=case.model,
            device=case.device,
            precision=case.precision,
            kernels=case.kernels,
            max_pixels=case.max_pixels,
            batch_wait_ms=batch_wait_ms,
            text_tower=case.is_text,
        )
    )


def _stored(files: list[str], output: str) -> list[Floats]:
    return [np.load(file)[output] for file in files]


def _in_fp64(case: Case, output: str, index: int) -> Floats:
    references = References(Path(case.work), Path(case.model), "fp64", on_gpu=False)
    return _stored([str(references.get(Path(case.pictures[index]), case.max_pixels))], output)[0]


def _judge(case: Case, output: str, ours: list[Floats], outcome: Outcome) -> tuple[float, float] | None:
    reference, peer = _stored(case.references, output), _stored(case.peers, output)
    names = [Path(picture).name for picture in case.pictures]
    if case.precision in ("int8", "fp8", "nvfp4"):
        errors = (
            f"{bounds.relative_error(x, reference):.1%} cosine {bounds.mean_cosine(x, reference):.4f}"
            for x in (ours, peer)
        )
        outcome.notes.append(f"{output} {', simulated '.join(errors)}")
        if output == "pooled":  # too few values for a bound so close to the simulation's
            return None
    if not peer:
        measure, notes = bounds.worst_in_fp32(names, ours, reference, partial(_in_fp64, case, output))
        outcome.notes += [f"{output} of {note}" for note in notes]
    elif output == "tokens":
        measure = bounds.all_pictures(ours, reference, peer, bounds.TOKENS_RATIOS[case.precision])
    else:
        measure = bounds.worst_pooled(names, ours, reference, peer)
    if measure.share > 1:
        outcome.misses.append(f"{output} of {measure.where}: {measure.error:.2e}, over {measure.bound:.2e}")
    return measure.error, measure.bound


def _regroupings(
    engine: Engine, paths: list[Path], tokens: list[Floats], pooled: list[Floats], each: int
) -> Iterator[str]:
    """Yields the ways of grouping that changed a picture's bytes. `each` is the output that gave `tokens`."""
    everything = list(range(len(paths)))
    smallest = sorted(everything, key=lambda i: tokens[i].size)
    for label, order, output in (
        ("after reopening", smallest[:1], each),
        ("among the others", everything, each),
        ("in reverse order", everything[::-1], each),
        ("in a small batch", smallest[:3], each),
        ("pooled alone", smallest[-1:], POOLED),
    ):
        before = tokens if output == each else pooled
        again = engine.embed([paths[i] for i in order], output)
        changed = [
            paths[i].name for i, a in zip(order, again, strict=True) if a.tobytes() != before[i].tobytes()
        ]
        if changed:
            yield f"{changed[0]} changes {label} ({len(changed)} of {len(order)} do)"


def run(case: Case, outcome: Outcome) -> None:
    paths = [Path(picture) for picture in case.pictures]
    each = POOLED if case.is_text else TOKENS  # so the bound on all tokens holds for all texts
    with _open(case, 0) as engine:
        tokens = [engine.embed([path], each)[0] for path in paths]
        pooled = engine.embed(paths, POOLED)
    outcome.tokens = _judge(case, "tokens", tokens, outcome)
    outcome.pooled = _judge(case, "pooled", pooled, outcome)
    with _open(case, BATCH_WAIT_MS) as engine:
        changes = list(_regroupings(engine, paths, tokens, pooled, each))
    outcome.invariant = not changes
    outcome.misses += changes


def main() -> None:
    outcome = Outcome()
    try:
        run(Case(**json.load(sys.stdin)), outcome)
    except (library.FoveaError, OSError, ValueError) as error:
        outcome.misses.append(str(error))
    print(json.dumps(asdict(outcome)))


if __name__ == "__main__":
    main()
