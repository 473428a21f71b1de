"""Text over HTTP, and several models."""

import base64
import codecs

import numpy as np
import pytest

from tests.support.api import ANY_PORT, uri
from tests.support.program import (
    DINO,
    PHOTO,
    TEXT_CLIP,
    TEXT_SIGLIP,
    expected,
    expected_texts,
    relative_error,
)
from tests.support.server import WIDE, serving

CAT, LONG = "a photo of a cat", "so very long " * 40


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    settings = {"api": ANY_PORT, "models": f"{TEXT_SIGLIP},{TEXT_CLIP},{DINO}"}
    with serving(tmp_path_factory.mktemp("server") / "log", TEXT_SIGLIP, settings) as server:
        yield server


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("model", [TEXT_SIGLIP, TEXT_CLIP], ids=lambda model: model.name)
def test_texts_and_a_picture_together_equal_transformers(api, model):
    texts = expected_texts(model)
    response = api.embed(model=str(model), input=[uri(WIDE), *texts])
    assert response.json["model"] == str(model)
    for got, wanted in zip(
        response.vectors, [expected(model, PHOTO, "pooled"), *texts.values()], strict=True
    ):
        assert relative_error(got, unit(wanted)) < 5e-5


def test_every_spelling_of_a_text(server, api):
    text = 'Un "chat" \\ é 猫 😀\ttab'
    reply = server.client().ask(text.encode(), items=[{"type": "text"}], normalize=True)
    for fields in (
        {"input": text},
        {"input": [text], "modality": "text", "input_type": "query"},
        {"input": [{"text": text}]},
        {"messages": [{"role": "user", "content": text}]},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": text}]}]},
    ):
        response = api.embed(**fields)
        assert np.array_equal(response.vectors, [reply.array()])
        assert response.json["usage"]["total_tokens"] == reply.header["items"][0]["tokens"]
    unescaped = '{"input": "Un \\"chat\\" \\\\ é 猫 😀\\ttab"}'.encode()
    for body in unescaped, codecs.BOM_UTF8 + unescaped, unescaped.replace(b"\\t", b"\t"):
        assert np.array_equal(api.post(body).vectors, [reply.array()])


@pytest.mark.parametrize(
    "text",
    [
        "data: 5 rows, base64",
        "https://example.org/cats",
        "see cat.jpg",
        "/etc/hostname",
        "/9j/ is how a JPEG begins once it is in base64",
        f"![a]({uri(b'x')})",
    ],
)
def test_text_that_only_resembles_a_picture_is_text(api, text):
    assert np.array_equal(api.embed(input=text).vectors, api.embed(input={"text": text}).vectors)


@pytest.mark.parametrize(
    "text",
    [
        "https://example.org/cat.JPG",
        "/home/me/My photos/cat.jpg",
        "./cat.png",
        base64.b64encode(WIDE).decode(),
        base64.encodebytes((PHOTO.parent / "odd.png").read_bytes()).decode(),
    ],
    ids=lambda text: text[:10],
)
def test_what_was_meant_as_a_picture_is_text_only_if_the_client_says_so(api, text):
    assert "data:image/jpeg;base64," in api.embed(input=text).error["message"]
    assert np.array_equal(
        api.embed(input=text, modality="text").vectors, api.embed(input={"text": text}).vectors
    )


def test_a_long_text_is_cut_and_the_reply_says_so(api):
    for fields in {}, {"truncate": "END"}, {"truncate": True}, {"truncate_prompt_tokens": -1}:
        assert [entry.get("truncated") for entry in api.embed(input=[CAT, LONG], **fields).json["data"]] == [
            None,
            True,
        ]
    for fields in (
        {"truncate": "NONE"},
        {"truncate": "START"},
        {"truncate": False},
        {"truncate_prompt_tokens": 40},
    ):
        assert api.embed(input=CAT, **fields).status == 200
        message = api.embed(input=[CAT, LONG], **fields).error["message"]
        assert message.startswith("input[1]: ") and "64 tokens" in message


@pytest.mark.parametrize(
    "body, words",
    [
        (b'{"input": ["a", ""]}', "empty"),
        (b'{"input": ["a", {"text": ""}]}', "empty"),
        (b'{"input": ["a", "caf\xe9"]}', "UTF-8"),
        (b'{"input": ["a", "\\ud83d alone"]}', "UTF-8"),
    ],
)
def test_bad_texts(api, body, words):
    response = api.post(body)
    assert response.status == 400 and response.error["message"].startswith("input[1]: ")
    assert words in response.error["message"]


def test_the_list_says_which_models_take_text(server, api):
    siglip, clip, dino = api.get("/v1/models").json["data"]
    assert [model["id"] for model in (siglip, clip, dino)] == [str(TEXT_SIGLIP), str(TEXT_CLIP), str(DINO)]
    info = server.client().ask(op="info").header
    for field in "logit_scale", "logit_bias", "max_text_tokens", "text_fingerprint":
        assert siglip[field] == info[field] != 0
    assert (clip["capabilities"], dino["capabilities"]) == (["embed", "image_embed"], ["image_embed"])

    refused = api.embed(model=dino["id"], input=CAT)
    assert (refused.status, refused.error["code"]) == (400, "unsupported") and "text" in refused.error[
        "message"
    ]
    assert api.embed(model=dino["id"], input=uri(WIDE)).vectors.shape == (1, dino["dimensions"])
