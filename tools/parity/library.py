"""libfovea.so through ctypes."""

import ctypes as c
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tools.parity.header import CONSTANTS, TYPES
from tools.reference import pictures
from tools.reference.tensorfile import Floats

TOKENS, POOLED, LOGITS = (CONSTANTS[f"FOVEA_OUTPUT_{name}"] for name in ("TOKENS", "POOLED", "LOGITS"))
FRAMES, TEXT = CONSTANTS["FOVEA_ITEM_FRAMES"], CONSTANTS["FOVEA_ITEM_TEXT"]
Error, Options, Payload, Item, Request, Result, Job = (
    TYPES[f"fovea_{name}"] for name in ("error", "options", "payload", "item", "request", "result", "job")
)


def sizes(*types: Any) -> list[c.c_size_t]:
    """The arguments that the header's inline wrappers pass to the exported NAME_sized functions."""
    return [c.c_size_t(c.sizeof(kind)) for kind in types]


class FoveaError(Exception):
    pass


def _check(error: Any, subject: str = "") -> None:
    if error.status:
        raise FoveaError(subject + error.message.decode())


def call(function: Any, *arguments: Any) -> None:
    error = Error()
    if function(*arguments, c.byref(error)):
        raise FoveaError(error.message.decode())


def _payloads(files: Sequence[bytes]) -> Any:
    """The files must outlive the array."""
    return (Payload * len(files))(
        *(Payload(c.cast(c.c_char_p(file), c.c_void_p), len(file)) for file in files)
    )


def _integers(values: Any) -> Any:
    return np.ascontiguousarray(values, np.intc)


def _type_of(path: Path) -> int:
    return FRAMES if path.is_dir() else TEXT if path.suffix == ".txt" else 0


def load(build: Path) -> c.CDLL:
    return c.CDLL(str(build.resolve() / "lib" / "libfovea.so"))


def pull(library: c.CDLL, model: str) -> Path:
    folder = c.c_char_p()
    call(library.fovea_pull_text, model.encode(), c.c_bool(False), None, None, c.byref(folder))
    path = Path((folder.value or b"").decode())
    c.CDLL(None).free(folder)
    return path


class Engine:
    def __init__(self, library: c.CDLL, **options: str | float | None) -> None:
        self._library, self._handle = library, c.c_void_p()
        encoded = {key: value.encode() if isinstance(value, str) else value for key, value in options.items()}
        call(library.fovea_open_sized, c.byref(Options(**encoded)), *sizes(Options), c.byref(self._handle))

    def close(self) -> None:
        self._library.fovea_close(self._handle)

    @property
    def info(self) -> Any:
        self._library.fovea_describe.restype = c.POINTER(TYPES["fovea_info"])
        return self._library.fovea_describe(self._handle).contents

    def statistics(self) -> Any:
        stats = TYPES["fovea_stats"]()
        self._library.fovea_statistics_sized(self._handle, c.byref(stats), *sizes(type(stats)))
        return stats

    def time_encoder(self, width: int, height: int, batch: int, runs: int) -> list[float]:
        ms, patches = (c.c_double * runs)(), c.c_int64()
        call(self._library.fovea_time_encoder, self._handle, width, height, batch, runs, ms, c.byref(patches))
        return list(ms)

    def embed(
        self,
        paths: Sequence[Path],
        output: int,
        size: tuple[int, int] | None = None,
        layers: Sequence[int] = (),
        crops: Sequence[Sequence[int]] = (),
    ) -> list[Floats]:
        """They go in one request. A folder is a clip, and a .txt file is a text."""
        files = [[file.read_bytes() for file in pictures.files_of(path)] for path in paths]
        payloads = [_payloads(group) for group in files]
        items = [
            Item(type=_type_of(path), payloads=c.addressof(group), payload_count=len(group))
            for path, group in zip(paths, payloads, strict=True)
        ]
        boxes, states = _integers(crops), _integers(layers)
        for item in items:
            item.crops, item.crop_count = boxes.ctypes.data, len(boxes)
        fields = {"size": size or (0, 0), "layers": states.ctypes.data, "layer_count": len(states)}
        return self._run(items, [path.name for path in paths], output, **fields)

    def embed_text(self, text: str) -> Floats:
        data = [text.encode()]
        payloads = _payloads(data)
        return self._run([Item(type=TEXT, payloads=c.addressof(payloads), payload_count=1)], [text], POOLED)[
            0
        ]

    def _run(self, items: list[Any], names: list[str], output: int, **fields: Any) -> list[Floats]:
        array, job = (Item * len(items))(*items), c.POINTER(Job)()
        request = Request(items=c.addressof(array), item_count=len(items), output=output, **fields)
        call(
            self._library.fovea_embed_sized,
            self._handle,
            c.byref(request),
            *sizes(Request, Item),
            c.byref(job),
        )
        try:
            _check(job.contents.error)
            arrays = []
            for name, result in zip(
                names, (Result * len(items)).from_address(job.contents.results), strict=True
            ):
                _check(result.error, f"{name}: ")
                values = np.frombuffer(c.string_at(result.data, result.bytes), np.float32)
                arrays.append(values.reshape(result.shape[: result.rank]))
            return arrays
        finally:
            self._library.fovea_job_free(job)
