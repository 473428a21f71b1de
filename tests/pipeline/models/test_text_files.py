"""Text sides as people save them, and what is said of those that fovea cannot run."""

import json

import pytest

from tests.support.checkpoints import WEIGHTS, files_of, safetensors, tensors_of, with_settings, write_files
from tests.support.program import (
    DINO,
    PHOTO,
    TEXT_CLIP,
    TEXT_SIGLIP,
    TEXT_SIGLIP2,
    embed_one,
    expected,
    expected_texts,
    fovea,
    info,
    on_cpu,
    relative_error,
)

PHRASE = "A Photo Of Two DOGS, running on the beach!"
CONFIG = "tokenizer_config.json"


def without(files, *names):
    return {name: data for name, data in files.items() if name not in names}


def with_text_config(files, **changes):
    text = json.loads(files["config.json"])["text_config"]
    return with_settings(files, "config.json", text_config=text | changes)


def with_bpe(files, **changes):
    return with_settings(
        files, "tokenizer.json", model=json.loads(files["tokenizer.json"])["model"] | changes
    )


def merge_lines(files):
    return [" ".join(pair) for pair in json.loads(files["tokenizer.json"])["model"]["merges"]]


def in_two_files(files):
    vocabulary = json.dumps(json.loads(files["tokenizer.json"])["model"]["vocab"])
    merges = "\r\n".join(["#version: 0.2", *merge_lines(files), ""])
    return without(files, "tokenizer.json") | {
        "vocab.json": vocabulary.encode(),
        "merges.txt": merges.encode(),
    }


def wrapped(files):
    return files | {WEIGHTS: safetensors((f"clip.{k}", v) for k, v in tensors_of(files[WEIGHTS]).items())}


DESCRIBED = {"__type": "AddedToken", "content": "<|endoftext|>", "normalized": True}
SAVED = {
    "vocab.json and merges.txt": (
        TEXT_CLIP,
        lambda f: with_settings(in_two_files(f), CONFIG, eos_token=DESCRIBED),
    ),
    "merges as strings": (TEXT_CLIP, lambda f: with_bpe(f, merges=merge_lines(f))),
    "the end token's id is 2": (TEXT_CLIP, lambda f: with_text_config(f, eos_token_id=2)),
    "a fast class": (TEXT_CLIP, lambda f: with_settings(f, CONFIG, tokenizer_class="CLIPTokenizerFast")),
    "within a larger model": (TEXT_CLIP, wrapped),
    "SigLIP without settings": (TEXT_SIGLIP, lambda f: without(f, CONFIG)),
    "SigLIP 2 without settings": (TEXT_SIGLIP2, lambda f: without(f, CONFIG)),
}


@pytest.mark.parametrize("name", SAVED)
def test_other_ways_of_saving_give_the_same_vector(name, tmp_path):
    model, change = SAVED[name]
    folder = write_files(tmp_path / "model", change(files_of(model)))
    ours = embed_one(tmp_path, *on_cpu(folder), "--text", PHRASE)
    assert relative_error(ours, expected_texts(model)[PHRASE]) < 5e-5


FLAWED = {
    "type dinov2 has no text tower": (DINO, lambda f: f),
    "tokenizer.json is missing": (TEXT_CLIP, lambda f: without(f, "tokenizer.json")),
    "spiece.model is missing": (TEXT_SIGLIP, lambda f: without(f, "spiece.model")),
    "spiece.model: not a whole": (TEXT_SIGLIP, lambda f: f | {"spiece.model": f["spiece.model"][:3001]}),
    "tokenizer.json: not JSON": (TEXT_CLIP, lambda f: f | {"tokenizer.json": f["tokenizer.json"][:3001]}),
    'a merge joins "a" and "nothing"': (TEXT_CLIP, lambda f: with_bpe(f, merges=["a nothing"])),
    '"BertTokenizer"': (TEXT_CLIP, lambda f: with_settings(f, CONFIG, tokenizer_class="BertTokenizer")),
    'padding_side is "left"': (TEXT_SIGLIP2, lambda f: with_settings(f, CONFIG, padding_side="left")),
    "post_processor.single": (
        TEXT_SIGLIP2,
        lambda f: with_settings(f, "tokenizer.json", post_processor=None),
    ),
    'pad_token, "[PAD]", is not in': (TEXT_SIGLIP, lambda f: with_settings(f, CONFIG, pad_token="[PAD]")),
    "ids up to 900": (
        TEXT_CLIP,
        lambda f: with_settings(f, CONFIG, added_tokens_decoder={900: {"content": "<x>"}}),
    ),
    "eos_token_id is 5": (TEXT_CLIP, lambda f: with_text_config(f, eos_token_id=5)),
    "max_position_embeddings is 512": (TEXT_CLIP, lambda f: with_text_config(f, max_position_embeddings=512)),
}


@pytest.mark.parametrize("words", FLAWED)
def test_a_flaw_is_named_and_costs_pictures_nothing(words, tmp_path):
    model, change = FLAWED[words]
    folder = write_files(tmp_path / "model", change(files_of(model)))
    assert (
        words in fovea("embed", *on_cpu(folder), "--text", PHRASE, "--out", tmp_path / "t.npy", code=1).stderr
    )
    assert (
        relative_error(embed_one(tmp_path, *on_cpu(folder), PHOTO), expected(model, PHOTO, "pooled")) < 5e-5
    )


def test_the_text_side_has_a_fingerprint_of_its_own(tmp_path):
    files = files_of(TEXT_SIGLIP)
    tensors = tensors_of(files[WEIGHTS])
    dtype, shape, data = tensors["text_model.head.bias"]
    retrained = safetensors((tensors | {"text_model.head.bias": (dtype, shape, bytes(len(data)))}).items())
    variants = [files, files, files | {WEIGHTS: retrained}, with_settings(files, CONFIG, do_lower_case=False)]
    folders = [write_files(tmp_path / str(i), variant) for i, variant in enumerate(variants)]
    described = [info(*on_cpu(folder), "--text-tower") for folder in folders]
    assert {each["fingerprint"] for each in described} == {info(*on_cpu(TEXT_SIGLIP))["fingerprint"]}
    first, *others = (each["text_fingerprint"] for each in described)
    assert [other == first for other in others] == [True, False, False]

    (tmp_path / "texts").mkdir()
    (tmp_path / "texts" / "a.txt").write_text(PHRASE)
    asked = [tmp_path / "texts", "--type", "text", "--out", tmp_path / "vectors"]
    for command, folder in ("index", folders[0]), ("index", folders[0]), ("embed", folders[1]):
        fovea(command, *on_cpu(folder), *asked, "--normalize")
    refusal = fovea("embed", *on_cpu(folders[2]), *asked, "--normalize", code=1).stderr
    assert "made with text_fingerprint" in refusal


@pytest.mark.parametrize("precision", ["int8", "fp8", "nvfp4"])
def test_a_low_precision_leaves_the_text_tower_alone(precision, tmp_path):
    ours = embed_one(tmp_path, *on_cpu(TEXT_CLIP), "--precision", precision, "--text", PHRASE)
    assert relative_error(ours, expected_texts(TEXT_CLIP)[PHRASE]) < 5e-5


def test_a_quantized_checkpoint_points_to_the_original(tmp_path):
    fovea("quantize", "--model", TEXT_CLIP, "--format", "int8", "--out", tmp_path / "int8")
    done = fovea("embed", *on_cpu(tmp_path / "int8"), "--text", PHRASE, "--out", tmp_path / "t.npy", code=1)
    assert "Name the original checkpoint" in done.stderr
