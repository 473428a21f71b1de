"""libfovea.so with every kind of item, for the comparisons and measurements of video."""

import ctypes as c
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.parity.header import CONSTANTS, TYPES
from tools.parity.library import sizes


@dataclass(frozen=True)
class Result:
    values: NDArray[np.float32]
    grid_thw: list[int]
    timestamps: list[float]
    frames: list[int]
    second_per_grid_ts: float


def _struct(name: str, **fields: Any) -> Any:
    encoded = {key: value.encode() if isinstance(value, str) else value for key, value in fields.items()}
    return TYPES[f"fovea_{name}"](**encoded)


def _call(function: Any, *arguments: Any) -> None:
    error = _struct("error")
    if function(*arguments, c.byref(error)):
        raise RuntimeError(error.message.decode())


def _copy(result: Any) -> Result:
    if result.error.status:
        raise RuntimeError(result.error.message.decode())
    values = np.frombuffer(c.string_at(result.data, result.bytes), np.float32)
    patches = result.grid_thw[0] if result.frame_count else 0
    return Result(
        values.reshape(result.shape[: result.rank]),
        list(result.grid_thw),
        list((c.c_double * patches).from_address(result.timestamps or 0)),
        list((c.c_int * result.frame_count).from_address(result.frames or 0)),
        result.second_per_grid_ts,
    )


class Engine:
    def __init__(self, build: Path, model: Path, **options: Any) -> None:
        self._library, self._handle = c.CDLL(str(build.resolve() / "lib" / "libfovea.so")), c.c_void_p()
        settings = _struct("options", model=str(model), **options)
        _call(self._library.fovea_open_sized, c.byref(settings), *sizes(settings), c.byref(self._handle))

    def close(self) -> None:
        self._library.fovea_close(self._handle)

    def embed(self, kind: str, files: Sequence[bytes], output: str = "tokens", **fields: Any) -> Result:
        """One item. `fields` are those of fovea_item."""
        payloads = (TYPES["fovea_payload"] * len(files))(
            *((c.cast(c.c_char_p(file), c.c_void_p), len(file)) for file in files)
        )
        item = _struct(
            "item",
            type=CONSTANTS[f"FOVEA_ITEM_{kind.upper()}"],
            payloads=c.addressof(payloads),
            payload_count=len(files),
            **fields,
        )
        form = CONSTANTS[f"FOVEA_OUTPUT_{output.upper()}"]
        request = _struct("request", items=c.addressof(item), item_count=1, output=form)
        job = c.POINTER(TYPES["fovea_job"])()
        _call(
            self._library.fovea_embed_sized,
            self._handle,
            c.byref(request),
            *sizes(request, item),
            c.byref(job),
        )
        try:
            return _copy(TYPES["fovea_result"].from_address(job.contents.results))
        finally:
            self._library.fovea_job_free(job)

    def encoder_ms(self, width: int, height: int, batch: int) -> float:
        ms, patches = c.c_double(), c.c_int64()
        _call(
            self._library.fovea_time_encoder,
            self._handle,
            width,
            height,
            batch,
            1,
            c.byref(ms),
            c.byref(patches),
        )
        return ms.value
