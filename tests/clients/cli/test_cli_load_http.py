"""`load` over the HTTP API: against the real server, and against one that misbehaves."""

import base64
import itertools
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.program import DINO, GOLDEN, PHOTO, PICTURES, fovea, info
from tests.support.server import serving
from tests.support.waiting import PATIENCE

VIT = GOLDEN / "models" / "vit"


def load(url, *arguments, code=0):
    return json.loads(
        fovea("load", "--server", url, "--wait", PATIENCE, "--json", *arguments, code=code).stdout
    )


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    (folder / "key").write_text("# a comment\n\n  the-first-key-of-this-file\nthe-second-key-of-this-file\n")
    settings = {"api": "127.0.0.1:0", "api_key_file": folder / "key", "models": VIT}
    with serving(folder / "log", "dinov2", settings) as server:
        server.url, server.key = server.logged(r"API on (http://[\w.:]+)"), ["--api-key-file", folder / "key"]
        yield server


@pytest.mark.parametrize("pace", [["--concurrency", 6], ["--rate", 500]], ids=["closed", "open"])
def test_every_request_is_answered_and_checked(api, pace):
    report = load(api.url, *api.key, PHOTO, PICTURES / "odd.png", "--batch", 3, "--requests", 13, *pace)
    assert [report[name] for name in ("ok", "failed", "lost", "wrong")] == [13, 0, 0, 0]
    assert report["items_per_second"] == pytest.approx(3 * report["per_second"])
    assert report["server_ms"]["total"]["p50"] > 0 and report["test"]["model"] == str(DINO)


@pytest.mark.parametrize("transport", ["http", "zeromq"])
def test_the_model_is_chosen(api, transport):
    server = [f"{api.url}/v1/", *api.key] if transport == "http" else [api.endpoint]
    test = load(*server, "--model", VIT, PHOTO, "--requests", 2)["test"]
    assert (test["model"], test["fingerprint"]) == (
        str(VIT),
        info("--model", VIT, "--device=cpu")["fingerprint"],
    )


def test_refusals_keep_their_codes(api, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(PHOTO.read_bytes()[:700])
    report = load(api.url, *api.key, PHOTO, tmp_path / "cut.jpg", "--requests", 6)
    assert (report["ok"], report["errors"]) == (3, {"bad_media": 3})
    assert "HTTP 401" in fovea("load", "--server", api.url, PHOTO, code=1).stderr
    assert str(VIT) in load(api.url, *api.key, PHOTO, "--model=none", "--requests=1", code=1)["first_error"]


def test_a_server_that_is_down_is_named():
    with socket.socket() as holder:  # it never listens
        holder.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{holder.getsockname()[1]}"
        said = fovea("load", "--server", url, "--wait", 0.1, PHOTO, code=1).stderr
    assert f"no server was ready within 100 ms: {url}" in said


def vector(data, **fields):
    return 200, json.dumps({"data": [{"embedding": base64.b64encode(data).decode(), **fields}]})


def test_each_kind_of_bad_answer_is_counted():
    answers = [
        vector(b"good", truncated=True),
        vector(b"else"),
        vector(b"odd"),
        (200, '{"data":[]}'),
        (200, "<html>"),
        (429, ""),
        (502, "<html>"),
        vector(b"good"),
    ]
    turns, bodies = itertools.count(), []

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def do_GET(self):
            self.answer(200, '{"data":[{"id":"m"}]}')

        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if (turn := next(turns)) < len(answers):  # after those, it hangs up without a word
                self.answer(*answers[turn])

    text = 'a "fox"\\ \n\N{FOX FACE}'
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            report = load(url, "--text", text, "--concurrency", 1, "--requests", len(answers) + 1)
        finally:
            server.shutdown()
    assert [report[name] for name in ("ok", "wrong", "failed", "lost", "truncated")] == [2, 4, 2, 1, 1]
    assert report["errors"] == {"busy": 1, "internal": 1}
    assert bodies[0] == {"model": "m", "modality": "text", "encoding_format": "base64", "input": [text]}
