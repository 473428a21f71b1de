"""One request, through all its attempts."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Embedding, Part, Plan, byte_count
from .errors import BadRequest, Error, TooLarge, from_wire
from .media import Item
from .options import Options


def _plain(value: object) -> object:
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a request cannot hold a {type(value).__name__}")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)
_LATER_FIELDS_BYTES = 100  # for `id`, `shm`, and the digits that a retry's `deadline_ms` gains


def to_json(value: object) -> bytes:
    return _encoder.encode(value).encode()


def check_fields(fields: Mapping[str, Any]) -> None:
    """A server that cannot parse a header cannot repeat its id, so the refusal would reach no caller."""
    for name, value in fields.items():
        try:
            to_json(value)
        except UnicodeEncodeError:
            raise BadRequest(f"{name} is {value!r:.80}: text must be valid Unicode") from None
        except ValueError:
            raise BadRequest(f"{name} is {value!r:.80}: numbers must be finite") from None


@dataclass
class Series:
    """The calls of one `map`. They wait behind each other, so each answer restarts the others' time-outs."""

    last_answer: float = -math.inf


def _check_size(item: dict[str, Any], shape: tuple[int, ...], data: NDArray[np.uint8]) -> None:
    if data.size != byte_count(shape, item["dtype"]):
        raise ValueError(f"{data.size} bytes came for {item['dtype']} of shape {shape}")


class Call:
    """The caller's thread makes it. From then on it belongs to the client's thread, except for `future`.

    With `many`, the future gives a list of each input's result or error, and an input that is an error
    already keeps its place there. Otherwise there is at most one input, whose error fails the future.
    """

    def __init__(
        self,
        op: str,
        inputs: Sequence[Item | Error],
        options: Mapping[str, Any],
        on_part: Callable[[Part], object] | None = None,
        series: Series | None = None,
        many: bool = False,
    ) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"{min(unknown)!r} is no option: expected {', '.join(Options.__annotations__)}")
        items = [item for item in inputs if isinstance(item, Item)]
        self._unread = {place: error for place, error in enumerate(inputs) if isinstance(error, Error)}
        self.op, self.many, self._item_count = op, many, len(items)
        self.fields = {"v": 1, "op": op, **{k: v for k, v in options.items() if v is not None}}
        check_fields(self.fields)
        if any(item.fields for item in items):
            self.fields["items"] = [item.fields or {"type": "auto"} for item in items]
        if on_part:
            self.fields["parts"] = True
        self._header_bytes = len(to_json(self.fields)) + _LATER_FIELDS_BYTES
        self.payloads = [payload for item in items for payload in item.payloads]
        self.size = sum(map(len, self.payloads))
        self.stream = str(self.fields["stream"]) if "stream" in self.fields else None
        self.model = str(self.fields["model"]) if "model" in self.fields else None
        self.future: Future[Any] = Future()

        self.started = time.monotonic()
        self.series = series or Series()
        self.deadline = self.started + self.fields.get("deadline_ms", math.inf) / 1e3
        self.not_before = 0.0  # when its pause after `busy` ends
        self.refusals = 0  # attempts that were answered `busy`
        self.failed_attempts = 0  # attempts that ended with a lost connection or a server's drain
        self.failed_at: set[str] = set()  # the endpoints that answered it with an error
        self.endpoint: str | None = None  # where it was last sent
        self.id: str | None = None  # its id there, while it is in flight
        self.stream_endpoint: str | None = None  # where its stream's older request went
        self._on_part = on_part
        self._rows_delivered = 0

    def patches(self, answers: Sequence[dict[str, Any]]) -> int:
        """How many the server encoded for these items of a reply. An item's grid is that of one crop."""
        asked = self.fields.get("items") or [{}] * len(answers)
        return sum(
            math.prod(answer.get("grid_thw", [answer.get("tokens", 0)])) * (len(item.get("crops", [])) or 1)
            for item, answer in zip(asked, answers, strict=False)
        )

    def excess(self, limits: dict[str, int]) -> TooLarge | None:
        """The error for a server with these limits, or None if the request fits them."""
        for name, amount, unit in (
            ("max_request_bytes", self.size, "bytes"),
            ("max_header_bytes", self._header_bytes, "bytes of fields"),
            ("max_items", self._item_count, "items"),
            ("max_payloads", len(self.payloads), "frames"),
        ):
            if amount > limits.get(name, amount):
                return TooLarge(f"{amount} {unit} exceed the server's {name} of {limits[name]}")
        return None

    def header(self, **more: str) -> bytes:
        fields = self.fields | more
        if self.endpoint and self.deadline < math.inf:  # a retry gets only the time that is left
            fields["deadline_ms"] = max((self.deadline - time.monotonic()) * 1e3, 1e-3)
        return to_json(fields)

    def deliver_part(self, item: dict[str, Any], rows: int, data: NDArray[np.uint8]) -> None:
        """Gives the caller a part, without the rows that an earlier attempt delivered."""
        assert self._on_part
        first, inner = item.get("first_row", 0), tuple(item["shape"][1:])
        _check_size(item, (rows, *inner), data)
        seen = self._rows_delivered - first
        if seen < 0:
            raise ValueError(f"a part begins at row {first}, not {self._rows_delivered}")
        if seen < rows:
            fresh = data[data.size // rows * seen :]
            self._on_part(Part((rows - seen, *inner), item["dtype"], fresh, first + seen))
            self._rows_delivered = first + rows

    def _result(
        self, reply: dict[str, Any], item: dict[str, Any], data: NDArray[np.uint8], info: dict[str, Any]
    ) -> Plan | Error:
        assert self.endpoint
        if "error" in item:
            return from_wire(item["error"], of_item=True)
        plan = Plan.fields_from(reply, item)
        if self._on_part:
            self.deliver_part(item, plan["shape"][0] - item.get("first_row", 0), data)
        if self._on_part or self.op == "plan":
            return Plan(**plan)
        _check_size(item, plan["shape"], data)
        described = self.model in (None, info.get("model"))
        return Embedding(
            **plan,
            data=data,
            numerics=reply["numerics"],
            timing_ms=reply["timing_ms"],
            endpoint=self.endpoint,
            shared="offset" in item,
            normalized=bool(self.fields.get("normalize")),
            family=info.get("family") if described else None,
            server_fingerprint=info["fingerprint"] if described else info["fingerprints"][self.model],
        )

    def succeed(self, reply: dict[str, Any], arrays: list[NDArray[np.uint8]], info: dict[str, Any]) -> None:
        """Completes the future, given the `info` of the server that replied.

        Raises ValueError, KeyError or the like if the reply is malformed.
        """
        result: object = reply
        if self.op != "info":
            if len(reply["items"]) != self._item_count:
                raise ValueError(f"{len(reply['items'])} results came for {self._item_count} items")
            pairs = zip(reply["items"], arrays, strict=True)
            results = [self._result(reply, item, data, info) for item, data in pairs]
            for place, error in self._unread.items():
                results.insert(place, error)
            result = results if self.many else results[0]
        with suppress(InvalidStateError):  # the caller may cancel at any moment
            self.future.set_result(result)

    def fail(self, error: Error) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)
