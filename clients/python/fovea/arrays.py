"""What comes back: the reply's bytes, and their conversion to NumPy and PyTorch."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .options import DType

if TYPE_CHECKING:
    import torch

_VALUE_TYPES = {"f32": "<f4", "f16": "<f2", "bf16": "<u2", "int8": "i1", "fp8": "u1", "binary": "u1"}
_SCALED = ("int8", "fp8")
_SCALE_BYTES = 4


def _e4m3_table() -> NDArray[np.float32]:
    code = np.arange(256)
    exponent, mantissa = code >> 3 & 15, code & 7
    magnitude = np.where(exponent, (8 + mantissa) * 2.0 ** (exponent - 10), mantissa * 2.0**-9)
    return np.where(code & 128, -magnitude, magnitude).astype(np.float32)


_E4M3 = _e4m3_table()


def byte_count(shape: tuple[int, ...], dtype: DType) -> int:
    *outer, columns = shape
    row = (columns + 7) // 8 if dtype == "binary" else columns * np.dtype(_VALUE_TYPES[dtype]).itemsize
    return math.prod(outer) * (row + (_SCALE_BYTES if dtype in _SCALED else 0))


@dataclass(frozen=True, eq=False)
class Array:
    shape: tuple[int, ...]
    dtype: DType
    data: NDArray[np.uint8] = field(repr=False)
    """The bytes as they came."""

    def _rows(self) -> NDArray[np.uint8]:
        return self.data.reshape(*self.shape[:-1], byte_count(self.shape[-1:], self.dtype))

    @property
    def values(self) -> NDArray[Any]:
        """The stored numbers, without a copy: bf16 as uint16, fp8 as uint8, binary as eight bits a byte."""
        rows = self._rows()
        return (rows[..., :-_SCALE_BYTES] if self.dtype in _SCALED else rows).view(_VALUE_TYPES[self.dtype])

    @property
    def scales(self) -> NDArray[np.float32] | None:
        """For int8 and fp8, each row's factor, in a shape that multiplies `values`."""
        return self._rows()[..., -_SCALE_BYTES:].copy().view("<f4") if self.dtype in _SCALED else None

    def numpy(self) -> NDArray[Any]:
        """f32 and f16 as they are; bf16, int8 and fp8 widened to float32; binary as zeros and ones."""
        values = self.values
        if self.dtype == "bf16":
            return (values.astype(np.uint32) << 16).view(np.float32)
        if self.dtype == "binary":
            return np.unpackbits(values, axis=-1, count=self.shape[-1])
        if (scales := self.scales) is None:
            return values
        return np.asarray((_E4M3[values] if self.dtype == "fp8" else values) * scales)

    def tolist(self) -> list[Any]:
        """Like `numpy`, in nested lists."""
        return list(self.numpy().tolist())

    def torch(self) -> torch.Tensor:
        """Like `numpy`, but bf16 stays bf16."""
        import torch

        if self.dtype == "bf16":
            return torch.from_numpy(self.values.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(self.numpy())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)


@dataclass(frozen=True, eq=False)
class Part(Array):
    """Some rows of a video's array."""

    first_row: int


@dataclass(frozen=True, eq=False)
class Plan:
    """All that is known of an embedding before it is computed."""

    shape: tuple[int, ...]
    dtype: DType
    fingerprint: str
    grid_thw: tuple[int, int, int]
    """Zeros for a text."""
    timestamps: list[float] | None
    """Video: seconds, one for each temporal patch."""
    second_per_grid_ts: float | None
    frames: list[int] | None
    """Video: the indexes of the frames used."""
    salvaged: bool = field(default=False, kw_only=True)
    """Whether the file is damaged, and was let in by `salvage`. Most damage shows only in decoding."""
    text_tokens: int = field(default=0, kw_only=True)
    """Text: how many tokens the model saw, without padding."""
    truncated: bool = field(default=False, kw_only=True)
    """Text: whether it was longer than the model takes, and its end was left out."""

    @staticmethod
    def fields_from(reply: dict[str, Any], item: dict[str, Any]) -> dict[str, Any]:
        return {
            "shape": tuple(item["shape"]),
            "dtype": item["dtype"],
            "fingerprint": reply["fingerprint"],
            "grid_thw": (0, 0, 0) if "tokens" in item else tuple(item["grid_thw"]),
            "timestamps": item.get("timestamps"),
            "second_per_grid_ts": item.get("second_per_grid_ts"),
            "frames": item.get("frames"),
            "salvaged": item.get("salvaged", False),
            "text_tokens": item.get("tokens", 0),
            "truncated": item.get("truncated", False),
        }


@dataclass(frozen=True, eq=False)
class Embedding(Array, Plan):
    numerics: str
    timing_ms: dict[str, float] = field(repr=False)
    endpoint: str
    """The replica that answered."""
    shared: bool
    """Whether it came through shared memory."""
    normalized: bool = field(default=False, kw_only=True)
    family: str | None = field(default=None, kw_only=True)
    """The family of the model that made it, as in `info`. None unless that is the client's model."""
    server_fingerprint: str | None = field(default=None, kw_only=True, repr=False)
    """The fingerprint in that server's `info`, which unlike `fingerprint` is the same for all options."""
