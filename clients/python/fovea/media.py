"""What can be embedded, and its form on the wire."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

from ._files import Bytes, File, is_file, read
from .errors import BadMedia, BadRequest

if TYPE_CHECKING:
    import PIL.Image

Format = Literal["rgb", "bgr", "rgba", "bgra", "gray", "nv12", "nv21", "i420", "yuyv", "uyvy"]

_PACKED = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "gray": 1, "yuyv": 2, "uyvy": 2}
_PLANAR = ("nv12", "nv21", "i420")
_CHANNELS = _PACKED | dict.fromkeys(_PLANAR, 1)
_USUAL_FORMATS: dict[int, Format] = {1: "gray", 3: "rgb", 4: "rgba"}


@dataclass(frozen=True)
class Text:
    """Words, for a model with a text tower. A plain string would be taken for a file's path."""

    words: str


@dataclass(frozen=True)
class Picture:
    """A file as one picture: of an animation, the first frame."""

    file: File


@dataclass(frozen=True)
class Video:
    """A video or animation, from which the server samples frames. `start` and `end` are in seconds."""

    file: File
    _: KW_ONLY
    fps: float | None = None
    num_frames: int | None = None
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True)
class Raw:
    """One frame of pixels. An array laid out as in OpenCV needs no `width` and `height`."""

    pixels: NDArray[np.uint8] | Bytes
    format: Format
    _: KW_ONLY
    width: int | None = None
    height: int | None = None
    stride: int | None = None
    matrix: Literal["bt601", "bt709", "bt2020"] | None = None
    range: Literal["limited", "full"] | None = None


Still: TypeAlias = Union[File, Raw, NDArray[np.uint8], "PIL.Image.Image"]


@dataclass(frozen=True)
class Frames:
    """Pictures as one video, none left out: all files, or all pixels of one layout."""

    frames: Iterable[Still]
    _: KW_ONLY
    timestamps: Sequence[float] | None = None
    fps: float | None = None


@dataclass(frozen=True)
class Crops:
    """Parts of one picture, which is sent and decoded once. The array has an entry for each.

    A box is (x, y, width, height), in whole pixels of the upright picture.
    """

    picture: Still | Picture
    boxes: Iterable[Sequence[int]]


Media: TypeAlias = Union[Still, Picture, Crops, Video, Frames, Text]  # noqa: UP007 (a forward reference)


@dataclass(frozen=True)
class Item:
    fields: dict[str, Any] | None
    """None for a file, which the server recognises by its content."""
    payloads: list[bytes]
    """Copies, so that a caller may reuse its buffers while the request is sent, or sent again."""


def as_picture(media: Media) -> Media:
    return Picture(media) if is_file(media) else media


def as_video(media: Media) -> Media:
    return Video(media) if is_file(media) else media


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _from_pillow(image: PIL.Image.Image) -> Raw:
    """The pixels that the server would decode from the image's file."""
    from PIL import ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        wide = np.asarray(image)
        keyed = wide == image.info.get("transparency", -1)
        return Raw(np.where(keyed, 255, wide >> 8).astype(np.uint8), "gray")
    if image.has_transparency_data:
        return Raw(np.asarray(image.convert("RGBA")), "rgba")
    return Raw(np.asarray(image.convert("RGB")), "rgb")


def _from_array(pixels: NDArray[Any]) -> Raw:
    channels = pixels.shape[2] if pixels.ndim == 3 else int(pixels.ndim == 2)
    if channels not in _USUAL_FORMATS:
        raise BadMedia(f"an array has shape {pixels.shape}: expected (height, width) and 1, 3 or 4 channels")
    return Raw(pixels, _USUAL_FORMATS[channels])


def _size_of(raw: Raw) -> tuple[int, int]:
    if raw.width is not None and raw.height is not None:
        return raw.width, raw.height
    if not isinstance(raw.pixels, np.ndarray):
        raise BadMedia("raw pixels that are not an array need a width and a height")
    if raw.format not in _CHANNELS:
        raise BadMedia(f"the format is {raw.format!r}: expected one of {', '.join(_CHANNELS)}")
    shape, channels = raw.pixels.shape, _CHANNELS[raw.format]
    if len(shape) < 2 or (shape[2:] or (1,)) != (channels,):
        raise BadMedia(f"an array has shape {shape}: {raw.format} needs (rows, width, {channels})")
    return shape[1], shape[0] * 2 // 3 if raw.format in _PLANAR else shape[0]


def _encode_raw(raw: Raw) -> tuple[dict[str, Any], bytes]:
    if isinstance(raw.pixels, np.ndarray) and raw.pixels.dtype != np.uint8:
        raise BadMedia(f"an array holds {raw.pixels.dtype}: expected uint8, from 0 to 255")
    width, height = _size_of(raw)
    layout = _given(
        format=raw.format, width=width, height=height, stride=raw.stride, matrix=raw.matrix, range=raw.range
    )
    return layout, raw.pixels.tobytes() if isinstance(raw.pixels, np.ndarray) else bytes(raw.pixels)


def _encode_still(still: Any, max_bytes: int) -> tuple[dict[str, Any], bytes]:
    """Returns the layout fields, of which a file has none, and the payload."""
    if is_file(still):
        return {}, read(still, max_bytes)
    if isinstance(still, Raw):
        return _encode_raw(still)
    if hasattr(still, "getexif"):  # Pillow need not be installed
        return _encode_raw(_from_pillow(still))
    if hasattr(still, "__array__"):
        return _encode_raw(_from_array(np.asarray(still)))
    hint = "; use map() for many inputs, or Frames for a video" if isinstance(still, (list, tuple)) else ""
    raise TypeError(f"cannot embed a {type(still).__name__}: expected a file, image or array{hint}")


def _encode_frames(clip: Frames, max_bytes: int) -> Item:
    stills = [_encode_still(frame, max_bytes) for frame in clip.frames]
    if not stills:
        raise BadMedia("a list of frames is empty")
    layout = stills[0][0]
    for index, (other, _) in enumerate(stills):
        if other != layout:
            raise BadMedia(f"frame {index} is {other or 'a file'}, but frame 0 is {layout or 'a file'}")
    times = None if clip.timestamps is None else [float(time) for time in clip.timestamps]
    fields = _given(type="frames", count=len(stills), timestamps=times, fps=clip.fps, **layout)
    return Item(fields, [payload for _, payload in stills])


def _encode_crops(crops: Crops, max_bytes: int) -> Item:
    try:
        boxes = [[operator.index(number) for number in box] for box in crops.boxes]
    except TypeError:
        raise BadRequest(
            f"boxes is {crops.boxes!r:.80}: each must be (x, y, width, height), in integers"
        ) from None
    whole = encode(as_picture(crops.picture), max_bytes)
    if not whole.fields or whole.fields["type"] not in ("image", "raw") or "crops" in whole.fields:
        raise TypeError(f"Crops takes one picture, not a {type(crops.picture).__name__}")
    return Item(whole.fields | {"crops": boxes}, whole.payloads)


def _encode_text(text: Text) -> Item:
    if not isinstance(text.words, str):
        raise TypeError(f"Text takes one string, not a {type(text.words).__name__}")
    try:
        return Item({"type": "text"}, [text.words.encode()])
    except UnicodeEncodeError:
        raise BadRequest(f"a text is {text.words!r:.80}: it must be valid Unicode") from None


def encode(media: Media, max_bytes: int) -> Item:
    """Reads or copies the input. A file of more than `max_bytes` raises TooLarge."""
    if isinstance(media, Text):
        return _encode_text(media)
    if isinstance(media, Picture):
        return Item({"type": "image"}, [read(media.file, max_bytes)])
    if isinstance(media, Crops):
        return _encode_crops(media, max_bytes)
    if isinstance(media, Video):
        sampling = _given(fps=media.fps, num_frames=media.num_frames, start=media.start, end=media.end)
        return Item({"type": "video", **sampling}, [read(media.file, max_bytes)])
    if isinstance(media, Frames):
        return _encode_frames(media, max_bytes)
    layout, payload = _encode_still(media, max_bytes)
    return Item({"type": "raw", **layout} if layout else None, [payload])
