"""Models whose own weights are pickled."""

import numpy as np
import pytest

from tests.support.checkpoints import WEIGHTS, as_sentence_transformer, files_of
from tests.support.mock_hub import NAME
from tests.support.program import DINO, GOLDEN, QWEN

CLIP = GOLDEN / "models" / "clip"


def split(files, pickle="pytorch_model.bin"):
    """The repository's own files, and those that a conversion adds."""
    converted = {name: data for name, data in files.items() if ".safetensors" in name}
    return {name: files[name] for name in files.keys() - converted.keys()} | {pickle: b"pickle"}, converted


@pytest.mark.parametrize(
    ("model", "files", "pickle"),
    [
        (CLIP, files_of(CLIP), "pytorch_model.bin"),
        (DINO, as_sentence_transformer(files_of(DINO)), "0_Model/pytorch_model.bin"),
        (QWEN, files_of(QWEN), "pytorch_model.bin.index.json"),
    ],
    ids=["plain", "subfolder", "shards"],
)
def test_the_hubs_conversion_is_used(hub, embed, pull, repository, model, files, pickle):
    own, converted = split(files, pickle)
    commit = hub.publish(own)
    hub.propose(converted)
    for _ in range(2):  # which move the conversion to the second page
        hub.propose({WEIGHTS: b"other"}, author="stranger")
    first = embed(NAME)
    assert not any(seen.method == "GET" and "pytorch_model" in seen.path for seen in hub.front.seen)
    assert not repository.exists()  # other programs would take the weights for the commit's own
    assert pull().name == commit
    hub.front.seen.clear()
    assert np.array_equal(first, embed(NAME)) and np.array_equal(first, embed(model))
    assert not hub.front.seen


def test_no_other_pull_request_is_used_unless_it_is_named(hub, pull, refusal):
    own, converted = split(files_of(DINO))
    old = hub.publish(own)
    hub.propose(converted)
    hub.publish(own | {"pytorch_model.bin": b"retrained"})
    hub.propose(converted, author="stranger")
    hub.propose(converted, status="closed")
    assert f"name a pull request that you trust as {NAME}@refs/pr/N" in refusal()
    assert not hub.store.seen
    for revision in (old, "refs/pr/2"):
        assert files_of(pull(f"{NAME}@{revision}")) == files_of(DINO)


def test_a_mirror_without_the_api_is_named(hub, refusal):
    hub.publish(split(files_of(DINO))[0])
    hub.query = lambda request: request.reply(404, {})
    assert "no conversion to safetensors was found: the hub's API answered with status 404" in refusal()
