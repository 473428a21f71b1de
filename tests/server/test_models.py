"""Several models in one server."""

import re
import shutil

import pytest

from tests.support.program import DINO, GOLDEN, QWEN, TEXT_CLIP, TEXT_SIGLIP, fovea
from tests.support.server import ODD, WIDE, refusal, serving
from tests.support.waiting import wait_until

MODELS = [str(QWEN), str(DINO), str(TEXT_SIGLIP)]
TEXT = [{"type": "text"}]


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    """The list repeats the default model, and is spaced as people write lists."""
    settings = {"models": f"{DINO}, {QWEN},{TEXT_SIGLIP},", "text_tower": True}
    with serving(tmp_path_factory.mktemp("server") / "log", str(QWEN), settings) as server:
        yield server


def test_each_model_answers_as_it_does_alone(several, serve):
    client = several.client()
    for number, model in enumerate(MODELS * 2):
        client.send(WIDE, ODD, model=model, id=str(number))
    replies = client.collect(2 * len(MODELS))
    for number, model in enumerate(MODELS):
        alone = serve(model).client().ask(WIDE, ODD)
        for reply in replies[str(number)], replies[str(number + len(MODELS))]:
            assert reply.item_codes == ["ok", "ok"] and reply.frames == alone.frames
            assert reply.header["fingerprint"] == alone.header["fingerprint"]
    assert client.ask(WIDE, ODD).frames == replies["0"].frames


def test_info_describes_the_model_that_it_names(several):
    client = several.client()
    infos = [client.ask(op="info", model=model).header for model in MODELS]
    assert client.ask(op="info").header == infos[0]
    assert [info["model"] for info in infos] == MODELS
    assert [info["family"] for info in infos] == ["qwen3_vl", "dinov2", "siglip"]
    assert ["text" in info["features"] for info in infos] == [False, False, True]
    for info in infos:
        assert info["models"] == MODELS and "model" in info["features"]
        assert info["fingerprints"] == {each["model"]: each["fingerprint"] for each in infos}


@pytest.mark.parametrize("op", ["embed", "plan", "info"])
def test_an_unknown_model_is_refused_with_the_known_ones(serve, op):
    payloads = [] if op == "info" else [WIDE]
    reply = serve("dinov2", models=QWEN).client().ask(*payloads, op=op, model="dino", id="x")
    assert reply.code == "bad_request" and reply.header["id"] == "x"
    assert '"dino"' in reply.message and f'"{DINO}" or "{QWEN}"' in reply.message


def test_text_needs_the_model_that_has_a_text_tower(several):
    client = several.client()
    assert client.ask(b"a cat", items=TEXT, model=MODELS[2]).item_codes == ["ok"]
    reply = client.ask(b"a cat", WIDE, items=[*TEXT, {"type": "image"}], model=MODELS[1])
    assert reply.item_codes == ["unsupported", "ok"]
    assert "no text tower" in reply.header["items"][0]["error"]["message"]
    assert re.search(rf"{DINO}: .*no text tower", several.log)


def test_models_with_one_fingerprint_do_not_share_cached_texts(serve, tmp_path):
    """The twin has the same vision tower, and another text tower."""
    twin = shutil.copytree(TEXT_CLIP, tmp_path / "twin")
    config = (twin / "config.json").read_text()
    changed = re.sub(r'("text_config": \{)', r'\1"layer_norm_eps": 0.1,', config)
    (twin / "config.json").write_text(changed)
    client = serve(str(TEXT_CLIP), models=twin, text_tower=True, cache_bytes="1MiB").client()
    first, other = client.ask(b"a cat", items=TEXT), client.ask(b"a cat", items=TEXT, model=str(twin))
    assert first.header["fingerprint"] == other.header["fingerprint"] and first.frames != other.frames
    again = client.ask(b"a cat", items=TEXT, model=str(TEXT_CLIP))
    assert again.header["items"][0]["cached"] and again.frames == first.frames


def test_metrics_count_each_model_and_keep_their_totals(serve, tmp_path):
    odd = tmp_path / 'a"b\\c\nd'
    odd.symlink_to(DINO)
    label = rf'model="{tmp_path}/a\"b\\c\nd"'
    server = serve(models=odd)
    client = server.client()
    assert client.ask(WIDE).item_codes == ["ok"]
    assert client.ask(WIDE, ODD, b"?", model=str(odd)).item_codes == ["ok", "ok", "bad_media"]
    assert client.ask(WIDE, model=str(odd), fingerprint="0").code == "mismatch"

    wait_until(lambda: server.metric("patches_total") == 80 + 2 * 16)
    assert server.metric(f"model_patches_total{{{label}}}") == 2 * 16
    assert server.metric(f'model_patches_total{{model="{QWEN}"}}') == 80
    assert server.metric(f'model_items_total{{{label},code="ok"}}') == 2
    assert server.metric('items_total{code="ok"}') == 3
    assert server.metric(f'model_request_errors_total{{{label},code="mismatch"}}') == 1
    assert server.metric(f"model_request_seconds_count{{{label}}}") == 1
    assert server.metric(f"model_compute_seconds_total{{{label}}}") > 0


def test_a_list_alone_names_the_default_model(tmp_path):
    (tmp_path / "fovea.yaml").write_text(f"models:\n  - {DINO}\n  - {QWEN}\ndevice: cpu\n")
    assert '"dinov2"' in fovea("info", "--json", "--config", tmp_path / "fovea.yaml").stdout


def test_one_bad_model_stops_the_start_and_is_named():
    assert f"{GOLDEN / 'pictures'}: config.json" in refusal("--models", f"{DINO},{GOLDEN / 'pictures'}")
    assert "at most 32" in refusal("--models", ",".join(f"{DINO}{'/' * n}" for n in range(32)))


def test_a_repeated_model_flag_warns():
    run = fovea("info", "--json", "--device", "cpu", "--model", QWEN, "--model", DINO)
    assert '"dinov2"' in run.stdout and "only the last counts" in run.stderr and "--models" in run.stderr
    assert "only the last" not in fovea("info", "--device", "cpu", "--model", DINO).stderr
    assert "--models is given 2 times" in refusal("--models", DINO, "--models", GOLDEN / "pictures")
