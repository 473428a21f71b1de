"""A model's text side is fetched only when it is wanted, and joins a tower that is cached already."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support.checkpoints import (
    WEIGHTS,
    as_sentence_transformer,
    files_of,
    safetensors,
    tensors_of,
    write_files,
)
from tests.support.mock_hub import NAME
from tests.support.program import (
    DINO,
    GOLDEN,
    TEXT_CLIP,
    TEXT_SIGLIP,
    TEXT_SIGLIP2,
    expected_texts,
    relative_error,
)

CAT = "a photo of a cat"


@pytest.fixture
def pull_text(run):
    return lambda **variables: Path(run("pull", NAME, "--text-tower", **variables).stdout.strip())


@pytest.fixture
def check_text(run, tmp_path):
    def check(golden, model=NAME, **variables):
        run("embed", "--model", model, "--device", "cpu", "--text", CAT, "--out", "t.npy", **variables)
        assert relative_error(np.load(tmp_path / "t.npy"), expected_texts(golden)[CAT]) < 5e-5

    return check


def bytes_of(files, vision):
    tensors = tensors_of(files[WEIGHTS]).items()
    return sum(len(data) for name, (*_, data) in tensors if ("vision" in name or "visual" in name) == vision)


def header_bytes(files):
    return 8 + int.from_bytes(files[WEIGHTS][:8], "little")


@pytest.mark.parametrize("model", [TEXT_CLIP, TEXT_SIGLIP, TEXT_SIGLIP2], ids=lambda model: model.name)
def test_a_cached_tower_gains_the_text_side_of_its_own_commit(model, hub, embed, check_text):
    files = files_of(model)
    hub.publish(files)
    picture = embed(NAME)
    assert hub.weight_bytes_sent() == header_bytes(files) + bytes_of(files, vision=True)
    assert not [seen for seen in hub.front.seen if "token" in seen.path or "spiece" in seen.path]

    hub.publish(files_of(DINO))
    hub.store.seen.clear()
    check_text(model)
    assert hub.weight_bytes_sent() == header_bytes(files) + bytes_of(files, vision=False)

    hub.front.seen.clear()
    check_text(model)
    assert np.array_equal(embed(NAME), picture)
    assert not hub.front.seen


def test_the_folder_that_pull_prints_serves_text_anywhere(hub, pull_text, check_text, tmp_path):
    hub.publish(files_of(TEXT_SIGLIP) | {"tokenizer.json": b"{}"})
    folder = shutil.copytree(pull_text(), tmp_path / "copy")
    assert not (folder / "tokenizer.json").exists()
    check_text(TEXT_SIGLIP, folder, HF_HUB_OFFLINE=1)


def test_a_missing_text_side_names_its_remedy(hub, run, pull):
    hub.publish(files_of(TEXT_CLIP))
    folder = pull()
    for model in NAME, folder:
        done = run("embed", "--model", model, "--text", CAT, "--out", "t.npy", code=1, HF_HUB_OFFLINE=1)
        assert "fovea pull --text-tower" in done.stderr


def test_models_without_a_text_tower_are_pulled_all_the_same(hub, pull, pull_text):
    assert pull_text() == pull()
    hub.publish(files_of(GOLDEN / "models" / "clip"))  # a whole model's type, but only the vision tower
    assert pull_text() == pull()


@pytest.mark.parametrize("damaged", ["tokenizer.json", "text-model.safetensors"])
def test_pull_repairs_the_text_side(damaged, hub, pull_text, check_text):
    hub.publish(files_of(TEXT_SIGLIP2))
    blob = (pull_text() / damaged).resolve()
    blob.write_bytes(blob.read_bytes()[:-20] + b"0" * 20)
    pull_text()
    check_text(TEXT_SIGLIP2, HF_HUB_OFFLINE=1)


def test_shards_and_subfolders(hub, check_text):
    files = files_of(TEXT_CLIP)
    tensors = sorted(tensors_of(files.pop(WEIGHTS)).items())  # those of the text come first
    shards = {"a.safetensors": tensors[:10], "b.safetensors": tensors[10:-10], "c.safetensors": tensors[-10:]}
    index = {"weight_map": {name: file for file, held in shards.items() for name, _ in held}}
    files |= {file: safetensors(held) for file, held in shards.items()}
    hub.publish(as_sentence_transformer(files | {f"{WEIGHTS}.index.json": json.dumps(index).encode()}))
    check_text(TEXT_CLIP)


def test_converted_weights_have_a_text_side_too(hub, pull, check_text):
    files = files_of(TEXT_CLIP)
    weights = files.pop(WEIGHTS)
    hub.publish(files | {"pytorch_model.bin": b"a pickle"})
    hub.propose({WEIGHTS: weights})
    pull()
    check_text(TEXT_CLIP)


def test_a_checkpoint_that_others_cached_gains_only_its_tokenizer(hub, check_text, repository):
    files = files_of(TEXT_SIGLIP2)
    commit = hub.publish(files)
    write_files(repository / "snapshots" / commit, {k: v for k, v in files.items() if "token" not in k})
    write_files(repository, {"refs/main": commit.encode()})
    check_text(TEXT_SIGLIP2)
    assert not hub.store.seen
