"""Lists of frames and video files, against transformers' video processors and towers."""

import io
import json
import shutil
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from tests.support import media
from tests.support.needs import samples
from tests.support.program import BUILD, GOLDEN
from tools.parity.clips import Engine
from tools.reference.checkpoints import with_video_processor

SMALL_BUDGET = {"size": {"shortest_edge": 4096, "longest_edge": 300_000}}  # so that most clips shrink


class Pair:
    """One checkpoint, in fovea and in transformers."""

    def __init__(self, folder):
        transformers = pytest.importorskip("transformers")
        from tools.reference.towers import Tower

        self.tower = Tower(folder)
        self.processor = transformers.AutoVideoProcessor.from_pretrained(folder)
        self.engine = Engine(BUILD, folder, device="cpu")
        self.model_type = json.loads((folder / "config.json").read_text())["model_type"]

    def expect(self, ours, pooled, frames):
        # The reference refuses a lone frame.
        frames = np.repeat(frames, 2, axis=0) if len(frames) == 1 else frames
        inputs = self.processor(videos=[frames.copy()], do_sample_frames=False, return_tensors="pt")
        grid = inputs["video_grid_thw"]
        theirs = self.tower.encode({"pixel_values": inputs["pixel_values_videos"], "image_grid_thw": grid})
        assert ours.grid_thw == grid[0].tolist()
        for a, b in ((ours.values, theirs.tokens), (pooled.values, theirs.pooled)):
            assert a.shape == b.shape
            assert np.linalg.norm(a - b) / np.linalg.norm(b) < 5e-5


@pytest.fixture(scope="module", params=["qwen3_vl", "qwen2_vl", "qwen2_5_vl"])
def pair(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("model")
    if name == "qwen3_vl":
        with_video_processor(GOLDEN / "models" / name, folder, **SMALL_BUDGET)
    else:
        shutil.copytree(GOLDEN / "models" / name, folder, dirs_exist_ok=True)
        settings = folder / "preprocessor_config.json"  # small frames, since these towers have small patches
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"max_pixels": 12_000}))
    made = Pair(folder)
    with closing(made.engine):
        yield made


def as_png(frame):
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "PNG", compress_level=0)
    return file.getvalue()


def stock_timestamps(indexes, fps):
    from transformers import Qwen3VLProcessor

    return Qwen3VLProcessor._calculate_timestamps(None, list(indexes), fps, 2)


@pytest.mark.parametrize("size", [(96, 64), (301, 171), (20, 45)])
@pytest.mark.parametrize("count", [1, 2, 3, 5, 7, 8, 21])
def test_frame_list(pair, count, size):
    frames = np.random.default_rng(count).integers(0, 256, (count, size[1], size[0], 3), np.uint8)
    ours = pair.engine.embed("frames", [as_png(frame) for frame in frames], fps=3)
    raw = {"format": "rgb", "width": size[0], "height": size[1]}
    pair.expect(
        ours, pair.engine.embed("frames", [frame.tobytes() for frame in frames], "pooled", **raw), frames
    )
    assert ours.timestamps == pytest.approx(stock_timestamps(range(count), 3))


@pytest.mark.parametrize("options", [{}, {"num_frames": 2}])
@pytest.mark.parametrize("path", samples("videos/*"))
def test_sample_video(pair, path, options):
    """On fovea's own pixels, which tests/pipeline/media compares with FFmpeg's."""
    from transformers.video_utils import VideoMetadata

    ours = pair.engine.embed("video", [path.read_bytes()], **options)
    strided = pair.model_type != "qwen3_vl"
    info, frames = media.video(path, stride_multiple=2 * strided, **options)
    assert info["indexes"] == ours.frames
    pair.expect(ours, pair.engine.embed("video", [path.read_bytes()], "pooled", **options), frames)
    if info["variable_rate"]:
        return
    metadata = VideoMetadata(total_num_frames=info["frame_count"], fps=info["fps"])
    asked = options or {"fps": 2}
    metadata.frames_indices = pair.processor.sample_frames(metadata, **asked).tolist()
    assert ours.frames == metadata.frames_indices
    assert ours.timestamps == pytest.approx(stock_timestamps(ours.frames, info["fps"]))
    seconds = 2 / metadata.sampled_fps if pair.model_type == "qwen2_5_vl" else 0
    assert ours.second_per_grid_ts == pytest.approx(seconds)
