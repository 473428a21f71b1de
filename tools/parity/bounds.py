"""How far fovea may be from transformers in fp32 on the CPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tools.reference.tensorfile import Floats

FP32_BOUND = 5e-5  # on each picture's tokens, and on its pooled vector
# Below that, the bounds are multiples of transformers' own error in the same type or scheme.
TOKENS_RATIOS = {"fp16": 1.25, "bf16": 1.25, "fp8": 1.1, "nvfp4": 1.0}  # over all pictures together
POOLED_RATIO = 2.0  # on each picture, in 16 bits
FEWEST_PICTURES = 8


@dataclass(frozen=True)
class Measure:
    error: float
    bound: float
    where: str

    @property
    def share(self) -> float:
        """Of the bound. Infinite for a NaN on either side, or a bound that nothing could miss."""
        if not (math.isfinite(self.error) and math.isfinite(self.bound) and self.bound > 0):
            return math.inf
        return self.error / self.bound


def relative_error(ours: Sequence[Floats], reference: Sequence[Floats]) -> float:
    difference = length = 0.0
    for a, b in zip(ours, reference, strict=True):
        if a.shape != b.shape:
            raise ValueError(f"shape {a.shape}, where transformers has {b.shape}")
        difference += float(np.square(a - b).sum(dtype=np.float64))
        length += float(np.square(b).sum(dtype=np.float64))
    return math.sqrt(difference / length)


def worst_picture(
    names: Sequence[str], ours: Sequence[Floats], reference: Sequence[Floats], peer: Sequence[Floats] | None
) -> Measure:
    """Against the fp32 bound, or with a `peer`, against that on a single pooled vector."""
    measures = []
    for i, name in enumerate(names):
        bound = POOLED_RATIO * relative_error([peer[i]], [reference[i]]) if peer else FP32_BOUND
        measures.append(Measure(relative_error([ours[i]], [reference[i]]), bound, name))
    return max(measures, key=lambda measure: measure.share)


def all_pictures(
    ours: Sequence[Floats], reference: Sequence[Floats], peer: Sequence[Floats], ratio: float
) -> Measure:
    if len(ours) < FEWEST_PICTURES:
        raise ValueError(f"{len(ours)} pictures; a bound below fp32 needs at least {FEWEST_PICTURES}")
    bound = ratio * relative_error(peer, reference)
    return Measure(relative_error(ours, reference), bound, "all pictures")


def mean_cosine(ours: Sequence[Floats], reference: Sequence[Floats]) -> float:
    a, b = np.vstack(ours), np.vstack(reference)
    return float(np.mean((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)))
