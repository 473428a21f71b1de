"""What the tests of video share: how their clips are made, and how they are held against FFmpeg's frames."""

from pathlib import Path
from typing import Any

import numpy as np

from tests.pipeline.media.support import by_ffmpeg, mean_error
from tests.support.media import video

H264 = "-c:v libx264 -g 12 -bf 3 -b_strategy 0"
HEVC = "-c:v libx265 -x265-params log-level=none:pools=1:keyint=12:b-adapt=0"
MPEG2 = "-c:v mpeg2video -g 12 -bf 2 -q:v 3"


def source(size: str = "96x64", seconds: float = 2) -> str:
    """Every frame differs from its neighbours by far more than the tolerance."""
    return f"testsrc2=s={size}:r=25:d={seconds},hue=h=47*n"


def assert_like_ffmpeg(path: Path, *choices: dict[str, float]) -> dict[str, Any]:
    rgb = by_ffmpeg(path)
    seen: dict[int, Any] = {}
    for options in choices or [{}]:
        info, frames = video(path, **options)
        expected = np.frombuffer(rgb, np.uint8).reshape(-1, *frames.shape[1:])
        assert info["frame_count"] == len(expected)
        for index, frame in zip(info["indexes"], frames, strict=True):
            assert mean_error(frame, expected[index]) <= 2, index
            np.testing.assert_array_equal(frame, seen.setdefault(index, frame))
    return info
