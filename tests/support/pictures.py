"""Small seeded pictures in every supported form. Those that Pillow cannot write are put together by hand."""

import io
import struct
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

WIDTH, HEIGHT = 53, 37


def noise(channels: int, bits: int = 8) -> NDArray[Any]:
    values = np.random.default_rng(channels).integers(0, 1 << bits, (HEIGHT, WIDTH, channels))
    return values.astype(np.uint16 if bits > 8 else np.uint8)


def scene(mode: str = "RGB", size: tuple[int, int] = (WIDTH, HEIGHT)) -> Image.Image:
    """Smooth, and unlike itself under any turn or mirroring."""
    bands = [Image.fromarray(noise(4)[:5, :6, c]).resize(size, Image.Resampling.BICUBIC) for c in range(4)]
    if mode in ("RGBA", "CMYK", "LA"):
        return Image.merge(mode, bands[: len(mode)])
    colour = Image.merge("RGB", bands[:3])
    return colour.quantize(200) if mode == "P" else colour.convert(mode)


def save(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def saved(kind: str, mode: str = "RGB", **options: Any) -> Callable[[], bytes]:
    return lambda: save(scene(mode), kind, **options)


def exif(orientation: int, endian: str = "<", kind: int = 3) -> bytes:
    start = b"II*\0" if endian == "<" else b"MM\0*"
    return b"Exif\0\0" + start + struct.pack(endian + "IHHHIHHI", 8, 1, 0x112, kind, 1, orientation, 0, 0)


def animation(kind: str, mode: str = "RGB", **options: Any) -> bytes:
    frames = [scene(mode).rotate(20 * i) for i in range(6)]
    return save(frames[0], kind, save_all=True, append_images=frames[1:], **options)


def png_chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def png16(samples: NDArray[Any], before: bytes = b"", after: bytes = b"") -> bytes:
    height, width, channels = samples.shape
    header = struct.pack(">IIBBBBB", width, height, 16, [0, 4, 2, 6][channels - 1], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    chunks = png_chunk(b"IHDR", header) + before + png_chunk(b"IDAT", rows) + after + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def png_profile(name: bytes) -> bytes:
    """EXIF the way ImageMagick stores it."""
    text = b"\nexif\n%8d\n%s\n" % (len(exif(6)), exif(6).hex("\n", 8).encode())
    body = text if name == b"tEXt" else b"\0" + zlib.compress(text)
    return png16(noise(3, 16), png_chunk(name, b"Raw profile type exif\0" + body))


def gif_inset(**options: Any) -> bytes:
    """A first frame that covers only part of the canvas."""
    file = save(scene("P"), "GIF", **options)
    size = struct.pack("<HH", WIDTH, HEIGHT)
    file = file.replace(b",\0\0\0\0" + size, b",\5\0\3\0" + size)
    return file[:6] + struct.pack("<HH", WIDTH + 9, HEIGHT + 1) + file[10:]


def bmp(
    bits: int, compression: int, table: bytes, pixels: bytes, height: int = HEIGHT, size: int = 40
) -> bytes:
    header = struct.pack("<IiiHHI20x", size, WIDTH, height, 1, bits, compression) + table
    return b"BM" + struct.pack("<I4xI", 14 + len(header) + len(pixels), 14 + len(header)) + header + pixels


def bmp_fields(bits: int, masks: tuple[int, ...], height: int = HEIGHT) -> bytes:
    pixels = np.random.default_rng(bits).bytes((WIDTH * bits + 31) // 32 * 4 * HEIGHT)
    table = struct.pack(f"<{len(masks)}I", *masks)
    return bmp(bits, 3 if masks else 0, table, pixels, height, 56 if len(masks) == 4 else 40)


def bmp_runs(bits: int) -> bytes:
    random = np.random.default_rng(bits)
    rows = [b"\x19%c\0\x08%s\x14\x21\0\0" % (7 * y % 256, random.bytes(bits)) for y in range(HEIGHT)]
    return bmp(bits, 1 if bits == 8 else 2, random.bytes(4 << bits), b"".join(rows) + b"\0\1")


def tiff(blocks: list[bytes], tags: dict[int, list[int]], endian: str = "<") -> bytes:
    """Tiled if the tags give a tile width. Every value is a LONG."""
    offsets, counts = (324, 325) if 322 in tags else (273, 279)
    sizes = [len(block) for block in blocks]
    places = [8 + sum(sizes[:i]) for i in range(len(blocks))]
    tags = {256: [WIDTH], 257: [HEIGHT], offsets: places, counts: sizes, **tags}
    body, entries = b"".join(blocks), b""
    for tag, values in sorted(tags.items()):
        value = values[0] if len(values) == 1 else 8 + len(body)
        body += struct.pack(f"{endian}{len(values)}I", *values)
        entries += struct.pack(endian + "HHII", tag, 4, len(values), value)
    start = (b"II*\0" if endian == "<" else b"MM\0*") + struct.pack(endian + "I", 8 + len(body))
    return start + body + struct.pack(endian + "H", len(tags)) + entries + bytes(4)


def tiled_tiff(
    channels: int,
    bits: int,
    photometric: int,
    extra: int | None = None,
    planar: bool = False,
    endian: str = "<",
) -> bytes:
    samples = np.pad(noise(channels, bits), ((0, -HEIGHT % 16), (0, -WIDTH % 32), (0, 0)))
    planes = np.split(samples, channels, axis=-1) if planar else [samples]
    tiles = [
        zlib.compress(plane[y : y + 16, x : x + 32].astype(f"{endian}u{bits // 8}").tobytes())
        for plane in planes
        for y in range(0, HEIGHT, 16)
        for x in range(0, WIDTH, 32)
    ]
    tags = {258: [bits] * channels, 259: [8], 262: [photometric], 277: [channels], 284: [1 + planar]}
    return tiff(tiles, {**tags, 322: [32], 323: [16], **({} if extra is None else {338: [extra]})}, endian)


def subsampled_tiff(compression: int) -> bytes:
    """4:2:0 YCbCr, in JPEG tiles or in deflated strips."""
    tags = {256: [64], 257: [32], 258: [8] * 3, 259: [compression], 262: [6], 277: [3], 530: [2, 2]}
    if compression == 7:
        tiles = [save(scene(size=(32, 32)).rotate(turn), "JPEG") for turn in (0, 90)]
        return tiff(tiles, {**tags, 322: [32], 323: [32]})
    strips = [zlib.compress(np.random.default_rng(i).bytes(64 * 24)) for i in range(2)]
    return tiff(strips, {**tags, 278: [16]})


def grey4_tiff() -> bytes:
    return tiff([np.random.default_rng(4).bytes((WIDTH + 1) // 2 * HEIGHT)], {258: [4], 262: [0]})


def tiff_of_directories(*directories: dict[int, Any], big: bool = False) -> bytes:
    """Each is a dict of tags, with a picture under 0. It is the next page, or with a key of -1 a SubIFD
    of the first. The file is big-endian."""
    word, count = ("Q", "Q") if big else ("I", "H")
    start = b"MM\0+\0\x08\0\0" if big else b"MM\0*"
    size = struct.calcsize(word)
    body, next_page, children = bytes(len(start) + size), 0, list[int]()
    for directory in reversed(directories):
        image, tags = directory[0], {tag: value for tag, value in directory.items() if tag > 0}
        pixels = image.tobytes()
        tags = {
            256: image.width,
            257: image.height,
            258: 8,
            262: 2,
            273: len(body),
            277: 3,
            279: len(pixels),
        } | tags
        body += pixels
        entries = {tag: (1, value) for tag, value in tags.items()}
        if children and directory is directories[0]:
            entries[330] = (len(children), len(body) if len(children) > 1 else children[0])
            body += struct.pack(f">{len(children)}{word}", *children)
        place = len(body)
        body += struct.pack(">" + count, len(entries))
        for tag, entry in sorted(entries.items()):
            body += struct.pack(f">HH2{word}", tag, 16 if big else 4, *entry)
        body += struct.pack(">" + word, 0 if -1 in directory else next_page)
        children, next_page = ([place, *children], next_page) if -1 in directory else (children, place)
    return start + struct.pack(">" + word, next_page) + body[len(start) + size :]


def pnm(magic: str, maxval: int) -> bytes:
    """P2, P3, P5 or P6, with a comment. A file of decimal numbers ends without a newline."""
    samples = noise(3 if magic in ("P3", "P6") else 1, 16).astype(int) % (maxval + 1)
    header = f"{magic}\n# {magic} 1 1\n{WIDTH} {HEIGHT}\n{maxval}\n".encode()
    if magic in ("P2", "P3"):
        return header + " ".join(map(str, samples.flat)).encode()
    return header + bytes(samples.astype(">u2" if maxval > 255 else "u1"))


XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="8"/></x:xmpmeta>'

PICTURES: dict[str, Callable[[], bytes]] = {
    **{f"{mode}.jpg": saved("JPEG", mode) for mode in ("RGB", "L", "CMYK")},
    **{f"{mode}.png": saved("PNG", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")},
    **{f"{mode}.bmp": saved("BMP", mode) for mode in ("RGB", "RGBA", "L", "P", "1")},
    **{f"{mode}.tiff": saved("TIFF", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "CMYK")},
    **{f"{mode}.gif": saved("GIF", mode) for mode in ("P", "L", "1")},
    **{f"turn{o}.jpg": saved("JPEG", exif=exif(o, "<>"[o % 2])) for o in range(10)},
    **{f"turn{o}.tiff": saved("TIFF", tiffinfo={274: o}, compression="tiff_lzw") for o in range(1, 9)},
    **{f"deep{n}.png": partial(png16, noise(n, 16)) for n in (1, 2, 3, 4)},
    "444.jpg": saved("JPEG", subsampling=0),
    "422.jpg": saved("JPEG", subsampling=1),
    "progressive.jpg": saved("JPEG", progressive=True),
    "turn_signed_short.jpg": saved("JPEG", exif=exif(3, ">", kind=8)),
    "turn_signed_long.jpg": saved("JPEG", exif=exif(8, kind=9)),
    "xmp.jpg": saved("JPEG", xmp=XMP),
    "exif_over_xmp.jpg": saved("JPEG", xmp=XMP, exif=exif(1)),
    "stereo.mpo": partial(animation, "MPO"),
    "turn.png": saved("PNG", exif=exif(6)),
    "turn_last.png": partial(png16, noise(3, 16), after=png_chunk(b"eXIf", exif(7)[6:])),
    "turn_text.png": partial(png_profile, b"tEXt"),
    "turn_ztext.png": partial(png_profile, b"zTXt"),
    "xmp.png": partial(png16, noise(3, 16), png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP)),
    "keyed.png": saved("PNG", "L", transparency=128),
    "palette_alpha.png": saved("PNG", "P", transparency=bytes(range(150))),
    "animated.png": partial(animation, "PNG"),
    "transparent.gif": saved("GIF", "P", transparency=5),
    "progressive_off.gif": saved("GIF", "P", interlace=False),
    "many_codes.gif": lambda: save(scene("P", (400, 300)), "GIF"),
    "inset.gif": gif_inset,
    "inset_transparent.gif": partial(gif_inset, transparency=5),
    "animated.gif": partial(animation, "GIF", duration=200),
    "555.bmp": partial(bmp_fields, 16, ()),
    "565.bmp": partial(bmp_fields, 16, (0xF800, 0x7E0, 0x1F)),
    "alpha.bmp": partial(bmp_fields, 32, (0xFF0000, 0xFF00, 0xFF, 0xFF000000)),
    "top_down.bmp": partial(bmp_fields, 24, (), -HEIGHT),
    "rle4.bmp": partial(bmp_runs, 4),
    "rle8.bmp": partial(bmp_runs, 8),
    "lossy.webp": saved("WEBP"),
    "lossy_alpha.webp": saved("WEBP", "RGBA"),
    "lossless_alpha.webp": saved("WEBP", "RGBA", lossless=True),
    "turn.webp": saved("WEBP", exif=exif(6)),
    "animated.webp": partial(animation, "WEBP", "RGBA", duration=200),
    "fax.tiff": saved("TIFF", "1", compression="group4"),
    "jpeg.tiff": saved("TIFF", compression="jpeg"),
    "big.tiff": saved("TIFF", big_tiff=True),
    "pages.tiff": partial(animation, "TIFF"),
    "grey4.tiff": grey4_tiff,
    "tiled.tiff": partial(tiled_tiff, 3, 8, 2),
    "planar.tiff": partial(tiled_tiff, 4, 8, 2, 2, planar=True),
    "planar_cmyk.tiff": partial(tiled_tiff, 4, 8, 5, planar=True),
    "padded.tiff": partial(tiled_tiff, 4, 8, 2, 0),
    "undeclared_alpha.tiff": partial(tiled_tiff, 4, 8, 2),
    "big_alpha.tiff": saved("TIFF", "RGBA", big_tiff=True),
    "xmp.tiff": saved("TIFF", tiffinfo={700: XMP}),
    "deep_white_is_zero.tiff": partial(tiled_tiff, 1, 16, 0),
    "premultiplied.tiff": partial(tiled_tiff, 4, 8, 2, 1),
    "deep_grey.tiff": partial(tiled_tiff, 1, 16, 1),
    "deep_big_endian.tiff": partial(tiled_tiff, 4, 16, 2, 2, endian=">"),
    "ycbcr_jpeg.tiff": partial(subsampled_tiff, 7),
    "ycbcr.tiff": partial(subsampled_tiff, 8),
    **{f"{mode}.pnm": saved("PPM", mode) for mode in ("RGB", "L", "1")},
    **{
        f"{magic}_{top}.pnm": partial(pnm, magic, top)
        for magic, top in [("P2", 1023), ("P3", 6), ("P5", 65535), ("P6", 4095)]
    },
    **{f"{mode}.jp2": saved("JPEG2000", mode) for mode in ("RGB", "RGBA", "L", "LA", "CMYK")},
    "deep_grey.jp2": lambda: save(Image.fromarray(noise(1, 16)[..., 0]), "JPEG2000"),
    "twelve_bits.jp2": lambda: saved("JPEG2000", no_jp2=True)().replace(b"\7\1\1" * 3, b"\x0b\1\1" * 3),
    "signed.jp2": saved("JPEG2000", signed=True),
    "ycbcr.jp2": lambda: save(Image.merge("YCbCr", Image.fromarray(noise(3)).split()), "JPEG2000"),
    "lossy.jp2": saved("JPEG2000", irreversible=True, quality_layers=[20, 8], mct=1),
    "bare_tiled.jp2": saved(
        "JPEG2000", no_jp2=True, tile_size=(32, 32), offset=(3, 5), tile_offset=(1, 1), num_resolutions=2
    ),
}
