"""Reads the folder that `fovea embed --out` writes."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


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


def _name(line: dict[str, Any], field: str) -> str:
    """Reads a file name. One that is not UTF-8 has its exact bytes in a second field."""
    exact = line.get(f"{field}_hex")
    return os.fsdecode(bytes.fromhex(exact)) if exact else str(line[field])


def read(folder: str | os.PathLike[str]) -> Index:
    """Reads the whole index into memory. An unfinished run gives the rows that it has so far."""
    manifest = Path(folder) / "manifest.jsonl"
    *whole_lines, _ = manifest.read_bytes().split(b"\n")
    header, *lines = [json.loads(line) for line in whole_lines] or [{}]
    if (header.get("format"), header.get("version")) != ("fovea-embeddings", 1):
        raise ValueError(f"{manifest} does not begin with the header of fovea-embeddings, version 1")
    for line in lines:
        line["path"] = os.path.join(_name(header, "directory"), _name(line, "path"))
    paths: list[str] = []
    pieces = []
    for shard, group in groupby((line for line in lines if "error" not in line), lambda line: line["shard"]):
        rows: list[int] = []
        for line in group:
            rows += range(line["row"], line["row"] + line["rows"])
            paths += [line["path"]] * line["rows"]
        pieces.append(np.load(manifest.parent / shard, mmap_mode="r")[rows])
    errors = {line["path"]: line["error"]["message"] for line in lines if "error" in line}
    return Index(header, paths, np.concatenate(pieces) if pieces else np.empty((0, 0), np.float32), errors)
