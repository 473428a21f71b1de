"""A `map_batches` class for Ray Data. Each actor runs a server of its own, on the GPU that Ray gave it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from .arrays import Embedding
from .client import Client
from .errors import Error, Unavailable
from .options import OneModelOptions
from .server import Server

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ARROW_TYPES = {"f16": pa.float16(), "binary": pa.uint8()}


class Embedder:
    """Takes Arrow batches, whose `column` holds files' contents or paths that every node can read.

    Each row gains `embedding` (a flat list), `shape` and `fingerprint`, or else `error`; the rest are null.
    A column of contents is dropped. `settings` go to the server, and `options` to each request.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        column: str = "bytes",
        concurrency: int = 128,
        settings: Mapping[str, Any] | None = None,
        **options: Unpack[OneModelOptions],
    ) -> None:
        self._model, self._settings = model, settings or {}
        self._column, self._concurrency = column, concurrency
        self._options = options
        options.setdefault("output", "pooled")
        self._start()

    def _start(self) -> None:
        self.server = Server(self._model, **self._settings)
        self._client = Client(self.server.endpoint, reconnect_timeout=1, timeout=3600)

    def _embed(self, files: list[Any]) -> list[Embedding | Error]:
        return list(self._client.map(files, concurrency=self._concurrency, **self._options))

    def __call__(self, batch: pa.Table) -> pa.Table:
        column = batch.column(self._column)
        files = [b"" if file is None else file for file in column.to_pylist()]
        try:
            results = self._embed(files)
        except Unavailable:  # the server died, so start another; if that dies too, Ray gets the error
            self._client.close()
            self.server.close()
            self._start()
            results = self._embed(files)

        if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
            batch = batch.drop_columns(self._column)
        good = [r if isinstance(r, Embedding) else None for r in results]
        value_type = _ARROW_TYPES.get(self._options.get("dtype", "f32"), pa.float32())
        for name, values, kind in (
            ("embedding", [e and _flat(e) for e in good], pa.large_list(value_type)),
            ("shape", [e and e.shape for e in good], pa.list_(pa.int32())),
            ("fingerprint", [e and e.fingerprint for e in good], pa.string()),
            ("error", [f"{r.code}: {r}" if isinstance(r, Error) else None for r in results], pa.string()),
        ):
            batch = batch.append_column(name, pa.array(values, kind))
        return batch


def _flat(embedding: Embedding) -> np.typing.NDArray[Any]:
    return (embedding.values if embedding.dtype == "binary" else embedding.numpy()).ravel()
