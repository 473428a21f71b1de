"""Reads a file's contents, in whichever form the caller has them."""

from __future__ import annotations

import base64
import errno
import inspect
import io
import os
import re
from typing import Any, Protocol, TypeAlias, TypeGuard

from .errors import BadMedia, TooLarge

_CHUNK_BYTES = 1 << 16
_DATA_URL = re.compile(r"data:[^,]*;base64,")


class Reader(Protocol):
    def read(self, size: int, /) -> bytes: ...


Bytes: TypeAlias = bytes | bytearray | memoryview
File: TypeAlias = str | os.PathLike[str] | Bytes | Reader
"""A file's path, its contents, its contents as a base64 data URL, or the file open in binary mode."""


def is_file(media: object) -> TypeGuard[File]:
    return isinstance(media, (str, os.PathLike, bytes, bytearray, memoryview)) or hasattr(media, "read")


def _read_to_end(stream: Reader, name: object, size: int, max_bytes: int) -> bytes:
    """`size` is 0 if it is not known, as for a pipe. An endless stream is read only up to the limit."""
    if size > max_bytes:
        raise TooLarge(f"{name} has {size} bytes, over the server's max_request_bytes of {max_bytes}")
    chunks, total = [], 0
    while chunk := stream.read(max(size - total, _CHUNK_BYTES)):
        chunks.append(chunk)
        if (total := total + len(chunk)) > max_bytes:
            raise TooLarge(f"{name} has more bytes than the server's max_request_bytes of {max_bytes}")
    return b"".join(chunks)


def _read_open(stream: Any, max_bytes: int) -> bytes:
    """Reads all of it, wherever it stands: a buffer that was just written stands at its end."""
    name = f"the {type(stream).__name__}"
    if inspect.iscoroutinefunction(stream.read):
        raise TypeError(f"{name} reads asynchronously: pass `await file.read()`")
    if isinstance(stream, io.TextIOBase):
        raise TypeError(f"{name} gives text: open it in binary mode")
    try:
        position = stream.tell()
        stream.seek(0, os.SEEK_END)
    except (AttributeError, OSError):
        return _read_to_end(stream, name, 0, max_bytes)
    try:
        size = stream.tell()
        stream.seek(0)
        return _read_to_end(stream, name, size, max_bytes)
    finally:
        stream.seek(position)


def _read_path(path: str | os.PathLike[str], max_bytes: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as stream:
            return _read_to_end(stream, path, os.fstat(stream.fileno()).st_size, max_bytes)
    except OSError as error:
        if not isinstance(path, str) or error.errno not in (errno.ENOENT, errno.ENAMETOOLONG):
            raise
        # It may be words, a web address or a whole payload, which should not fill a log.
        shown = f"{path[:100]}..." if error.errno == errno.ENAMETOOLONG else path
        raise OSError(
            error.errno, f"{error.strerror} (a string is a file's path; words go in Text)", shown
        ) from None


def read(file: File, max_bytes: int) -> bytes:
    """A file of more than `max_bytes` raises TooLarge, before it is read if its size can be known."""
    if isinstance(file, (bytes, bytearray, memoryview)):
        return bytes(file)
    if isinstance(file, str) and (prefix := _DATA_URL.match(file)):
        try:
            return base64.b64decode(file[prefix.end() :])
        except ValueError as error:
            raise BadMedia(f"a data URL does not hold base64: {error}") from None
    if isinstance(file, (str, os.PathLike)):
        return _read_path(file, max_bytes)
    if not hasattr(file, "read"):
        raise TypeError(f"a {type(file).__name__} is no file: expected a path, bytes or an open file")
    return _read_open(file, max_bytes)
