"""Turns host names into one endpoint for each address, and keeps them current."""

from __future__ import annotations

import re
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from .errors import BadRequest

_TCP = re.compile(r"tcp://(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^:/*]+)):(?P<port>[0-9]{1,5})")


def _with_scheme(name: str) -> str:
    endpoint = name if "://" in name else f"tcp://{name}"
    tcp = _TCP.fullmatch(endpoint)
    if not (0 < int(tcp["port"]) < 65536 if tcp else re.fullmatch("ipc://.+", endpoint)):
        raise BadRequest(f"the endpoint is {name!r}: expected [tcp://]HOST:PORT or ipc://PATH")
    return endpoint


def parse(endpoints: str | Sequence[str]) -> list[str]:
    names = [name.strip() for name in (endpoints.split(",") if isinstance(endpoints, str) else endpoints)]
    return [_with_scheme(name) for name in names or [""]]


def _addresses(endpoint: str) -> set[str]:
    if not (tcp := _TCP.fullmatch(endpoint)):
        return {endpoint}
    found = socket.getaddrinfo(tcp["ipv6"] or tcp["host"], None, type=socket.SOCK_STREAM)
    hosts = {f"[{address[0]}]" if family == socket.AF_INET6 else address[0] for family, *_, address in found}
    return {f"tcp://{host}:{tcp['port']}" for host in hosts}


def watch(names: list[str], period: float, report: Callable[[set[str]], None], stop: threading.Event) -> None:
    """Runs in its own thread, since a look-up may block. A name that is not found keeps its addresses."""
    known: dict[str, set[str]] = {name: set() for name in names}
    while not stop.is_set():
        for name in names:
            with suppress(OSError, UnicodeError):
                known[name] = _addresses(name)
        report(set().union(*known.values()))
        stop.wait(period)
