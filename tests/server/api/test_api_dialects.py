"""Every way of asking gives the vector that ZeroMQ gives."""

import base64
import json

import numpy as np
import pytest

from tests.support.api import ANY_PORT, encoded, uri
from tests.support.server import GREY, ODD, WIDE

URI = uri(WIDE)
BARE = base64.b64encode(WIDE).decode()
IMAGE_PART = {"type": "image_url", "image_url": {"url": URI}}


def over_zeromq(server, *files, **fields):
    reply = server.client().ask(*files, **{"output": "pooled", "normalize": True} | fields)
    return np.stack([reply.array(i) for i in range(len(files))])


def test_the_reply_has_openais_shape(server, api):
    model = api.get("/v1/models").json["data"][0]["id"]
    response = api.embed(
        model=model, input=[URI, uri(ODD), uri(GREY, "image/png")], user="x", unknown={"a": [1]}
    )
    wire = server.client().ask(WIDE, ODD, GREY, op="plan").header
    patches = sum(int(np.prod(item["grid_thw"])) for item in wire["items"])

    reply = response.json
    assert (reply["object"], reply["model"], reply["fingerprint"]) == ("list", model, wire["fingerprint"])
    assert reply["usage"] == {"prompt_tokens": patches, "total_tokens": patches}
    assert [set(entry) for entry in reply["data"]] == [{"object", "index", "embedding"}] * 3
    assert reply["timing_ms"]["total"] > 0
    assert np.array_equal(response.vectors, over_zeromq(server, WIDE, ODD, GREY))
    assert np.allclose(np.linalg.norm(response.vectors, axis=1), 1, atol=1e-6)


SPELLINGS = {
    "one string": {"input": URI},
    "base64 in reply": {"input": [URI], "encoding_format": "base64"},
    "nulls": {"input": [URI], "model": None, "dimensions": None, "encoding_format": None, "messages": None},
    "any media type": {"input": f"DATA:application/octet-stream;name=a.jpg;BASE64,{BARE}"},
    "wrapped lines": {"input": "data:image/jpeg;base64," + base64.encodebytes(WIDE).decode()},
    "for URLs, unpadded": {"input": "data:;base64," + base64.urlsafe_b64encode(WIDE).decode().rstrip("=")},
    "infinity": {"input": [URI], "modality": "image", "dimensions": 0, "model": "default/not-specified"},
    "infinity, left at text": {"input": [URI], "modality": "text"},
    "infinity, bare": {"input": BARE, "modality": "image"},
    "nim": {"input": [URI], "input_type": "passage", "truncate": "NONE", "modality": ["image"]},
    "jina": {"input": [{"image": URI}], "task": "retrieval.passage", "normalized": True, "truncate": False},
    "jina, bare": {"input": [{"image": BARE}], "embedding_type": ["base64"]},
    "jina by langchain": {"input": [{"bytes": BARE}], "encoding_type": "float"},
    "jina, url": {"input": {"url": URI}},
    "vllm": {"messages": [{"role": "user", "content": [IMAGE_PART, {"type": "text", "text": ""}]}]},
    "vllm, plain": {"messages": [{"role": "user", "content": URI}], "priority": 3, "endianness": "native"},
    "vllm, for qwen": {
        "messages": [
            {"role": "system", "content": [{"type": "text", "text": "Represent the user's input."}]},
            {"role": "user", "content": [IMAGE_PART]},
            {"role": "assistant", "content": ""},
        ],
        "continue_final_message": True,
        "add_special_tokens": True,
    },
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_of_a_picture(server, api, name):
    assert np.array_equal(api.embed(**SPELLINGS[name]).vectors, over_zeromq(server, WIDE))


def test_the_escapes_that_other_languages_write(server, api):
    text = URI.replace("/", "\\/").replace("+", "\\u002B").replace("=", "\\u003d")
    body = f' {{\r\n\t"\\u0069nput" : [ "{text}" ] , "n" : -1.5e+3 , "q\\"" : "\\\\" }} '
    assert json.loads(body)["input"] == [URI]
    assert np.array_equal(api.post(body).vectors, over_zeromq(server, WIDE))


@pytest.mark.parametrize(
    "path", ["/embeddings", "/v1/embeddings/", "/v1/embeddings?api-version=1", "/embeddings_image"]
)
def test_other_paths(server, api, path):
    assert np.array_equal(api.ask("POST", path, encoded(input=URI)).vectors, over_zeromq(server, WIDE))


def test_a_body_in_chunks(server, api):
    body = encoded(input=[URI] * 8, padding="x" * 3_000_000)
    chunks = (body[at : at + 70_001] for at in range(0, len(body), 70_001))
    assert np.array_equal(api.post(chunks).vectors, over_zeromq(server, *[WIDE] * 8))


def test_narrower_encodings(server, api):
    def embedding(**fields):
        return api.embed(input=URI, **fields).json["data"][0]["embedding"]

    for name, dtype in ("float16", "f16"), ("bfloat16", "bf16"):
        frame = server.client().ask(WIDE, normalize=True, dtype=dtype).frames[0]
        assert base64.b64decode(embedding(encoding_format="base64", embed_dtype=name)) == frame
    bits = np.packbits(over_zeromq(server, WIDE)[0] > 0).astype(int)
    assert embedding(embedding_type="ubinary") == list(bits)
    assert embedding(embedding_type="binary") == list(bits - 128)


def test_options_of_the_wire_protocol(server, api, serve):
    expected = over_zeromq(server, WIDE, fit="stretch", normalize=False)
    assert np.array_equal(api.embed(input=URI, fit="stretch", normalized=False).vectors, expected)
    assert np.array_equal(
        api.embed(input=URI, size=[84, 28]).vectors, over_zeromq(server, WIDE, size=[84, 28])
    )
    assert api.embed(input=URI, dimensions=expected.shape[1]).status == 200
    assert api.embed(input=uri(WIDE[:-200]), salvage=True).json["data"][0]["salvaged"]

    qwen = serve(api=ANY_PORT)
    small = qwen.api().embed(input=URI, mm_processor_kwargs={"min_pixels": 1024, "max_pixels": 4096}).vectors
    assert np.array_equal(small, over_zeromq(qwen, WIDE, min_pixels=1024, max_pixels=4096))
    assert not np.array_equal(small, over_zeromq(qwen, WIDE))


def test_a_video_gives_the_mean_of_its_frames(server, api, video):
    file = video.read_bytes()
    (frames,) = over_zeromq(server, file)
    mean = frames.mean(axis=0)
    part = {"type": "video_url", "video_url": {"url": uri(file, "video/mp4")}}
    for fields in {"input": uri(file, "video/mp4")}, {"messages": [{"role": "user", "content": [part]}]}:
        assert np.allclose(api.embed(**fields).vectors, [mean / np.linalg.norm(mean)], atol=1e-6)


def test_models_and_health(server, api):
    info = server.client().ask(op="info").header
    listing = api.get("/v1/models").json
    (model,) = listing["data"]
    assert (listing["object"], model["object"], model["owned_by"]) == ("list", "model", "fovea")
    assert (model["id"], model["dimensions"], model["fingerprint"]) == (
        info["model"],
        info["dim"],
        info["fingerprint"],
    )
    assert model["capabilities"] == ["image_embed"] and "logit_scale" not in model
    assert api.get("/v1/models/" + model["id"].replace("/", "%2F")).json == model
    assert api.get("/models").json["data"] == [{k: v for k, v in model.items() if k != "owned_by"}]
    assert api.get("/health").json["status"] == api.get("/v1/health").json["status"] == "ok"
    assert api.ask("HEAD", "/health").status == 200


def test_the_page_may_load_nothing_from_elsewhere(api):
    page = api.get("/")
    assert page.headers["Content-Type"] == "text/html; charset=utf-8" and page.body.startswith(
        b"<!doctype html>"
    )
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
