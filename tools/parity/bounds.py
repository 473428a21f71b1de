"""How far fovea may be from transformers in fp32 on the CPU."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tools.reference.tensorfile import Floats

FP32_BOUND = 5e-5  # on each picture's tokens, and on its pooled vector
# Below fp32, the bounds are multiples of transformers' own error in the same type or scheme.
TOKENS_RATIOS = {"fp16": 1.25, "bf16": 1.25, "int8": 1.25, "fp8": 1.1, "nvfp4": 1.0}  # over all pictures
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


def _each_picture(
    names: Sequence[str], ours: Sequence[Floats], reference: Sequence[Floats], limits: Sequence[float]
) -> list[Measure]:
    return [
        Measure(relative_error([a], [b]), limit, name)
        for name, a, b, limit in zip(names, ours, reference, limits, strict=True)
    ]


def worst_in_fp32(
    names: Sequence[str], ours: Sequence[Floats], reference: Sequence[Floats], fp64: Callable[[int], Floats]
) -> tuple[Measure, list[str]]:
    """The worst picture, and a note on each that was compared with transformers in fp64.

    Some pictures are ill-conditioned: they magnify rounding errors so much that the fp32 reference is itself
    further than the bound from fp64, and even an exact result would miss. There, ours must be no further from
    fp64 than the reference is. `fp64` is slow, so it is asked only for a picture that misses the bound.
    """
    measures, notes = _each_picture(names, ours, reference, [FP32_BOUND] * len(names)), []
    for i in sorted(range(len(names)), key=lambda i: -measures[i].share):
        if 1 < measures[i].share < math.inf:
            exact = [fp64(i)]
            own, theirs = relative_error([ours[i]], exact), relative_error([reference[i]], exact)
            ill_conditioned = theirs > FP32_BOUND
            notes.append(
                f"{names[i]} is {'judged against fp64' if ill_conditioned else 'judged against fp32'}: "
                f"ours is {measures[i].error:.2e} from fp32 and {own:.2e} from fp64, "
                f"and transformers' fp32 is {theirs:.2e} from fp64"
            )
            if ill_conditioned:
                measures[i] = Measure(own, theirs, names[i])
        if measures[i].share > 1:  # the case has failed, whatever the other pictures do
            return measures[i], notes
    return max(measures, key=lambda measure: measure.share), notes


def worst_pooled(
    names: Sequence[str], ours: Sequence[Floats], reference: Sequence[Floats], peer: Sequence[Floats]
) -> Measure:
    """In 16 bits, where `peer` is transformers in the same type."""
    limits = [POOLED_RATIO * relative_error([a], [b]) for a, b in zip(peer, reference, strict=True)]
    return max(_each_picture(names, ours, reference, limits), key=lambda measure: measure.share)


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
