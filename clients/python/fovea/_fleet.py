"""The thread behind a client. It owns the sockets, chooses among the replicas and retries."""

from __future__ import annotations

import itertools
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

from . import _policy, _resolver, media
from ._call import Call, check_fields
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
    """Other threads never touch its state. They post tasks, which its own thread runs between polls."""

    def __init__(self, endpoints: str | Sequence[str], settings: Connection) -> None:
        if unknown := settings.keys() - Connection.__optional_keys__:
            known = ", ".join(Connection.__annotations__)
            raise TypeError(f"{min(unknown)!r} is no connection setting: expected {known}")
        self.ready: Future[None] = Future()
        self.fingerprint = settings.get("fingerprint")
        self.model = settings.get("model")
        check_fields({"model": self.model})
        self._names = _resolver.parse(endpoints)
        self._keys = _read_keys(settings)
        self._timeout = settings.get("timeout", _policy.TIMEOUT)
        self._connect_timeout = settings.get("connect_timeout", _policy.CONNECT_TIMEOUT)
        self._reconnect_timeout = settings.get("reconnect_timeout", _policy.RECONNECT_TIMEOUT)
        self._silence_timeout = settings.get("silence_timeout", _policy.SILENCE_TIMEOUT)
        self._shared_memory = settings.get("shared_memory", True)

        self._replicas: dict[str, Replica] = {}
        self._calls: dict[Call, None] = {}  # the unfinished calls, as a set that keeps the oldest first
        self._waiting: list[Call] = []  # those of them that no server has
        self._newest: dict[tuple[str | None, str], Call] = {}  # each stream's newest call
        self._usual_model: str | None = None  # the name of the model that a call gets unless it names one
        self._warned_of: set[tuple[str, str]] = set()  # endpoints with a wrong fingerprint
        self._pinned: dict[str, object] = {}  # the fingerprint of each model that a request has named
        self._max_bytes = 0
        self._patches_each = 256.0  # a moving average over our requests
        self._opened = self._last_up = time.monotonic()
        self._first_answer = math.inf

        self._process = os.getpid()
        self._stop = threading.Event()
        self._lock = threading.RLock()  # ensures that no task is posted after the last has run
        self._tasks: deque[Callable[[], object]] = deque()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._poller = zmq.Poller()
        self._poller.register(self._wake_reader.fileno(), zmq.POLLIN)
        self._thread = threading.Thread(target=self._run, name="fovea", daemon=True)
        self._thread.start()
        resolve_every = settings.get("resolve_every", _policy.RESOLVE_EVERY)
        watch = (self._names, resolve_every, self._report_addresses, self._stop)
        threading.Thread(target=_resolver.watch, args=watch, name="fovea-resolver", daemon=True).start()

    # ---- From any thread ----

    def submit(
        self,
        op: str,
        source: media.Media | None,
        options: Mapping[str, Any],
        on_part: Callable[[Part], object] | None = None,
    ) -> Future[Any]:
        items = [] if op == "info" else [self.read(source)]  # type: ignore[arg-type]
        return self.start(Call(op, items, self.with_model(options), on_part))

    def with_model(self, options: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**options, "model": self.model} if options.get("model") is None else options

    def read(self, source: media.Media) -> media.Item:
        item = media.encode(source, self._max_bytes)
        check_fields(item.fields or {})
        return item

    def start(self, call: Call) -> Future[Any]:
        if os.getpid() != self._process:
            raise RuntimeError("a client does not survive fork(): make one in each process")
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
                    self._wake_writer.send(b"!")
            return True

    def _report_addresses(self, endpoints: set[str]) -> None:
        self._post(lambda: self._set_addresses(endpoints))

    # ---- The loop ----

    def _run(self) -> None:
        reason: Error = Cancelled("the client was closed")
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
            reason = error
        except Exception as error:
            log.exception("the client's thread failed")
            reason = Internal(f"the client's thread failed: {error!r}")
        self._shut_down(reason)

    def _wait(self) -> None:
        active = self._waiting or not self.ready.done()
        readable = dict(self._poller.poll(int(1e3 * (_TICK_S if active else _IDLE_TICK_S))))
        for replica in self._replicas.values():
            ended = replica.monitor in readable
            if ended or replica.socket in readable:
                self._receive(replica)  # its last answers must be read before it is dropped
            if ended and replica.socket:
                self._drop(replica, replica.disconnect_reason())
        if self._wake_reader.fileno() in readable:
            self._wake_reader.recv(4096)
        if self._tasks:
            self._run_tasks()

    def _run_tasks(self) -> None:
        with self._lock:
            tasks, self._tasks = self._tasks, deque()
        for task in tasks:
            task()

    def _shut_down(self, reason: Error) -> None:
        with self._lock:
            self._stop.set()
        self._run_tasks()
        for replica in self._replicas.values():
            replica.disconnect("closed")
        self._context.destroy(0)
        self._wake_reader.close()
        self._wake_writer.close()
        for call in list(self._calls):
            call.fail(reason)
        with suppress(InvalidStateError):
            self.ready.set_exception(reason)

    # ---- Replicas ----

    def _set_addresses(self, endpoints: set[str]) -> None:
        for endpoint in endpoints - self._replicas.keys():
            self._replicas[endpoint] = Replica(endpoint, self._poller, self._shared_memory, self.model)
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
            replica.trim(now)
            if replica.retired and not replica.is_awaited():
                self._drop(self._replicas.pop(replica.endpoint), "its name no longer leads there")
            elif not replica.socket:
                if now >= replica.resume:
                    self._connect(replica)
            elif replica.silence(now) < self._silence_timeout:
                replica.ping(now)
                self._warn_of_mismatch(replica)
            elif not replica.is_awaited() or any(other is not replica for other in usable):
                self._drop(replica, f"it was silent for {self._silence_timeout:g} s")
        if not self.ready.done():
            self._finish_opening(now, bool(usable))

    def _connect(self, replica: Replica) -> None:
        try:
            replica.connect(self._context, self._keys)
        except zmq.ZMQError as error:
            self._drop(replica, str(error))

    def _warn_of_mismatch(self, replica: Replica) -> None:
        if replica.info and self.fingerprint not in (None, replica.info["fingerprint"]):
            mismatch = (replica.endpoint, replica.info["fingerprint"])
            if mismatch not in self._warned_of:
                self._warned_of.add(mismatch)
                log.warning("not using %s: its fingerprint is %s, not %s", *mismatch, self.fingerprint)

    def _finish_opening(self, now: float, usable: bool) -> None:
        """Waits briefly for every replica, so that the model in use does not depend on who answers first."""
        replicas = self._replicas.values()
        found = {replica.info["fingerprint"] for replica in replicas if replica.info}
        if found:
            self._first_answer = min(self._first_answer, now)
        late = now > self._opened + self._connect_timeout
        settled = (
            late
            or now > self._first_answer + _policy.STRAGGLER_WAIT
            or all(r.info or r.last_error or r.refusal for r in replicas)
        )
        if usable and settled:
            self._usual_model = next((r.info.get("model") for r in self._usable() if r.info), None)
            with suppress(InvalidStateError):
                self.ready.set_result(None)
        elif found and settled and not self.fingerprint:
            if len(found) > 1:
                raise Mismatch(f"the servers differ, so name a fingerprint to choose: {self._states()}")
            (self.fingerprint,) = found
            self._tend_replicas(now)
        elif late or (replicas and all(replica.refusal for replica in replicas)):
            raise self._outage(self._connect_timeout)

    def _states(self) -> str:
        def state(replica: Replica) -> str:
            if not replica.info:
                return str(replica.refusal or replica.last_error or "it has not answered")
            return "it is stopping" if replica.draining else f"fingerprint {replica.info['fingerprint']}"

        states = [f"{endpoint}: {state(replica)}" for endpoint, replica in sorted(self._replicas.items())]
        return "; ".join(states) or f"no address was found for {', '.join(self._names)}"

    def _outage(self, seconds: float) -> Error:
        if any(r.info and r.info["fingerprint"] != self.fingerprint for r in self._replicas.values()):
            return Mismatch(f"no server has the fingerprint {self.fingerprint}: {self._states()}")
        if any(replica.refusal for replica in self._replicas.values()):
            return BadRequest(self._states())
        return Unavailable(f"no server answered within {seconds:g} s: {self._states()}")

    def _drop(self, replica: Replica, reason: str) -> None:
        if replica.info:
            log.info("lost %s: %s", replica.endpoint, reason)
        orderly = replica.draining
        for call in replica.disconnect(reason):
            call.failed_attempts += not orderly
            if call.failed_attempts < _policy.MAX_FAILED_ATTEMPTS:
                self._waiting.append(call)
            else:
                message = f"lost {call.failed_attempts} times, last by {replica.endpoint}: {reason}"
                call.fail(Unavailable(message))

    # ---- Calls ----

    def _stream_of(self, call: Call) -> tuple[str | None, str]:
        """As in the server, each model has streams of its own."""
        return call.model or self._usual_model, call.stream or ""

    def _admit(self, call: Call) -> None:
        self._calls[call] = None
        self._waiting.append(call)
        if call.stream:
            if older := self._newest.get(self._stream_of(call)):
                # Only the replica that holds the older request can put this one in its place.
                call.stream_endpoint = older.endpoint or older.stream_endpoint
            self._newest[self._stream_of(call)] = call
        call.future.add_done_callback(lambda _: self._on_done(call))

    def _on_done(self, call: Call) -> None:
        if threading.current_thread() is self._thread:
            self._forget(call)
        else:
            self._post(lambda: self._forget(call))

    def _forget(self, call: Call) -> None:
        del self._calls[call]
        call.payloads = []  # the future keeps the call alive
        if call.stream and self._newest.get(self._stream_of(call)) is call:
            del self._newest[self._stream_of(call)]
        if call.id and call.endpoint:
            self._replicas[call.endpoint].cancel(call)

    def _expire(self, now: float) -> None:
        for call in list(itertools.takewhile(lambda call: now > call.started + self._timeout, self._calls)):
            if now > call.series.last_answer + self._timeout:
                busy = f"; the servers were busy {call.refusals} times" if call.refusals else ""
                call.fail(Timeout(f"no answer came within {self._timeout:g} s{busy}: {self._states()}"))

    def _dispatch(self, now: float) -> None:
        if self._waiting:
            usable = self._usable()
            waiting, self._waiting = self._waiting, []
            self._waiting = [call for call in waiting if not self._place(call, usable, now)]

    def _serving(self, model: str | None, usable: list[Replica]) -> list[Replica]:
        """Those that have the model with the fingerprint that it had at its first request.

        A name that none knows stays unpinned, so that a server's refusal can list the names that it has.
        """
        if model is None:
            return usable
        if model not in self._pinned:
            if not (found := next(filter(None, (replica.fingerprint_of(model) for replica in usable)), None)):
                return usable
            self._pinned[model] = found
        return [replica for replica in usable if replica.fingerprint_of(model) == self._pinned[model]]

    def _place(self, call: Call, usable: list[Replica], now: float) -> bool:
        """Sends the call or fails it. Returns false if it must wait instead."""
        if call.future.done():
            return True
        serving = self._serving(call.model, usable)
        excesses = {replica: call.excess(replica.info["limits"]) for replica in serving if replica.info}
        able = [replica for replica, excess in excesses.items() if not excess]
        if call.stream and self._newest.get(self._stream_of(call)) is not call:
            call.fail(Cancelled(f"a newer request on stream {call.stream!r} took its place"))
        elif now > call.deadline and (call.endpoint or not usable):
            call.fail(Deadline("deadline_ms passed before a server took the request"))
        elif not usable:
            if now < max(self._last_up, call.started) + self._reconnect_timeout:
                return False
            call.fail(self._outage(self._reconnect_timeout))
        elif call.model and not serving:
            call.fail(
                Mismatch(f"no ready server has {call.model} with the fingerprint {self._pinned[call.model]}")
            )
        elif not able and (excess := excesses[serving[0]]):
            call.fail(excess)
        else:
            free = [replica for replica in able if now >= replica.resume]
            if not free or now < call.not_before:
                return False
            min(free, key=lambda replica: self._rank(replica, call)).send(call)
        return True

    def _rank(self, replica: Replica, call: Call) -> tuple[bool, bool, float, float]:
        """The replica with the lowest rank gets the call."""
        failed, off_stream = replica.endpoint in call.failed_at, replica.endpoint != call.stream_endpoint
        return failed, off_stream, replica.load(self._patches_each), replica.last_sent

    def _receive(self, replica: Replica) -> None:
        try:
            for call, reply, arrays in replica.receive():
                try:
                    self._answer(replica, call, reply, arrays)
                except _MALFORMED as error:
                    call.fail(Internal(f"the reply from {replica.endpoint} is malformed: {error!r}"))
        except _MALFORMED as error:
            self._drop(replica, f"it sent a malformed message: {error!r}")

    def _answer(
        self, replica: Replica, call: Call, reply: dict[str, Any], arrays: list[NDArray[np.uint8]]
    ) -> None:
        if call.future.done():
            return
        if reply.get("more"):
            call.deliver_part(reply, reply["shape"][0], arrays[0])
            return
        now = time.monotonic()
        items = reply.get("items", [{}])
        details = reply.get("error") or (None if call.many else items[0].get("error"))
        if not details:
            if patches := call.patches(items):
                self._patches_each += (patches - self._patches_each) / 8
            call.succeed(reply, arrays, replica.info or {})
        elif self._should_retry(replica, call, details):
            self._waiting.append(call)
            return
        else:
            call.fail(from_wire(details, of_item="error" in items[0]))
        call.series.last_answer = now

    def _should_retry(self, replica: Replica, call: Call, details: dict[str, Any]) -> bool:
        if details["code"] == "busy":
            replica.draining |= bool(details.get("draining"))
            if not replica.draining:
                now = time.monotonic()
                backoff = min(_policy.FIRST_BACKOFF * 2 ** min(call.refusals, 20), _policy.MAX_BACKOFF)
                replica.resume = now + details.get("retry_after_ms", 0) / 1e3
                call.not_before = now + backoff * random.uniform(0.5, 1)
                call.refusals += 1
            return True
        if details["code"] == "cancelled":
            # The server's drain has ended, or a newer request replaced this one, which `_place` will see.
            call.failed_attempts += 1
            return call.failed_attempts < _policy.MAX_FAILED_ATTEMPTS
        call.failed_at.add(replica.endpoint)
        untried = any(other.endpoint not in call.failed_at for other in self._usable())
        return untried and isinstance(from_wire(details, of_item=False), Internal)
