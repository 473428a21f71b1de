"""What the vLLM helpers refuse. What they give is compared with transformers in tests/integrations."""

from dataclasses import replace

import pytest

import fovea
import fovea.vllm
from tests.support.program import PHOTO

HELPERS = [
    fovea.vllm.placeholder,
    lambda embedding: fovea.vllm.content_part(embedding, "npy"),
    lambda embedding: fovea.vllm.multi_modal_data([embedding]),
]


def expect_refusal(embedding, message):
    for helper in HELPERS:
        with pytest.raises(ValueError, match=message):
            helper(embedding)


@pytest.mark.parametrize("family", ["dinov2", "swin"])
def test_another_familys_tokens_are_refused(serve, patient, family):
    with fovea.Client(serve(family).endpoint) as client:
        tokens = client.embed(PHOTO, output="tokens")
    expect_refusal(tokens, f"from a {family} model")


def test_only_plain_tokens_are_taken(client):
    tokens = client.embed(PHOTO)
    assert fovea.vllm.content_part(tokens, "npy")["type"] == "image_embeds"
    expect_refusal(client.embed(PHOTO, normalize=True), "is normalized")
    expect_refusal(client.embed(PHOTO, output="pooled"), "of shape")
    expect_refusal(client.embed(PHOTO, dtype="binary"), "is binary")
    expect_refusal(replace(tokens, family=None, grid_thw=(1, 1, tokens.shape[0])), "tokens for a grid")
