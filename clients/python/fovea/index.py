"""Reads the folder that `fovea index` or `fovea embed --out` writes."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Array


@dataclass(frozen=True, eq=False)
class Index:
    header: dict[str, Any]
    """The model, the fingerprint, and the request's options."""
    paths: list[str] = field(repr=False)
    """The absolute path that each row came from. A video, or a picture's tokens, has several rows."""
    vectors: NDArray[Any] = field(repr=False)
    """The rows, in the number type that the shards store."""
    errors: dict[str, str] = field(repr=False)
    """For each file that was skipped, the reason."""
    times: list[float | None] = field(default_factory=list, repr=False)
    """For each row of a video, the time in seconds of the frames that it came from. Otherwise None."""

    def floats(self) -> NDArray[np.float32]:
        """The rows as a new array of float32, whatever type they are stored in. Bits become 1 and -1."""
        dtype, stored = self.header["dtype"], self.vectors
        if dtype == "binary":
            return np.where(np.unpackbits(stored.view(np.uint8), axis=-1), np.float32(1), np.float32(-1))
        shape = (stored["values"] if stored.dtype.names else stored).shape
        rows = Array(shape, dtype, stored.view(np.uint8)).numpy() if stored.size else stored
        return np.array(rows, np.float32)


def _name(line: dict[str, Any], field: str) -> str:
    """Reads a file name. One that is not UTF-8 has its exact bytes in a second field."""
    exact = line.get(f"{field}_hex")
    return os.fsdecode(bytes.fromhex(exact)) if exact else str(line[field])


def _times(line: dict[str, Any], layers: int) -> list[float | None]:
    times, rows = line.get("timestamps", []) * layers, line["rows"]  # each layer has all the frames
    if not times or rows % len(times):  # a picture, or a video that was pooled whole
        return [None] * int(rows)
    return [time for time in times for _ in range(rows // len(times))]


def read(folder: str | os.PathLike[str]) -> Index:
    """Reads the whole index into memory. An unfinished run gives the rows that it has so far."""
    manifest = Path(folder) / "manifest.jsonl"
    while True:
        with manifest.open("rb") as file:
            # A run removes or reuses a shard's name only after it has replaced the manifest that used it.
            try:
                index = _load(manifest, file.read())
            except (OSError, IndexError):
                if os.path.samestat(os.fstat(file.fileno()), manifest.stat()):
                    raise
            else:
                if os.path.samestat(os.fstat(file.fileno()), manifest.stat()):
                    return index


def _load(manifest: Path, text: bytes) -> Index:
    *whole_lines, _ = text.split(b"\n")
    header, *lines = [json.loads(line) for line in whole_lines] or [{}]
    if (header.get("format"), header.get("version")) != ("fovea-embeddings", 1):
        raise ValueError(f"{manifest} does not begin with the header of fovea-embeddings, version 1")
    for line in lines:
        line["path"] = os.path.join(_name(header, "directory"), _name(line, "path"))
    paths: list[str] = []
    times: list[float | None] = []
    layers = len(header.get("options", {}).get("layers", [])) or 1
    pieces = []
    for shard, group in groupby((line for line in lines if "error" not in line), lambda line: line["shard"]):
        rows: list[int] = []
        for line in group:
            rows += range(line["row"], line["row"] + line["rows"])
            paths += [line["path"]] * line["rows"]
            times += _times(line, layers)
        pieces.append(np.load(manifest.parent / shard, mmap_mode="r")[rows])
    errors = {line["path"]: line["error"]["message"] for line in lines if "error" in line}
    vectors = np.concatenate(pieces) if pieces else np.empty((0, 0), np.float32)
    return Index(header, paths, vectors, errors, times)
