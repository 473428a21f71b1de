"""Text and two models through a real server, from the program and Python, against transformers' vectors."""

import asyncio
import json
import urllib.request

import numpy as np
import pytest

import fovea
from tests.support import program
from tests.support.program import (
    DINO,
    PHOTO,
    PROGRAM,
    TEXT_CLIP,
    TEXT_SIGLIP,
    embed_one,
    expected,
    expected_texts,
    info,
    on_cpu,
    read_store,
    relative_error,
)
from tests.support.waiting import PATIENCE

CAT, LONG = "a photo of a cat", "so very long " * 40


def is_right(vector, model, text):
    return relative_error(np.asarray(vector), expected_texts(model)[text]) < 5e-5


@pytest.fixture(scope="module")
def server():
    settings = {"device": "cpu", "threads": 1, "max_items": 3, "api": True}
    with fovea.Server(program=PROGRAM, models=[TEXT_CLIP, TEXT_SIGLIP, DINO], **settings) as server:
        yield server
    assert server.process.returncode == 0


@pytest.fixture(params=["model", "server"])
def siglip(request, server):
    """Each way in which the program can reach that model, as flags."""
    remote = ["--server", server.endpoint, "--wait", PATIENCE, "--model", TEXT_SIGLIP]
    return remote if request.param == "server" else on_cpu(TEXT_SIGLIP)


# ---- The program ----


def test_one_text_is_a_vector_and_several_are_a_matrix(siglip, tmp_path):
    assert is_right(embed_one(tmp_path, *siglip, "--text", CAT), TEXT_SIGLIP, CAT)
    texts = [CAT, LONG, CAT, CAT, LONG]  # more than the server takes in one request
    matrix = embed_one(tmp_path, *siglip, *(f"--text={text}" for text in texts))
    assert all(is_right(row, TEXT_SIGLIP, text) for row, text in zip(matrix, texts, strict=True))


def test_lines_say_which_text_was_cut_or_bad(siglip):
    done = program.fovea("embed", *siglip, "--text", CAT, "--text", LONG, "--text=\udcff", "--out=-", code=3)
    cat, long, bad = map(json.loads, done.stdout.splitlines())
    assert cat["text"] == CAT and "truncated" not in cat and is_right(cat["embedding"], TEXT_SIGLIP, CAT)
    assert long["truncated"] and long["tokens"] == 64 > cat["tokens"]
    assert bad["error"]["code"] == "bad_request" and "UTF-8" in bad["error"]["message"]
    assert "text 2 was cut to the model's 64 tokens" in done.stderr


def test_texts_in_files_make_an_index_that_resumes(siglip, tmp_path):
    (tmp_path / "in").mkdir()
    for name, text in ("a", CAT), ("b", LONG):
        (tmp_path / "in" / name).write_text(text)
        program.fovea("embed", *siglip, tmp_path / "in", "--type=text", "--out", tmp_path / "index")
    header, (cat, long) = read_store(tmp_path / "index")
    assert (
        header["model"] == str(TEXT_SIGLIP)
        and is_right(cat["array"][0], TEXT_SIGLIP, CAT)
        and long["truncated"]
    )


def test_info_describes_the_text_side(siglip):
    facts = info(*siglip, *([] if "--server" in siglip else ["--text-tower"]))
    assert (facts["model"], facts["max_text_tokens"]) == (str(TEXT_SIGLIP), 64) and facts["logit_scale"] > 0


def test_mistakes_name_the_remedy(server, tmp_path):
    remote = ["embed", "--server", server.endpoint, "--wait", PATIENCE, "--text", CAT, "--out=-"]
    assert str(TEXT_SIGLIP) in program.fovea(*remote, "--model=none", code=1).stderr
    assert "text tower" in program.fovea(*remote, "--model", DINO, code=1).stderr
    into_index = ["embed", *on_cpu(DINO), PHOTO, "--type=text", "--out", tmp_path / "index"]
    assert "text tower" in program.fovea(*into_index, code=1).stderr and not list(tmp_path.iterdir())


@pytest.mark.parametrize("address", ["endpoint", "api"])
def test_load_sends_texts(server, address):
    flags = ["--server", getattr(server, address), "--wait", PATIENCE, "--text", CAT, "--text", LONG]
    report = json.loads(program.fovea("load", *flags, "--batch=2", "--requests=5", "--json").stdout)
    assert (report["ok"], report["truncated"]) == (5, 5)


# ---- Python ----


def test_texts_and_pictures_share_a_request(server):
    with fovea.Client(server.endpoint, connect_timeout=PATIENCE) as client:
        cat, photo, long = client.embed_many([fovea.Text(CAT), PHOTO, fovea.Text(LONG)])
        (empty,) = client.map([fovea.Text("")])
        assert client.plan(fovea.Text(LONG)).truncated
    assert is_right(cat, TEXT_CLIP, CAT) and is_right(long, TEXT_CLIP, LONG)
    assert relative_error(photo.numpy(), expected(TEXT_CLIP, PHOTO, "pooled")) < 5e-5
    assert (cat.truncated, long.truncated, long.text_tokens) == (False, True, 77)
    assert cat.fingerprint == photo.fingerprint and isinstance(empty, fovea.BadRequest)


def test_each_model_answers_under_its_own_fingerprint(server):
    async def ask():
        settings = {"connect_timeout": PATIENCE, "model": str(TEXT_SIGLIP)}
        async with fovea.AsyncClient(server.endpoint, **settings) as client:
            own = await client.embed(fovea.Text(CAT)), await client.info()
            other = (
                await client.embed(fovea.Text(CAT), model=str(TEXT_CLIP)),
                await client.info(str(TEXT_CLIP)),
            )
            return own, other

    for model, (vector, facts) in zip((TEXT_SIGLIP, TEXT_CLIP), asyncio.run(ask()), strict=True):
        assert is_right(vector, model, CAT) and facts["model"] == str(model)
        assert vector.server_fingerprint == vector.fingerprint == facts["fingerprint"]


def test_the_server_tells_where_its_api_is(server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{server.api}/v1/models", timeout=PATIENCE) as page:
        assert [model["id"] for model in json.load(page)["data"]] == [
            str(TEXT_CLIP),
            str(TEXT_SIGLIP),
            str(DINO),
        ]
