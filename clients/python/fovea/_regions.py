"""Replies through shared memory, from a server on this host."""

from __future__ import annotations

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from numpy.typing import NDArray

_NAME_BYTES = 32
_MAX_REGIONS = 64  # for one connection
_IDLE_S = 5  # after which a spare region goes back to the server
_PAUSE_S = 5
_GRANT_TIMEOUT_S = 1
_COPIERS = 4  # one thread copies about 2.5 GB/s, which is less than a GPU emits
_LEAST_SHARE = 1 << 20  # the fewest bytes that are worth a thread


_open: set[Region] = set()  # those of all this process's clients


def _has_descriptors_to_spare() -> bool:
    """A region takes two, and regions may have a quarter of them all: the rest are the program's."""
    return 2 * (len(_open) + 1) <= os.sysconf("SC_OPEN_MAX") // 4


def _close_inherited() -> None:
    """A forked child cannot use its parent's clients, and would keep their regions alive."""
    for region in list(_open):
        region.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)


class Region:
    """Holds one reply at a time, and is ours for as long as the connection stays open."""

    def __init__(self, address: str) -> None:
        self._connection = socket.socket(socket.AF_UNIX)
        try:
            self._connection.settimeout(_GRANT_TIMEOUT_S)
            self._connection.connect("\0" + address[1:] if address.startswith("@") else address)
            name, descriptors, _, _ = socket.recv_fds(self._connection, _NAME_BYTES, 1)
            if not descriptors:
                raise ConnectionRefusedError("the server granted no region")
        except OSError:
            self._connection.close()
            raise
        self.name, self._memory = name.decode("ascii", "replace"), descriptors[0]
        os.set_inheritable(self._memory, False)
        self.idle_since = 0.0
        _open.add(self)

    def read_into(self, data: NDArray[np.uint8], offset: int) -> None:
        done = 0
        while done < len(data):
            if not (count := os.preadv(self._memory, [data[done:].data], offset + done)):
                raise ValueError(f"its shared memory ends before byte {offset + len(data)}")
            done += count

    def close(self) -> None:
        _open.remove(self)
        os.close(self._memory)
        self._connection.close()


class Regions:
    """The regions of one connection. If `take` has none to give, the reply comes over the socket."""

    def __init__(self, address: str | None) -> None:
        self._address = address if hasattr(os, "preadv") else None
        self._idle: list[Region] = []  # the longest idle first
        self._count = 0
        self._resume = 0.0
        self._copiers = ThreadPoolExecutor(_COPIERS - 1, "fovea-copier")  # they start on first need

    def take(self) -> Region | None:
        if self._idle:
            return self._idle.pop()
        if not self._address or self._count == _MAX_REGIONS or time.monotonic() < self._resume:
            return None
        if not _has_descriptors_to_spare():
            return None
        try:
            region = Region(self._address)
        except OSError:  # the server is on another host, in another container, or refuses this user
            self.pause()
            return None
        self._count += 1
        return region

    def read(self, region: Region, offset: int, size: int) -> NDArray[np.uint8]:
        """Copies, so that an embedding that is kept pins none of the server's memory."""
        data = np.empty(size, np.uint8)
        share = max(-(-size // _COPIERS), _LEAST_SHARE)
        others = []
        for at in range(share, size, share):
            try:
                others.append(self._copiers.submit(region.read_into, data[at : at + share], offset + at))
            except RuntimeError:  # pools take no work once the main thread has ended
                region.read_into(data[at : at + share], offset + at)
        try:
            region.read_into(data[:share], offset)
        finally:
            wait(others)
        for other in others:
            other.result()
        return data

    def give(self, region: Region) -> None:
        region.idle_since = time.monotonic()
        self._idle.append(region)

    def trim(self, now: float) -> None:
        """Keeps one, so that a client with a request now and then need not wait for a new region's pages."""
        while len(self._idle) > 1 and now - self._idle[0].idle_since >= _IDLE_S:
            self._idle.pop(0).close()
            self._count -= 1

    def pause(self) -> None:
        """Returns the idle regions to the server, and asks for none for a while."""
        self._resume = time.monotonic() + _PAUSE_S
        self._count -= len(self._idle)
        while self._idle:
            self._idle.pop().close()
