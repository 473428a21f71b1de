"""A Hugging Face hub, its file store and a proxy, all on loopback."""

import hashlib
import http.client
import json
import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

NAME = "org/model"


@dataclass
class Seen:
    method: str
    path: str
    token: str | None
    range: str | None
    sent: int = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Service"

    def do_GET(self) -> None:
        self.seen = Seen(self.command, self.path, self.headers["Authorization"], self.headers["Range"])
        self.server.seen.append(self.seen)
        self.server.answer(self)

    do_HEAD = do_CONNECT = do_GET

    def reply(self, status: int, headers: dict[str, Any], body: bytes = b"", cut: int | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.seen.sent = len(body[:cut])
            self.close_connection = self.seen.sent < len(body)
            self.wfile.write(body[:cut])

    def hang_up(self) -> None:
        self.close_connection = True

    def log_message(self, *_: Any) -> None:
        pass


class Service(ThreadingHTTPServer):
    def __init__(self, answer: Callable[[Handler], None], tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer = answer
        self.seen: list[Seen] = []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def handle_error(self, *_: Any) -> None:
        """Clients hang up on purpose."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


def etag(name: str, data: bytes) -> str:
    if name.endswith(".safetensors"):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Hub:
    """Like the real one, it redirects small files within itself, and weights to another origin."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        self.commits: dict[str, dict[str, bytes]] = {}
        self.refs: dict[str, str] = {}
        self.token: str | None = None
        self.headers: dict[str, str] = {}  # replace those of every answer at /resolve
        self.failures: list[int] = []  # the statuses of the next answers there; 0 hangs up
        self.advice = {"Retry-After": "0"}  # the headers of those, and of weights that are cut
        self.discussions: list[dict[str, Any]] = []
        self.parents: dict[str, str] = {}
        self.before_weights: Callable[[Handler], None] = lambda _: None
        self.ranges = True
        self.cuts: list[int] = []  # the next bodies of weights end after so many bytes
        self.corrupt = False
        self.front, self.store = Service(self.resolve, tls), Service(self.send_weights, tls)

    def close(self) -> None:
        self.front.close()
        self.store.close()

    def publish(self, files: dict[str, bytes], revision: str = "main") -> str:
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit] = files
        self.refs[revision] = self.refs[commit] = commit
        return commit

    def propose(self, files: dict[str, bytes], author: str = "SFconvertbot", status: str = "open") -> None:
        """Opens a pull request that adds files to the main branch, as a conversion does."""
        number, parent = len(self.discussions) + 1, self.refs["main"]
        self.parents[self.publish(self.commits[parent] | files, f"refs/pr/{number}")] = parent
        title = "Adding `safetensors` variant of this model"
        facts = {"num": number, "title": title, "status": status, "author": {"name": author}}
        self.discussions.insert(0, facts | {"isPullRequest": True})

    def weight_bytes_sent(self) -> int:
        return sum(seen.sent for seen in self.store.seen)

    def query(self, request: Handler) -> None:
        """It ignores filters, and has two discussions on a page."""
        url = urlsplit(request.path)
        if url.path == "/api/models/org/model/discussions":
            start = 2 * int(parse_qs(url.query)["p"][0])
            page = self.discussions[start : start + 2]
            answer: object = {"discussions": page, "start": start, "count": len(self.discussions)}
        else:
            commit = self.refs[unquote(url.path.removeprefix("/api/models/org/model/commits/"))]
            answer = [{"id": commit}, {"id": self.parents[commit]}]
        request.reply(200, {}, json.dumps(answer).encode())

    def resolve(self, request: Handler) -> None:
        if request.path.startswith("/api/"):
            return self.query(request)
        parts = [unquote(part) for part in request.path.split("/")[1:]]
        split = 1 if parts[0] == "cache" else 3
        prefix, revision, name = parts[:split], parts[split], "/".join(parts[split + 1 :])
        commit = self.refs.get(revision, "")
        data = self.commits.get(commit, {}).get(name)
        if self.failures:
            status = self.failures.pop(0)
            request.reply(status, self.advice) if status else request.hang_up()
        elif self.token and request.seen.token != f"Bearer {self.token}":
            request.reply(401, self.headers)
        elif prefix not in (["org", "model", "resolve"], ["cache"]):
            request.reply(404, {})
        elif data is None:
            request.reply(404, {"X-Error-Code": "EntryNotFound" if commit else "RevisionNotFound"})
        elif prefix == ["cache"]:
            request.reply(200, {"ETag": f'W/"{etag(name, data)}"'}, data)
        else:
            headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{etag(name, data)}"'}
            if name.endswith(".safetensors"):
                headers |= {"X-Linked-Size": str(len(data)), "Location": f"{self.store.url}/{commit}/{name}"}
            else:
                headers |= {"Location": f"/cache/{commit}/{name}"}
            request.reply(307, headers | self.headers)

    def send_weights(self, request: Handler) -> None:
        _, commit, name = request.path.split("/", 2)
        data = self.commits[commit][name]
        self.before_weights(request)
        if self.corrupt:
            data = data[:-1] + bytes([data[-1] ^ 1])
        cut = self.cuts.pop(0) if self.cuts else None
        advice = {} if cut is None else self.advice
        if self.ranges and request.seen.range:
            first, last = (int(n) for n in request.seen.range.removeprefix("bytes=").split("-"))
            where = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
            request.reply(206, where | advice, data[first : last + 1], cut)
        else:
            request.reply(200, advice, data, cut)


def proxy_to(hub: Hub) -> Service:
    """A proxy that reaches this hub and nothing else."""
    ports = (hub.front.server_port, hub.store.server_port)

    def answer(request: Handler) -> None:
        target = urlsplit(f"//{request.path}" if request.command == "CONNECT" else request.path)
        if target.port is None or target.port not in ports:
            request.reply(403, {})
        elif request.command == "CONNECT":
            tunnel(request, target.port)
        else:
            upstream = http.client.HTTPConnection("127.0.0.1", target.port)
            upstream.request(request.command, target.path, headers=dict(request.headers))
            response = upstream.getresponse()
            request.reply(response.status, dict(response.getheaders()), response.read())
            upstream.close()

    return Service(answer)


def tunnel(request: Handler, port: int) -> None:
    request.close_connection = True
    with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        other = {upstream: request.connection, request.connection: upstream}
        while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
            other[source].sendall(data)
