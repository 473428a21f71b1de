"""Writes safetensors files with NumPy alone, in types that NumPy lacks too."""

import json
import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

ELEMENT_BYTES = {"F32": 4, "F16": 2, "BF16": 2, "F8_E4M3": 1}


@dataclass(frozen=True)
class Entry:
    """A tensor whose values are made only when it is written. Those of an FP8 tensor are its bit patterns."""

    dtype: str
    shape: tuple[int, ...]
    values: Callable[[], Floats]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * ELEMENT_BYTES[self.dtype]


def entry_of(values: Floats) -> Entry:
    return Entry("F32", values.shape, lambda: values)


def _encode(values: Floats, dtype: str) -> NDArray[Any]:
    if dtype == "BF16":
        return ((np.atleast_1d(values).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16)).astype("<u2")
    return values.astype({"F32": "<f4", "F16": "<f2", "F8_E4M3": "u1"}[dtype])


def write(path: Path, entries: Mapping[str, Entry]) -> None:
    offsets, end = {}, 0
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    for name, entry in entries.items():
        offsets[name], end = end, end + entry.size
        header[name] = {"dtype": entry.dtype, "shape": entry.shape, "data_offsets": [offsets[name], end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(len(text).to_bytes(8, "little") + text)

    def write_entry(name: str) -> None:
        with path.open("r+b") as file:
            file.seek(8 + len(text) + offsets[name])
            file.write(np.ascontiguousarray(_encode(entries[name].values(), entries[name].dtype)).data)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(write_entry, entries))
