"""Makes videos with FFmpeg, and decodes files with media-dump, which runs fovea's decoders alone."""

import fcntl
import hashlib
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tests.support.needs import need_module, need_tool, run_tool
from tests.support.program import BUILD, COMMAND_PATIENCE, ROOT, sanitizers
from tools.reference.pictures import Pixels

DUMP = BUILD / "bin" / "media-dump"
VIDEOS = ROOT / ".pytest_cache" / "videos"
MODULES = {
    ".webp": "webp",
    ".tiff": "tiff",
    ".heic": "heif",
    ".avif": "heif",
    ".pnm": "pnm",
    ".jp2": "jpeg2000",
    ".jxl": "jpegxl",
}


class Refused(Exception):
    """Its text is "code: message"."""


def ffmpeg(*arguments: object) -> bytes:
    return run_tool("ffmpeg", "-v", "error", "-y", *arguments)


def encoded(name: str, source: str, options: str) -> Path:
    """A video from one of FFmpeg's generators, which the caller must not change.

    Encoding takes longer than most tests do, so the file is kept for other workers, builds and runs.
    A change to the command, or to FFmpeg, makes another file.
    """
    arguments = ["-f", "lavfi", "-i", source, "-threads", "1", *options.split()]
    identity = (name, arguments, Path(need_tool("ffmpeg")).stat().st_mtime_ns)
    folder = VIDEOS / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / name).exists():
            ffmpeg(*arguments, folder / f"partial-{name}")
            (folder / f"partial-{name}").rename(folder / name)
    return folder / name


def dump(kind: str, path: Path, program: Path = DUMP, **options: float) -> tuple[dict[str, Any], bytes]:
    need_module(MODULES.get(path.suffix, "ffmpeg" if kind == "video" else None))
    command = [str(program), kind, str(path), *(f"{key}={value}" for key, value in options.items())]
    result = subprocess.run(command, capture_output=True, timeout=COMMAND_PATIENCE)
    errors = result.stderr.decode(errors="replace")
    if result.returncode == 1 and errors.count("\n") == 1:
        raise Refused(errors.strip())
    assert result.returncode == 0, errors
    header, _, rest = result.stdout.partition(b"\n")
    return json.loads(header), rest


def picture(path: Path, **options: float) -> Pixels:
    info, rgb = dump("picture", path, DUMP, **options)
    return np.frombuffer(rgb, np.uint8).reshape(info["height"], info["width"], 3)


def video(path: Path, **options: float) -> tuple[dict[str, Any], Pixels]:
    info, rgb = dump("video", path, DUMP, **options)
    if options.get("salvage"):
        rgb, info["salvaged"] = rgb[:-1], bool(rgb[-1])
    info["indexes"] = [frame["index"] for frame in info["frames"]]
    return info, np.frombuffer(rgb, np.uint8).reshape(len(info["frames"]), info["height"], info["width"], 3)


def cost(kind: str, path: Path, **options: float) -> dict[str, Any]:
    """The header, with `grew_bytes` and `decode_ms`."""
    if sanitizers():
        pytest.skip("sanitizers distort memory use")
    info, rest = dump(kind, path, DUMP, pixels=0, **options)
    return {**info, **json.loads(rest)}
