"""The frames that fovea picks from a video, and their times, against transformers' Qwen processors."""

import pytest

from tests.support import media


@pytest.fixture(scope="module")
def processor():
    return pytest.importorskip("transformers").Qwen3VLVideoProcessor()


@pytest.mark.parametrize("rate", [(1, 1), (24, 1), (25, 1), (30000, 1001), (60, 1)])
@pytest.mark.parametrize("total", [2, 3, 6, 75, 150, 1001, 12000])
def test_indexes_and_times(total, rate, processor, tmp_path):
    from transformers.video_utils import VideoMetadata

    source = f"color=s=16x16:r={rate[0]}/{rate[1]}"
    path = tmp_path / "x.mp4"
    media.ffmpeg("-f", "lavfi", "-i", source, "-frames:v", total, "-c:v", "mpeg4", path)
    metadata = VideoMetadata(total_num_frames=total, fps=rate[0] / rate[1])
    for options in [{}, {"fps": 0.3}, {"fps": 5}, *({"num_frames": n} for n in (1, 3, 11, 21, 768))]:
        info, _ = media.dump("video", path, pixels=0, **options)
        expected = processor.sample_frames(metadata, **options).tolist()
        assert info["frames"] == [
            {**frame, "index": index, "time": index / metadata.fps}
            for frame, index in zip(info["frames"], expected, strict=True)
        ]


@pytest.mark.parametrize("total", [6, 75, 1001, 12000])
def test_strided_indexes(total, tmp_path):
    processor = pytest.importorskip("transformers").Qwen2VLVideoProcessor()
    from transformers.video_utils import VideoMetadata

    path = tmp_path / "x.mp4"
    source = "color=s=16x16:r=25"
    media.ffmpeg("-f", "lavfi", "-i", source, "-frames:v", total, "-c:v", "mpeg4", path)
    metadata = VideoMetadata(total_num_frames=total, fps=25)
    for options in [{"fps": 2}, {"fps": 0.3}, {"fps": 7}, {"num_frames": 3}, {"num_frames": 5}]:
        info, _ = media.dump("video", path, pixels=0, stride_multiple=2, **options)
        assert [frame["index"] for frame in info["frames"]] == processor.sample_frames(
            metadata, **options
        ).tolist()
