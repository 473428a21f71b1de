"""Replies through shared memory, from a server on this host."""

from __future__ import annotations

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from numpy.typing import NDArray

_NAME_BYTES = 32
_MAX_REGIONS = 64
_PAUSE_S = 5
_GRANT_TIMEOUT_S = 1
_COPIERS = 4  # one thread copies about 2.5 GB/s, which is less than a GPU emits
_LEAST_SHARE = 1 << 20  # the fewest bytes that are worth a thread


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

    def read_into(self, data: NDArray[np.uint8], offset: int) -> None:
        done = 0
        while done < len(data):
            if not (count := os.preadv(self._memory, [data[done:].data], offset + done)):
                raise ValueError(f"its shared memory ends before byte {offset + len(data)}")
            done += count

    def close(self) -> None:
        os.close(self._memory)
        self._connection.close()


class Regions:
    """The regions of one connection. If `take` has none to give, the reply comes over the socket."""

    def __init__(self, address: str | None) -> None:
        self._address = address if hasattr(os, "preadv") else None
        self._idle: list[Region] = []
        self._count = 0
        self._resume = 0.0
        self._copiers = ThreadPoolExecutor(_COPIERS - 1, "fovea-copier")  # they start on first need

    def take(self) -> Region | None:
        if self._idle:
            return self._idle.pop()
        if not self._address or self._count == _MAX_REGIONS or time.monotonic() < self._resume:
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
        self._idle.append(region)

    def pause(self) -> None:
        """Returns the idle regions to the server, and asks for none for a while."""
        self._resume = time.monotonic() + _PAUSE_S
        self._count -= len(self._idle)
        while self._idle:
            self._idle.pop().close()
