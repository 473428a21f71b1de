"""The keyword arguments that the blocking and the asyncio client share."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict

DType = Literal["f32", "f16", "bf16", "int8", "fp8", "binary"]


class OneModelOptions(TypedDict, total=False):
    """`Options`, for callers whose model is settled."""

    output: Literal["tokens", "pooled", "logits"]
    layers: Sequence[int]
    dtype: DType
    normalize: bool
    min_pixels: int
    max_pixels: int
    total_pixels: int
    fit: Literal["crop", "stretch"]
    size: Sequence[int]
    decode: Literal["exact", "fast"]
    salvage: bool
    fingerprint: str
    deadline_ms: float
    priority: int
    stream: str


class Options(OneModelOptions, total=False):
    """A request's fields, under the protocol's names. Those left out take the server's defaults."""

    model: str


class Connection(TypedDict, total=False):
    """How a client connects. Times are in seconds."""

    timeout: float
    """For a request, with its retries; in `map`, since the latest answer. Default 120."""
    connect_timeout: float
    """For the first server to answer. Default 5."""
    reconnect_timeout: float
    """How long a request waits while no server is up. Default 60."""
    silence_timeout: float
    """How long a server may ignore `info` before its work goes to another. Default 10."""
    resolve_every: float
    """How often host names are looked up again. Default 2."""
    model: str
    """Of a server's models, the one that requests get unless they name another. Default: its first."""
    fingerprint: str
    """Use only servers whose `info` has this one for that model. Default: the one found on connecting."""
    server_key: str | PathLike[str]
    """For CURVE: the server's `.key` file."""
    client_key: str | PathLike[str]
    """For CURVE: this client's `.key_secret` file."""
    shared_memory: bool
    """Whether tokens come through shared memory from a server on this host. Default true."""
