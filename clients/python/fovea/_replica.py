"""The connection to one server, and what is known of it."""

from __future__ import annotations

import itertools
import json
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import zmq
from numpy.typing import NDArray
from zmq.utils.monitor import recv_monitor_message

from . import _policy
from ._call import Call, to_json
from ._regions import Region, Regions
from .arrays import byte_count
from .errors import Error, from_wire

_SMALL_FRAME_BYTES = 1 << 14
_DISCONNECT_REASONS: dict[int, str] = {
    zmq.EVENT_CLOSED: "nothing listens there",
    zmq.EVENT_DISCONNECTED: "it closed the connection",
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "it does not allow this client's key",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "the handshake failed; does it need CURVE keys, or other ones?",
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "the handshake failed; does it need CURVE keys, or other ones?",
}
_LAST, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)  # pyzmq's enums are slow
_NO_DATA = np.empty(0, np.uint8)
_serials = itertools.count()


@dataclass(frozen=True)
class Keys:
    server: bytes
    public: bytes
    secret: bytes


def _own(frame: zmq.Frame) -> NDArray[np.uint8]:
    """Copies a small frame, which lies unaligned in a shared buffer and would keep all of it alive."""
    data = np.frombuffer(frame.buffer, np.uint8)
    return data.copy() if data.size < _SMALL_FRAME_BYTES else data


class Replica:
    """Each connection gets a new socket, so that what `info` said holds for every reply on that socket."""

    def __init__(self, endpoint: str, poller: zmq.Poller, shared_memory: bool, model: str | None) -> None:
        self.endpoint = endpoint
        self.socket: zmq.Socket[bytes] | None = None
        self.monitor: zmq.Socket[bytes] | None = None
        self.info: dict[str, Any] | None = None
        self.last_error: str | None = None  # why the last connection ended
        self.refusal: Error | None = None  # its answer to `info`, if it does not have the client's model
        self.draining = False
        self.retired = False  # its host name no longer lists this address
        self.resume = 0.0  # when to connect again, or to send again after `busy`
        self.last_sent = 0.0
        self.pending: dict[str, tuple[Call, Region | None]] = {}

        self._poller = poller
        self._ping = to_json(
            {"v": 1, "op": "info", "id": "ping"} | ({} if model is None else {"model": model})
        )
        self._shared_memory = shared_memory
        self._regions = Regions(None)
        self._pause = _policy.FIRST_RECONNECT
        self._heard = self._pinged = 0.0  # the times of its last message and of our last ping
        self._queued = 0  # the patches in its queue, as last reported
        self._ours_queued = 0  # how many requests we had there at that moment

    def connect(self, context: zmq.Context[zmq.Socket[bytes]], keys: Keys | None) -> None:
        socket = self.socket = context.socket(zmq.DEALER)
        socket.linger = socket.sndhwm = socket.rcvhwm = 0
        socket.reconnect_ivl = -1
        socket.ipv6 = "[" in self.endpoint
        if keys:
            socket.curve_serverkey = keys.server
            socket.curve_publickey, socket.curve_secretkey = keys.public, keys.secret
        self.monitor = socket.get_monitor_socket(
            sum(_DISCONNECT_REASONS), f"inproc://monitor-{next(_serials)}"
        )
        self._poller.register(socket, zmq.POLLIN)
        self._poller.register(self.monitor, zmq.POLLIN)
        socket.connect(self.endpoint)
        self._heard = self._pinged = 0.0
        self.ping(time.monotonic())

    def disconnect(self, reason: str) -> list[Call]:
        """Returns the calls that it left unanswered."""
        if self.socket and self.monitor:
            self._poller.unregister(self.socket)
            self._poller.unregister(self.monitor)
            self.socket.disable_monitor()
            self.monitor.close(0)
        if self.socket:  # it has no monitor if the process ran out of descriptors
            self.socket.close()
        calls = [self._detach(request_id) for request_id in list(self.pending)]
        self._regions.pause()
        self.socket = self.monitor = self.info = self.refusal = None
        self.last_error, self.draining = reason, False
        self.resume = time.monotonic() + self._pause
        self._pause = min(2 * self._pause, _policy.MAX_RECONNECT)
        return calls

    def disconnect_reason(self) -> str:
        """Why the connection ended. Call this only once the monitor is readable."""
        assert self.monitor
        return _DISCONNECT_REASONS[recv_monitor_message(self.monitor)["event"]]

    def is_awaited(self) -> bool:
        """Whether a caller still wants one of the answers that this replica owes."""
        return any(not call.future.done() for call, _ in self.pending.values())

    def fingerprint_of(self, model: str) -> object:
        """None if it has no such model."""
        return (self.info or {}).get("fingerprints", {}).get(model)

    def load(self, patches_each: float) -> float:
        """Estimates the patches in its queue: other clients' as last reported, and ours as of now."""
        others = max(self._queued - self._ours_queued * patches_each, 0)
        return others + len(self.pending) * patches_each

    def silence(self, now: float) -> float:
        """For how long a ping has gone unanswered, beyond the time that our uploads may need."""
        if self._heard >= self._pinged:
            return -math.inf
        uploading = sum(call.size for call, _ in self.pending.values())
        return now - self._pinged - uploading / _policy.SLOWEST_UPLOAD

    def ping(self, now: float) -> None:
        """Sends `info` if the server has been quiet, unless an earlier ping is still unanswered."""
        if self._heard >= self._pinged and now - self._heard > _policy.PING_AFTER:
            self._pinged = now
            self._send([self._ping])

    def trim(self, now: float) -> None:
        self._regions.trim(now)

    def _send(self, frames: list[bytes]) -> None:
        assert self.socket
        try:
            for frame in frames[:-1]:
                self.socket.send(frame, _MORE, copy=False)
            self.socket.send(frames[-1], _LAST, copy=False)
        except zmq.Again:
            pass  # the connection has just ended, as the monitor is about to say

    def send(self, call: Call) -> None:
        assert self.info
        output = call.fields.get("output") or self.info.get("defaults", {}).get("output")
        large = (
            call.op == "embed"
            and (output == "tokens" or "layers" in call.fields)
            and "parts" not in call.fields
        )
        region = self._regions.take() if large else None
        call.id = str(next(_serials))
        header = call.header(id=call.id, shm=region.name) if region else call.header(id=call.id)
        call.endpoint = self.endpoint
        self.pending[call.id] = call, region
        self.last_sent = time.monotonic()
        self._send([header, *call.payloads])

    def cancel(self, call: Call) -> None:
        """The call stays pending, and its region taken, until the server's answer."""
        self._send([to_json({"v": 1, "op": "cancel", "id": "cancel", "target": call.id})])

    def _detach(self, request_id: str) -> Call:
        call, region = self.pending.pop(request_id)
        call.id = None
        if region:
            self._regions.give(region)
        return call

    def _learn(self, info: dict[str, Any]) -> None:
        if "error" in info:
            self.refusal = from_wire(info["error"], of_item=False)
            return
        if not isinstance(info["fingerprint"], str) or not isinstance(info["limits"], dict):
            raise ValueError("its info lacks a fingerprint or limits")
        if not self.info:
            self._regions = Regions(info.get("shm_socket") if self._shared_memory else None)
            self._pause, self.resume = _policy.FIRST_RECONNECT, 0.0
        self.info = info
        self.draining = bool(info.get("draining"))

    def _arrays(
        self, reply: dict[str, Any], frames: list[zmq.Frame], region: Region | None
    ) -> list[NDArray[np.uint8]]:
        """One for each item, or for a part. It is empty where no bytes came."""
        items = reply.get("items", [{}])
        arrays = [_own(frame) for frame in frames[: len(items)]] + [_NO_DATA] * (len(items) - len(frames))
        for i, item in enumerate(items):
            if region and "offset" in item:
                arrays[i] = self._regions.read(
                    region, item["offset"], byte_count(item["shape"], item["dtype"])
                )
        return arrays

    def receive(self) -> Iterator[tuple[Call, dict[str, Any], list[NDArray[np.uint8]]]]:
        """Yields the parts and answers that wait. A malformed one raises ValueError, KeyError or the like."""
        while self.socket:
            try:
                header, *frames = self.socket.recv_multipart(_LAST, copy=False)
            except zmq.Again:
                return
            self._heard = time.monotonic()
            reply = json.loads(header.bytes)
            if reply["id"] == "ping":
                self._learn(reply)
            if reply["id"] in self.pending:
                call, region = self.pending[reply["id"]]
                arrays = self._arrays(reply, frames, region)
                if not reply.get("more"):
                    self._detach(reply["id"])
                if "shm_refused" in reply:
                    self._regions.pause()
                yield call, reply, arrays
            if "queued_patches" in reply:
                self._queued, self._ours_queued = int(reply["queued_patches"]), len(self.pending)
