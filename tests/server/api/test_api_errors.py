"""Bad input gets an error in OpenAI's shape that names the cause and the remedy, and harms nobody else."""

import select
import signal
import socket

import pytest

from tests.support.api import ANY_PORT, encoded, uri
from tests.support.program import GOLDEN, PHOTO, fovea
from tests.support.server import WIDE, refusal
from tests.support.waiting import wait_until

URI = uri(WIDE)
TWO_PARTS = [{"type": "image_url", "image_url": {"url": URI}}, {"type": "text", "text": "a cat"}]

# The fields, the status, the field at fault, and words of the message.
BAD_FIELDS = [
    ({}, 400, "input", "input is missing"),
    ({"input": []}, 400, "input", "input is empty; send at least one"),
    ({"input": [URI, None]}, 400, "input", "input[1]: an input must be a text"),
    ({"input": [{"audio": "x"}]}, 400, "input", "input[0]: an object needs a string"),
    ({"input": [1, 2]}, 400, "input", "check_embedding_ctx_length=False"),
    ({"input": [[1, 2]] * 50}, 400, "input", "input[0]: token arrays are not accepted"),
    ({"input": [URI] * 9}, 413, "input", "at most 8 inputs (max_items); send them in batches"),
    ({"input": [URI, "a cat"]}, 400, "input", "input[1]: "),
    ({"input": URI, "model": "gpt"}, 404, "model", "dinov2"),
    ({"input": URI, "model": "\0gpt"}, 404, "model", 'model is "?gpt"'),
    ({"input": URI, "encoding_format": "float\0"}, 400, "encoding_format", 'is "float?"'),
    ({"input": URI, "model": 7}, 400, "model", "model is 7, but must be a string"),
    ({"input": "data:image/png;base64,AB*D"}, 400, "input", "stray byte at character 2"),
    ({"input": "data:image/png;base64,AB==CD"}, 400, "input", "more after its padding"),
    ({"input": "data:image/png;base64,ABCDE"}, 400, "input", "cut short"),
    ({"input": "data:image/png;base64,"}, 400, "input", "the picture is empty"),
    ({"input": "data:image/svg+xml,<svg/>"}, 400, "input", 'lacks ";base64,"'),
    ({"input": [URI, uri(b"not a picture")]}, 400, "input", "input[1]: "),
    ({"input": [URI, URI, uri(WIDE[:-200])]}, 400, "input", "input[2]: JPEG"),
    ({"input": f"a cat {URI}"}, 400, "input", "send them as separate inputs"),
    ({"input": {"text": "a cat", "image": URI}}, 400, "input", "send them as separate inputs"),
    ({"messages": [{"role": "user", "content": TWO_PARTS}]}, 400, "messages", "send them as separate inputs"),
    ({"messages": [{"role": "system", "content": "a"}]}, 400, "messages", "messages is empty"),
    ({"messages": "a cat"}, 400, "messages", "expected an array"),
    ({"messages": [], "input": URI}, 400, "messages", "send one of them"),
    ({"input": URI, "dimensions": 3}, 400, "dimensions", "leave dimensions out"),
    ({"input": URI, "dimensions": 1e99}, 400, "dimensions", "a whole number"),
    ({"input": URI, "encoding_format": "hex"}, 400, "encoding_format", 'is "hex", but must be one of float|'),
    ({"input": URI, "embedding_type": ["float", "binary"]}, 400, "embedding_type", "must be one of"),
    ({"input": URI, "modality": "audio"}, 400, "modality", "text|image"),
    ({"input": URI, "endianness": "big"}, 400, "endianness", "little"),
    ({"input": URI, "normalized": "false"}, 400, "normalized", "must be true or false"),
    ({"input": URI, "output": "logits"}, 400, "output", "output does not apply"),
    ({"input": URI, "output": "pooled", "layers": [0]}, 400, "layers", "layers does not apply"),
    ({"input": URI, "crops": [[0, 0, 8, 8]]}, 400, "crops", "crops does not apply"),
    ({"input": [{"image": URI, "crops": [[0, 0, 8, 8]]}]}, 400, "input", "input[0]: crops does not apply"),
    ({"input": URI, "fit": "pad"}, 400, None, "stretch"),
    ({"input": URI, "fingerprint": "0" * 32}, 412, None, "fingerprint"),
    ({"input": URI, "deadline_ms": 0}, 504, None, "deadline"),
]


@pytest.mark.parametrize("fields, status, param, words", BAD_FIELDS, ids=[case[3] for case in BAD_FIELDS])
def test_bad_fields(api, fields, status, param, words):
    response = api.embed(**fields)
    assert (response.status, response.error["param"]) == (status, param) and words in response.error[
        "message"
    ]
    assert response.error["type"] == ("server_error" if status >= 500 else "invalid_request_error")
    kept = api.sock
    assert api.embed(input=URI).status == 200 and api.sock is kept


@pytest.mark.parametrize(
    "body, words",
    [
        (b"", "the body is empty"),
        (b'["a"]', "must be a JSON object"),
        (b"input=a", "expected a value at byte 0"),
        (b'{"input":"a', "the end of a string"),
        (b'{"input":"a\\x"}', "an escape"),
        (b'{"input":"a",}', "a name in double quotes"),
        (b'{"input":"a"}\0', "expected the end at byte 13"),
        (b'{"a":1.,"input":"a"}', "a digit"),
        (b'{"input":' + b"[" * 100_000, "less nesting"),
        (b'{"input":"a","model":"\xff\\n<b>"}', '"??<b>"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_bodies(api, body, words):
    response = api.post(body)
    assert response.status in (400, 404) and words in response.error["message"]


def test_no_url_is_fetched_and_no_path_read(api):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        link = f"http://127.0.0.1:{ours.getsockname()[1]}/cat.jpg?size=2"
        for place in link, str(PHOTO), PHOTO.as_uri():
            part = {"type": "image_url", "image_url": {"url": place}}
            for fields in (
                {"input": place, "modality": "image"},
                {"input": [{"image": place}]},
                {"messages": [{"role": "user", "content": [part]}]},
            ):
                message = api.embed(**fields).error["message"]
                assert "fetches no URL and reads no path" in message and "data:image/jpeg;base64," in message
        assert '"modality":"text"' in api.embed(input=link).error["message"]
        assert select.select([ours], [], [], 0)[0] == []


def test_other_routes_and_methods(api):
    missing = api.ask("POST", "/v1/chat/completions", b"{}")
    assert missing.status == 404 and "POST /v1/embeddings" in missing.error["message"]
    assert api.get("/v1/models/gpt").error["code"] == "model_not_found"
    for method, path, allowed in ("GET", "/v1/embeddings", "POST"), ("DELETE", "/health", "GET, HEAD"):
        response = api.ask(method, path)
        assert (response.status, response.headers["Allow"]) == (405, allowed) and allowed in response.error[
            "message"
        ]
    packed = api.ask("POST", "/v1/embeddings", b"\x1f\x8b", {"Content-Encoding": "gzip"})
    assert packed.status == 400 and "uncompressed" in packed.error["message"]


def test_a_body_past_the_limit_is_refused_before_it_is_read(serve):
    server = serve("dinov2", api=ANY_PORT, max_request_bytes=100_000)
    api = server.api()
    api.begin(1 << 40)
    response = api.receive()
    assert (
        response.status == 413
        and "1099511627776 bytes, over the limit of 100000" in response.error["message"]
    )
    assert api.post(b" " * 30_000_000).status == 413  # from a client that reads only once it has sent it all
    assert server.metric("received_bytes_total") == 0

    api.request("POST", "/v1/embeddings", b"20000\r\n" + b" " * 0x20000, {"Transfer-Encoding": "chunked"})
    assert "at least" in api.receive().error["message"]  # of a body that never ends
    assert api.post(encoded(input=URI).ljust(100_000)).status == 200


# ---- Keys ----


def test_beyond_loopback_the_api_needs_a_key_and_curve_is_none(tmp_path):
    """The missing model would stop a server that got past the check."""
    fovea("keygen", tmp_path / "server")
    curve = [f"--curve-key={tmp_path}/server.key_secret", f"--curve-clients={tmp_path}/server.key"]
    for arguments in [], curve:
        said = refusal("--api=*:0", *arguments, "--model", GOLDEN / "pictures")
        assert "pass --api-key-file, or --insecure" in said and "API on" not in said


@pytest.mark.parametrize(
    "text, words", [(None, "No such file"), ("# none\n\n", "holds no key"), ("a\nsecret word", "line 2")]
)
def test_a_bad_key_file_stops_the_server(tmp_path, text, words):
    if text:
        (tmp_path / "keys").write_text(text)
    said = refusal(f"--api={ANY_PORT}", f"--api-key-file={tmp_path}/keys")
    assert words in said and "secret" not in said


def test_keys_without_the_api_are_said_to_guard_nothing(tmp_path):
    assert "guards nothing" in refusal(f"--api-key-file={tmp_path}/keys", "--model", GOLDEN / "pictures")


def test_keys(serve, tmp_path):
    keys = tmp_path / "keys"
    keys.write_text("# the shop\n first-key \r\n\nsecond-key")
    server = serve("dinov2", api=ANY_PORT, api_key_file=keys)

    def statuses(key):
        api = server.api(key)
        return [
            api.embed(input=URI).status,
            *(api.get(path).status for path in ("/v1/models", "/health", "/")),
        ]

    assert statuses("first-key") == statuses("second-key") == [200] * 4
    for key in None, " ", "first", "first-key2", "first-key x", "#":
        assert statuses(key) == [401, 401, 200, 200]
    api = server.api("wrong")
    api.begin(1000)
    denied = api.receive()
    assert (denied.error["code"], denied.headers["WWW-Authenticate"]) == ("invalid_api_key", "Bearer")

    keys.write_text("third-key\n")
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "admitting 1 API keys" in server.log)
    assert [statuses(key)[0] for key in ("first-key", "third-key")] == [401, 200]
    assert "-key" not in server.log.replace(str(keys), "")
