"""A client of the HTTP API, written from docs/http-api.md alone."""

import base64
import http.client
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from tests.support.waiting import PATIENCE

ANY_PORT = "127.0.0.1:0"


def uri(file: bytes, kind: str = "image/jpeg") -> str:
    return f"data:{kind};base64,{base64.b64encode(file).decode()}"


def encoded(**fields: object) -> bytes:
    return json.dumps(fields).encode()


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        assert self.headers["Content-Type"] == "application/json"
        return json.loads(self.body)

    @property
    def error(self) -> dict[str, Any]:
        """The error, which must have OpenAI's shape, and Jina's `detail` beside it."""
        error: dict[str, Any] = self.json["error"]
        assert set(error) == {"message", "type", "param", "code"} and self.json["detail"] == error["message"]
        return error

    @property
    def vectors(self) -> npt.NDArray[np.float32]:
        assert self.status == 200, self.body
        data = self.json["data"]
        assert [entry["index"] for entry in data] == list(range(len(data)))
        rows = [entry["embedding"] for entry in data]
        decoded = [np.frombuffer(base64.b64decode(r), "<f4") if isinstance(r, str) else r for r in rows]
        return np.array(decoded, np.float32)


class Connection(http.client.HTTPConnection):
    """It connects again by itself after a response that closes it."""

    def __init__(self, address: str, key: str | None = None) -> None:
        super().__init__(address, timeout=PATIENCE)
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}

    def receive(self) -> Response:
        response = self.getresponse()
        return Response(response.status, response.headers, response.read())

    def ask(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> Response:
        self.request(method, path, body, self.headers | (headers or {}))
        return self.receive()

    def get(self, path: str) -> Response:
        return self.ask("GET", path)

    def post(self, body: Any) -> Response:
        return self.ask("POST", "/v1/embeddings", body)

    def embed(self, **fields: object) -> Response:
        self.submit(**fields)
        return self.receive()

    def submit(self, **fields: object) -> None:
        self.request(
            "POST", "/v1/embeddings", encoded(**fields), self.headers | {"Content-Type": "application/json"}
        )

    def begin(self, length: int, first: bytes = b"") -> None:
        """Announces a body of `length` bytes, and sends only the `first` of them."""
        self.request("POST", "/v1/embeddings", first, self.headers | {"Content-Length": str(length)})
