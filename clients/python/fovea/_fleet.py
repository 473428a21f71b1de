"""The thread behind a client. It owns the sockets, chooses among the replicas and retries."""

from __future__ import annotations

import logging
import math
import os
import random
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

import numpy as np
import zmq
import zmq.auth
from numpy.typing import NDArray

from . import _resolver, media
from ._call import Call
from ._replica import Keys, Replica
from .arrays import Part
from .errors import (
    BadRequest,
    Cancelled,
    Deadline,
    Error,
    Internal,
    Mismatch,
    Timeout,
    Unavailable,
    from_wire,
)
from .options import Connection

log = logging.getLogger("fovea")

_TICK_S = 0.02
_IDLE_TICK_S = 0.1  # while no request waits for a server
_STRAGGLER_S = 0.5  # on connecting, how long the first replica waits for the others
_MAX_LOSSES = 4  # a request that ends the servers it meets must not meet them all
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.002, 1.0
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


def _read_keys(settings: Connection) -> Keys | None:
    server_file, client_file = settings.get("server_key"), settings.get("client_key")
    if not server_file and not client_file:
        return None
    if not server_file or not client_file:
        raise BadRequest("CURVE needs both server_key and client_key")
    server, _ = zmq.auth.load_certificate(server_file)
    public, secret = zmq.auth.load_certificate(client_file)
    if not secret:
        raise BadRequest(f"{client_file} has no secret key: expected the .key_secret file")
    return Keys(server, public, secret)


class Fleet:
    def __init__(self, endpoints: str | Sequence[str], settings: Connection) -> None:
        if unknown := settings.keys() - Connection.__optional_keys__:
            known = ", ".join(Connection.__annotations__)
            raise TypeError(f"{min(unknown)!r} is no connection setting: expected {known}")
        self.ready: Future[None] = Future()
        self.fingerprint = settings.get("fingerprint")
        self._names = _resolver.parse(endpoints)
        self._keys = _read_keys(settings)
        self._timeout = settings.get("timeout", 120)
        self._connect_timeout = settings.get("connect_timeout", 5)
        self._reconnect_timeout = settings.get("reconnect_timeout", 60)
        self._silence_timeout = settings.get("silence_timeout", 10)
        self._shared_memory = settings.get("shared_memory", True)

        self._replicas: dict[str, Replica] = {}
        self._calls: dict[Call, None] = {}  # unfinished, oldest first
        self._waiting: list[Call] = []  # those of them that no server has
        self._newest: dict[str, Call] = {}  # of each stream
        self._strangers: set[tuple[str, str]] = set()  # endpoints and fingerprints already warned of
        self._max_bytes = 0
        self._patches_each = 256.0
        self._opened = self._last_up = time.monotonic()
        self._first_answer = math.inf

        self._process = os.getpid()
        self._stop = threading.Event()
        self._lock = threading.RLock()  # no task is posted after the last has run
        self._tasks: deque[Callable[[], object]] = deque()
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._poller = zmq.Poller()
        self._poller.register(self._bell.fileno(), zmq.POLLIN)
        self._thread = threading.Thread(target=self._run, name="fovea", daemon=True)
        self._thread.start()
        watch = (self._names, settings.get("resolve_every", 2), self._report_addresses, self._stop)
        threading.Thread(target=_resolver.watch, args=watch, name="fovea-resolver", daemon=True).start()

    # ---- From any thread ----

    def submit(
        self,
        op: str,
        source: media.Media | None,
        options: Mapping[str, Any],
        on_part: Callable[[Part], object] | None = None,
    ) -> Future[Any]:
        if os.getpid() != self._process:
            raise RuntimeError("a client does not survive fork(): make one in each process")
        item = None if op == "info" else media.encode(source, self._max_bytes)  # type: ignore[arg-type]
        call = Call(op, item, options, on_part)
        if not self._post(lambda: self._admit(call)):
            raise RuntimeError("the client is closed")
        return call.future

    def stop(self) -> None:
        """Never waits, so that a finalizer may call it."""
        if os.getpid() == self._process:
            self._post(self._stop.set)

    def close(self) -> None:
        self.stop()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _post(self, task: Callable[[], object]) -> bool:
        with self._lock:
            if self._stop.is_set():
                return False
            self._tasks.append(task)
            if len(self._tasks) == 1:
                with suppress(BlockingIOError):
                    self._ringer.send(b"!")
            return True

    def _report_addresses(self, endpoints: set[str]) -> None:
        self._post(lambda: self._set_addresses(endpoints))

    # ---- The loop ----

    def _run(self) -> None:
        ending: Error = Cancelled("the client was closed")
        try:
            next_tick = 0.0
            while not self._stop.is_set():
                self._wait()
                if (now := time.monotonic()) >= next_tick or not self.ready.done():
                    next_tick = now + _TICK_S / 2
                    self._tend_replicas(now)
                    self._expire(now)
                self._dispatch(now)
        except Error as error:
            ending = error
        except Exception as error:
            log.exception("the client's thread failed")
            ending = Internal(f"the client's thread failed: {error!r}")
        self._shut_down(ending)

    def _wait(self) -> None:
        active = self._waiting or not self.ready.done()
        readable = dict(self._poller.poll(int(1e3 * (_TICK_S if active else _IDLE_TICK_S))))
        for replica in self._replicas.values():
            ended = replica.monitor in readable
            if ended or replica.socket in readable:
                self._receive(replica)  # a server's last answers come before its ending
            if ended and replica.socket:
                self._drop(replica, replica.ending())
        if self._bell.fileno() in readable:
            self._bell.recv(4096)
        if self._tasks:
            self._run_tasks()

    def _run_tasks(self) -> None:
        with self._lock:
            tasks, self._tasks = self._tasks, deque()
        for task in tasks:
            task()

    def _shut_down(self, ending: Error) -> None:
        with self._lock:
            self._stop.set()
        self._run_tasks()
        for replica in self._replicas.values():
            replica.disconnect("closed")
        self._context.destroy(0)
        self._bell.close()
        self._ringer.close()
        for call in list(self._calls):
            call.fail(ending)
        with suppress(InvalidStateError):
            self.ready.set_exception(ending)

    # ---- Replicas ----

    def _set_addresses(self, endpoints: set[str]) -> None:
        for endpoint in endpoints - self._replicas.keys():
            self._replicas[endpoint] = Replica(endpoint, self._poller, self._shared_memory)
        for endpoint, replica in self._replicas.items():
            replica.retired = endpoint not in endpoints

    def _usable(self) -> list[Replica]:
        return [
            replica
            for replica in self._replicas.values()
            if replica.info
            and replica.info["fingerprint"] == self.fingerprint
            and not (replica.draining or replica.retired)
        ]

    def _tend_replicas(self, now: float) -> None:
        usable = self._usable()
        if usable:
            self._last_up = now
            self._max_bytes = max(
                r.info["limits"].get("max_request_bytes", math.inf) for r in usable if r.info
            )
        for replica in list(self._replicas.values()):
            if replica.retired and not replica.is_awaited():
                self._drop(self._replicas.pop(replica.endpoint), "its name no longer leads there")
            elif not replica.socket:
                if now >= replica.resume:
                    self._connect(replica)
            elif replica.silence(now) < self._silence_timeout:
                replica.probe(now)
                self._warn_of_stranger(replica)
            elif not replica.is_awaited() or any(other is not replica for other in usable):
                self._drop(replica, f"it was silent for {self._silence_timeout:g} s")
        if not self.ready.done():
            self._finish_opening(now, bool(usable))

    def _connect(self, replica: Replica) -> None:
        try:
            replica.connect(self._context, self._keys)
        except zmq.ZMQError as error:
            self._drop(replica, str(error))

    def _warn_of_stranger(self, replica: Replica) -> None:
        if replica.info and self.fingerprint not in (None, replica.info["fingerprint"]):
            stranger = (replica.endpoint, replica.info["fingerprint"])
            if stranger not in self._strangers:
                self._strangers.add(stranger)
                log.warning("not using %s: its fingerprint is %s, not %s", *stranger, self.fingerprint)

    def _finish_opening(self, now: float, usable: bool) -> None:
        """Waits for the others too: which model a client uses must not depend on who answers first."""
        replicas = self._replicas.values()
        found = {replica.info["fingerprint"] for replica in replicas if replica.info}
        if found:
            self._first_answer = min(self._first_answer, now)
        late = now > self._opened + self._connect_timeout
        settled = (
            late or now > self._first_answer + _STRAGGLER_S or all(r.info or r.trouble for r in replicas)
        )
        if usable and settled:
            with suppress(InvalidStateError):
                self.ready.set_result(None)
        elif found and settled and not self.fingerprint:
            if len(found) > 1:
                raise Mismatch(f"the servers differ, so name a fingerprint to choose: {self._states()}")
            (self.fingerprint,) = found
            self._tend_replicas(now)
        elif late:
            raise self._outage(self._connect_timeout)

    def _states(self) -> str:
        def state(replica: Replica) -> str:
            if not replica.info:
                return replica.trouble or "it has not answered"
            return "it is stopping" if replica.draining else f"fingerprint {replica.info['fingerprint']}"

        states = [f"{endpoint}: {state(replica)}" for endpoint, replica in sorted(self._replicas.items())]
        return "; ".join(states) or f"no address was found for {', '.join(self._names)}"

    def _outage(self, seconds: float) -> Error:
        if any(r.info and r.info["fingerprint"] != self.fingerprint for r in self._replicas.values()):
            return Mismatch(f"no server has the fingerprint {self.fingerprint}: {self._states()}")
        return Unavailable(f"no server answered within {seconds:g} s: {self._states()}")

    def _drop(self, replica: Replica, trouble: str) -> None:
        if replica.info:
            log.info("lost %s: %s", replica.endpoint, trouble)
        orderly = replica.draining
        for call in replica.disconnect(trouble):
            call.losses += not orderly
            if call.losses < _MAX_LOSSES:
                self._waiting.append(call)
            else:
                call.fail(Unavailable(f"lost {call.losses} times, last by {replica.endpoint}: {trouble}"))

    # ---- Calls ----

    def _admit(self, call: Call) -> None:
        self._calls[call] = None
        self._waiting.append(call)
        if call.stream:
            if older := self._newest.get(call.stream):
                call.home = older.replica or older.home  # only there can it take the older one's place
            self._newest[call.stream] = call
        call.future.add_done_callback(lambda _: self._on_done(call))

    def _on_done(self, call: Call) -> None:
        if threading.current_thread() is self._thread:
            self._forget(call)
        else:
            self._post(lambda: self._forget(call))

    def _forget(self, call: Call) -> None:
        del self._calls[call]
        call.payloads = []  # the future keeps the call alive
        if call.stream and self._newest.get(call.stream) is call:
            del self._newest[call.stream]
        if call.id and call.replica:
            call.replica.cancel(call)

    def _expire(self, now: float) -> None:
        while self._calls and now > (oldest := next(iter(self._calls))).started + self._timeout:
            if oldest.future.done():
                break  # cancelled, and soon forgotten
            busy = f"; the servers were busy {oldest.refusals} times" if oldest.refusals else ""
            oldest.fail(Timeout(f"no answer came within {self._timeout:g} s{busy}: {self._states()}"))

    def _dispatch(self, now: float) -> None:
        if self._waiting:
            usable = self._usable()
            waiting, self._waiting = self._waiting, []
            self._waiting = [call for call in waiting if not self._place(call, usable, now)]

    def _place(self, call: Call, usable: list[Replica], now: float) -> bool:
        """Returns false if the call must wait."""
        if call.future.done():
            return True
        excesses = {replica: call.excess(replica.info["limits"]) for replica in usable if replica.info}
        able = [replica for replica, excess in excesses.items() if not excess]
        if call.stream and self._newest.get(call.stream) is not call:
            call.fail(Cancelled(f"a newer request on stream {call.stream!r} took its place"))
        elif now > call.deadline and (call.replica or not usable):
            call.fail(Deadline("deadline_ms passed before a server took the request"))
        elif not usable:
            if now < max(self._last_up, call.started) + self._reconnect_timeout:
                return False
            call.fail(self._outage(self._reconnect_timeout))
        elif not able and (excess := excesses[usable[0]]):
            call.fail(excess)
        else:
            free = [replica for replica in able if now >= replica.resume]
            if not free or now < call.not_before:
                return False
            min(free, key=lambda replica: self._rank(replica, call)).send(call)
        return True

    def _rank(self, replica: Replica, call: Call) -> tuple[bool, bool, float, float]:
        load = replica.load(self._patches_each)
        return replica in call.failed_at, replica is not call.home, load, replica.last_sent

    def _receive(self, replica: Replica) -> None:
        try:
            for call, reply, data in replica.receive():
                try:
                    self._answer(replica, call, reply, data)
                except _MALFORMED as error:
                    call.fail(Internal(f"the reply from {replica.endpoint} is malformed: {error!r}"))
        except _MALFORMED as error:
            self._drop(replica, f"it sent a malformed message: {error!r}")

    def _answer(self, replica: Replica, call: Call, reply: dict[str, Any], data: NDArray[np.uint8]) -> None:
        if call.future.done():
            return
        if reply.get("more"):
            call.deliver_part(reply, reply["shape"][0], data)
            return
        item = reply.get("items", [{}])[0]
        details = reply.get("error") or item.get("error")
        if not details:
            if "grid_thw" in item:
                self._patches_each += (math.prod(item["grid_thw"]) - self._patches_each) / 8
            call.succeed(reply, data, replica.endpoint)
        elif self._should_retry(replica, call, details):
            self._waiting.append(call)
        else:
            call.fail(from_wire(details, of_item="error" in item))

    def _should_retry(self, replica: Replica, call: Call, details: dict[str, Any]) -> bool:
        if details["code"] == "busy":
            replica.draining |= bool(details.get("draining"))
            if not replica.draining:
                now = time.monotonic()
                backoff = min(_FIRST_BACKOFF_S * 2 ** min(call.refusals, 20), _LONGEST_BACKOFF_S)
                replica.resume = now + details.get("retry_after_ms", 0) / 1e3
                call.not_before = now + backoff * random.uniform(0.5, 1)
                call.refusals += 1
            return True
        if details["code"] == "cancelled":  # by the end of a drain; `_place` knows a stream's older requests
            call.losses += 1
            return call.losses < _MAX_LOSSES
        call.failed_at.add(replica)
        untried = any(other not in call.failed_at for other in self._usable())
        return untried and isinstance(from_wire(details, of_item=False), Internal)
