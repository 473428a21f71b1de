import base64
import io
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageSequence

import fovea
import fovea.vllm
from fovea.transformers import RemoteTower
from tests.integrations import small_qwen
from tests.support import pages
from tests.support.package import animation, serve
from tests.support.program import DINO, PHOTO, PICTURES, ROOT, relative_error

IMAGE, VIDEO = (f"<|vision_start|><|{kind}_pad|><|vision_end|>" for kind in ("image", "video"))
ODD = PICTURES / "odd.png"
CLIPS = [animation(27)[0], animation(45, milliseconds=40)[0]]  # five frames are sampled, and four


def load(folder, **options):
    return transformers.AutoModelForImageTextToText.from_pretrained(folder, **options)


@pytest.fixture(scope="module", params=["qwen3_vl", "qwen3_5", "qwen4"])
def qwen(request, tmp_path_factory):
    if request.param not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this release of transformers has no {request.param}")
    folder = tmp_path_factory.mktemp(request.param)
    small_qwen.write(request.param, folder)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    stock, model = load(folder), load(folder)
    with serve(folder) as server, fovea.Client(server.endpoint) as client, torch.inference_mode():
        tower = RemoteTower(model, processor.tokenizer, client)
        yield SimpleNamespace(**locals())


def stock_inputs(qwen, text, images=(), videos=()):
    """transformers gets every frame of a video, and samples for itself."""
    arguments = {"images": [Image.open(path).convert("RGB") for path in images]} if images else {}
    for gif in videos:
        with Image.open(io.BytesIO(gif)) as image:
            frames = np.stack([np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)])
            metadata = {"fps": 1000 / image.info["duration"], "total_num_frames": len(frames)}
        arguments.setdefault("videos", []).append(frames)
        arguments.setdefault("video_metadata", []).append(metadata)
    return qwen.processor(text=text, padding=True, return_tensors="pt", **arguments)


@pytest.mark.parametrize(
    ("text", "images", "videos"),
    [
        ("Only words.", [], []),
        (f"{IMAGE}What is this?", [PHOTO], []),
        (f"{VIDEO}What happens?", [], CLIPS[:1]),
        (f"<|video_pad|> or {VIDEO}?", [], CLIPS),
        ([f"{VIDEO} or {IMAGE}?", f"{IMAGE}{VIDEO}"], [PHOTO, ODD], CLIPS),
    ],
    ids=["text", "image", "video", "bare video", "batch"],
)
def test_logits_match(qwen, text, images, videos):
    theirs, ours = stock_inputs(qwen, text, images, videos), qwen.tower.inputs(text, images, videos)
    assert ours.keys() == theirs.keys()
    for key in ours:
        assert key.startswith("pixel") or torch.equal(ours[key], theirs[key]), key
    live = ours["attention_mask"].bool()
    reference = qwen.stock(**theirs).logits[live].numpy()
    error = relative_error(qwen.model(**ours).logits[live].numpy(), reference)
    print(f"logits differ by {error:.1e}")
    assert error < 5e-5

    for key in (key for key in ours if key.startswith("pixel")):  # the comparison would notice wrong tokens
        shuffled = {**ours, key: ours[key].roll(4, 0)}
        assert relative_error(qwen.model(**shuffled).logits[live].numpy(), reference) > 1e-2


@pytest.mark.parametrize("beams", [1, 3])
def test_generated_tokens_match(qwen, beams):
    arguments = ([f"{IMAGE}{VIDEO}Say", f"{IMAGE}Tell"], [PHOTO, ODD], CLIPS[:1])
    options = {"max_new_tokens": 8, "num_beams": beams, "do_sample": False}
    theirs = qwen.stock.generate(**stock_inputs(qwen, *arguments), **options)
    assert torch.equal(qwen.model.generate(**qwen.tower.inputs(*arguments), **options), theirs)


def test_mistakes_are_named(qwen):
    with pytest.raises(ValueError, match="has 2 of"):
        qwen.tower.inputs(IMAGE * 2, [PHOTO])
    with pytest.raises(ValueError, match="needs a Qwen tower's tokens"):
        qwen.tower.inputs(IMAGE, [qwen.client.embed(PHOTO, output="pooled")])
    with pytest.raises(ValueError, match="is normalized"):
        qwen.tower.inputs(IMAGE, [PHOTO], normalize=True)
    with pytest.raises(ValueError, match="a video is among the images"):
        qwen.tower.inputs(IMAGE, [fovea.Video(CLIPS[0])])
    with pytest.raises(ValueError, match=r"RemoteTower\.inputs"):
        qwen.model(**stock_inputs(qwen, IMAGE, [PHOTO]))
    with (
        serve(DINO) as other,
        fovea.Client(other.endpoint) as client,
        pytest.raises(ValueError, match="needs"),
    ):
        RemoteTower(qwen.model, qwen.processor.tokenizer, client)


def test_a_server_with_other_weights_is_refused(qwen, tmp_path):
    small_qwen.write(qwen.model.config.model_type, tmp_path, seed=1)
    tokenizer, model = qwen.processor.tokenizer, load(qwen.folder)
    own_tower = model.model.visual
    with serve(tmp_path) as other, fovea.Client(other.endpoint) as client:
        for whole_or_not in model, qwen.model, load(qwen.folder, dtype=torch.bfloat16):
            with pytest.raises(ValueError, match="has other weights"):
                RemoteTower(whole_or_not, tokenizer, client)
        assert model.model.visual is own_tower
        foreign = client.embed(PHOTO)
        with pytest.raises(ValueError, match="is from a server with the fingerprint"):
            qwen.tower.inputs(IMAGE, [foreign])
        unchecked = RemoteTower(model, tokenizer, client, check_weights=False).inputs(IMAGE, [PHOTO])
        assert torch.equal(unchecked["pixel_values"].flatten(), foreign.torch().flatten())
    kept = qwen.client.embed(PHOTO, max_pixels=4096)  # under another fingerprint, but from the right server
    assert qwen.tower.inputs(IMAGE, [kept])["image_grid_thw"].tolist() == [list(kept.grid_thw)]


def test_a_slightly_tuned_tower_is_noticed_in_fp32(qwen):
    model = load(qwen.folder)
    weight = model.model.visual.merger.linear_fc2.weight
    weight += 0.05 * weight.roll(1, 0)
    with pytest.raises(ValueError, match="has other weights"):
        RemoteTower(model, qwen.processor.tokenizer, qwen.client)


@pytest.mark.parametrize(
    ("precision", "dtype"), [("fp32", "bfloat16"), ("fp8", "float32"), ("nvfp4", "float16")]
)
def test_rounding_is_not_taken_for_other_weights(qwen, precision, dtype):
    model = load(qwen.folder, dtype=dtype)
    with serve(qwen.folder, precision=precision) as server, fovea.Client(server.endpoint) as client:
        assert "pixel_values" in RemoteTower(model, qwen.processor.tokenizer, client).inputs(IMAGE, [PHOTO])


def test_a_model_whose_tower_is_not_loaded_is_accepted_with_a_warning(qwen):
    model = load(qwen.folder)
    model.model.visual.to("meta")
    with pytest.warns(UserWarning, match="not checked"):
        RemoteTower(model, qwen.processor.tokenizer, qwen.client)


def test_the_example_answers_as_transformers_does(qwen):
    command = [sys.executable, ROOT / "examples" / "ask.py", qwen.folder, PHOTO, "What?"]
    command += ["--server", qwen.server.endpoint, "--max-new-tokens", "6"]
    tokens = qwen.stock.generate(**stock_inputs(qwen, f"{IMAGE}What?", [PHOTO]), max_new_tokens=6)[0, -6:]
    assert (
        subprocess.check_output(command).decode()
        == qwen.processor.decode(tokens, skip_special_tokens=True) + "\n"
    )


def test_the_guide(tmp_path):
    small_qwen.write("qwen3_vl", tmp_path / "model")
    models = {"Qwen/Qwen3-VL-2B-Instruct": tmp_path / "model"}
    assert pages.run(ROOT / "docs" / "language-models.md", tmp_path, models) == 4


def test_vllm_inputs_hold_what_the_tower_computes(qwen):
    embeddings = list(qwen.client.map([PHOTO, fovea.Video(CLIPS[0]), ODD, fovea.Video(CLIPS[1])]))
    text = "".join(map(fovea.vllm.placeholder, embeddings))
    assert text == (IMAGE + VIDEO) * 2
    data, theirs = fovea.vllm.multi_modal_data(embeddings), stock_inputs(qwen, text, [PHOTO, ODD], CLIPS)
    for kind, pixels in (("image", "pixel_values"), ("video", "pixel_values_videos")):
        grid = theirs[f"{kind}_grid_thw"]
        out = qwen.stock.model.visual(theirs[pixels], grid)
        rows = torch.cat([out.pooler_output, *getattr(out, "deepstack_features", [])], dim=1)
        assert torch.equal(data[kind][f"{kind}_grid_thw"], grid)
        assert relative_error(data[kind][f"{kind}_embeds"].numpy(), rows.numpy()) < 5e-5
    prompt = qwen.processor.decode(theirs["input_ids"][0])
    assert "second_per_grid_ts" not in data["video"]  # Qwen3-VL has none
    times = [f"{time:.1f}" for clip in data["video"]["timestamps"] for time in clip]
    assert times == [piece.rpartition("<")[2] for piece in prompt.split(" seconds>")[:-1]]


@pytest.mark.parametrize("encoding", ["torch", "npy"])
def test_vllm_content_parts(qwen, encoding):
    def decode(text):
        file = io.BytesIO(base64.b64decode(text, validate=True))
        return torch.load(file, weights_only=True) if encoding == "torch" else torch.from_numpy(np.load(file))

    for kind, media in (("image", PHOTO), ("video", fovea.Video(CLIPS[0]))):
        embedding = qwen.client.embed(media, dtype="bf16")
        part = fovea.vllm.content_part(embedding, encoding)
        fields = {name: decode(text) for name, text in part[part["type"]].items()}
        assert part["type"] == f"{kind}_embeds"
        assert fields[part["type"]].dtype == (torch.bfloat16 if encoding == "torch" else torch.float32)
        assert np.array_equal(fields[part["type"]].float(), embedding.numpy())
        assert fields[f"{kind}_grid_thw"].tolist() == list(embedding.grid_thw)
    assert fields["timestamps"].tolist() == embedding.timestamps


def test_fp8_decodes_as_in_pytorch(qwen):
    embedding = qwen.client.embed(PHOTO, dtype="fp8")
    values = torch.from_numpy(embedding.values).view(torch.float8_e4m3fn).float()
    assert torch.equal(values * torch.from_numpy(embedding.scales), embedding.torch())
