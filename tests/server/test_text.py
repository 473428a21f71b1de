"""Text items."""

import pytest

from tests.support.program import (
    PHOTO,
    TEXT_CLIP,
    TEXT_SIGLIP,
    TEXT_SIGLIP2,
    expected,
    expected_texts,
    relative_error,
)
from tests.support.server import WIDE, serving

TEXT, IMAGE = {"type": "text"}, {"type": "image"}
CAT, LONG = "a photo of a cat", "so very long " * 40


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"models": f"{TEXT_SIGLIP},{TEXT_SIGLIP2}", "text_tower": True}
    with serving(tmp_path_factory.mktemp("server") / "log", str(TEXT_CLIP), settings) as running:
        yield running


@pytest.mark.parametrize("model", [TEXT_CLIP, TEXT_SIGLIP, TEXT_SIGLIP2], ids=lambda path: path.name)
def test_texts_beside_a_picture_equal_the_reference(server, model):
    client, texts = server.client(), expected_texts(model)
    payloads = [text.encode() for text in texts]
    reply = client.ask(*payloads, WIDE, items=[TEXT] * len(texts) + [IMAGE], model=str(model))
    assert relative_error(reply.array(len(texts)), expected(model, PHOTO, "pooled")) < 5e-5
    for index, vector in enumerate(texts.values()):
        assert relative_error(reply.array(index), vector) < 5e-5
        alone = client.ask(payloads[index], items=[TEXT], model=str(model))
        assert alone.frames == [reply.frames[index]]
    info = client.ask(op="info", model=str(model)).header
    assert alone.header["fingerprint"] == reply.header["fingerprint"] == info["fingerprint"]
    assert info["logit_scale"] > 0 and (info["logit_bias"] == 0) == (model == TEXT_CLIP)


@pytest.mark.parametrize("op", ["embed", "plan"])
def test_a_cut_text_says_so(server, op):
    client = server.client()
    short, cut = client.ask(CAT.encode(), LONG.encode(), items=[TEXT, TEXT], op=op).header["items"]
    info = client.ask(op="info").header
    assert short == {"shape": [info["dim"]], "dtype": "f32", "tokens": short["tokens"]}
    assert cut["truncated"] is True and 2 < short["tokens"] < cut["tokens"] == info["max_text_tokens"] == 77


@pytest.mark.parametrize(
    ("payload", "fields", "code", "words"),
    [
        (b"", {}, "bad_request", "empty"),
        (b"caf\xe9", {}, "bad_request", "UTF-8"),
        (WIDE, {}, "bad_request", "UTF-8"),
        (b"a cat", {"output": "tokens"}, "unsupported", '"pooled"'),
        (b"a cat", {"layers": [0]}, "unsupported", "layers does not apply to a text"),
    ],
    ids=["empty", "latin-1", "a picture", "tokens", "layers"],
)
def test_a_bad_text_fails_alone(server, payload, fields, code, words):
    reply = server.client().ask(payload, WIDE, items=[TEXT, IMAGE], **fields)
    assert reply.item_codes == [code, "ok"] and not reply.frames[0]
    assert words in reply.header["items"][0]["error"]["message"]


def test_a_huge_text_is_cut_like_any_other(server):
    client = server.client()
    reply = client.ask(LONG.encode() * 2000, LONG.encode(), items=[TEXT, TEXT])
    assert reply.item_codes == ["ok", "ok"] and reply.frames[0] == reply.frames[1]


def test_the_text_tower_is_loaded_only_on_request(serve, server):
    client = serve(str(TEXT_CLIP)).client()
    info, whole = client.ask(op="info").header, server.client().ask(op="info").header
    assert "text" not in info["features"] and "logit_scale" not in info
    assert info["fingerprint"] == whole["fingerprint"]
    reply = client.ask(b"a cat", WIDE, items=[TEXT, IMAGE])
    assert reply.item_codes == ["unsupported", "ok"]
    assert "--text-tower" in reply.header["items"][0]["error"]["message"]


def test_a_cached_text_keeps_its_fields(serve):
    client = serve(str(TEXT_SIGLIP), text_tower=True, cache_bytes="1MiB").client()
    first, again = (client.ask(LONG.encode(), items=[TEXT], dtype="f16", normalize=True) for _ in range(2))
    assert again.header["items"] == [first.header["items"][0] | {"cached": True}]
    assert again.frames == first.frames and abs((first.array() ** 2).sum() - 1) < 0.01
    assert "cached" not in client.ask(CAT.encode(), items=[TEXT], dtype="f16").header["items"][0]
