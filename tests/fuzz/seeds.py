"""Well-formed inputs for each fuzzer to start from. Usage: python -m tests.fuzz.seeds FOLDER"""

import json
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.support import h264_fields, pictures
from tests.support.heif import with_hdr_image
from tests.support.program import GOLDEN, ROOT, TEXT_MODELS
from tools.reference import texts as seeded_texts

PUBLIC, SECRET = (
    "rq:rM>}U?@Lns47E1%kR.o@n%FcmmsL/@{H8]yf7",
    "JTKVSB%%)wK0E.X)V>+}o?pNmC{O&4W4b!Ni{Lh6",
)  # zmq_curve(7)


def checkpoints() -> Iterator[bytes]:
    names = ["config", "preprocessor_config", "processor_config", "video_preprocessor_config"]
    for model in sorted((GOLDEN / "models").iterdir()):
        files = [model / f"{name}.json" for name in [*names, "model.safetensors.index"]]
        texts = [json.dumps(json.loads(file.read_text())) if file.exists() else "" for file in files]
        yield "\0".join([model.name, *texts]).encode()
    modules = [{"path": "0_CLIPModel", "type": "CLIPModel"}, {"type": "models.Normalize"}]
    yield "\0".join(["clip", '{"architecture": "vit"}', "", "", "", "", json.dumps(modules)]).encode()


def configs() -> Iterator[bytes]:
    for profile in sorted((ROOT / "config" / "profiles").iterdir()):
        yield profile.read_bytes()
    text = (
        "x-a: &a {shm: yes, threads: '4', model: ~/m}\r\n<<: [*a]\r\nbind: ipc://~/s\r\nhttp: '[::1]:80'\r\n"
        "keep_layers: [a.*, b]\r\nbatch_wait_ms: 1.5 s\r\nmax_pixels: 2 x 3\r\ndevice: CUDA:1\r\n"
    )
    yield from (text.encode(encoding) for encoding in ("utf-8-sig", "utf-16"))


def exifs() -> Iterator[bytes]:
    yield from (pictures.exif(6, "<"), pictures.exif(3, ">")[6:], pictures.XMP)


def jpegs() -> Iterator[bytes]:
    yield from (pictures.PICTURES[f"{name}.jpg"]() for name in ("RGB", "L", "444", "422"))
    yield pictures.saved("JPEG", optimize=True, quality=100)()
    yield pictures.saved("JPEG", restart_marker_blocks=3, quality=5)() + b"\x35\x82"  # a crop


def keys() -> Iterator[bytes]:
    pair = f'curve\n    public-key = "{PUBLIC}"\n    secret-key = "{SECRET}"\n'
    yield f'# a comment\nmetadata\n    name = "a"\n{pair}'.encode()
    yield f"{PUBLIC} # a camera\r\n{SECRET}\r\n".encode("utf-8-sig")


def converted(name: str, command: str) -> Iterator[bytes]:
    """What a program makes of a generated picture, if that program is installed."""
    if not shutil.which(command.split()[0]):
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(pictures.PICTURES[name]())
        words = command.format(source=name, target="out").split()
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
        yield next(Path(folder).glob("out.*")).read_bytes()


def still_pictures() -> Iterator[bytes]:
    yield from (make() for name, make in pictures.PICTURES.items() if not name.startswith("many_codes"))
    thumbnail, full = {0: pictures.scene(size=(4, 3)), 254: 1}, {0: pictures.scene(size=(8, 6))}
    yield pictures.tiff_of_directories(thumbnail, full)
    yield pictures.tiff_of_directories(thumbnail, thumbnail | {-1: True}, full | {-1: True}, big=True)
    yield b"P1 3 1 1 0 1\n"
    for name, options in ("RGBA.png", "-d 0"), ("RGB.png", "-d 2 -p --container=1"), ("animated.png", "-d 0"):
        yield from converted(name, f"cjxl {{source}} {{target}}.jxl --effort=3 {options}")
    for heic in converted("RGBA.png", "heif-enc {source} -o {target}.heic"):
        yield from (heic, with_hdr_image(heic))
    yield from converted("RGB.png", "heif-enc -A {source} -o {target}.avif")


def api_bodies() -> Iterator[bytes]:
    uri = "data:image/png;base64,iVBORw0KGgo="
    parts = [{"type": "image_url", "image_url": {"url": uri}}, {"type": "text", "text": ""}]
    cases: list[dict[str, object]] = [
        {
            "input": "a cat",
            "model": "m",
            "dimensions": 8,
            "encoding_format": "base64",
            "embed_dtype": "float16",
        },
        {"input": ['é😀\n\0"', uri, f"a {uri}", "http://a/b.png", 1.5e-3, [1, 2], None, True, False]},
        {"input": [{"text": "a"}, {"image": "AAE-_w"}, {"bytes": "AA\nAA"}], "embedding_type": ["binary"]},
        {"messages": [{"role": "system", "content": "a"}, {"role": "user", "content": parts}], "priority": 1},
        {"input": uri, "modality": "image", "truncate": "NONE", "fit": "stretch", "deadline_ms": 5},
        {"input": uri, "mm_processor_kwargs": {"max_pixels": 4096}, "truncate_prompt_tokens": -1},
    ]
    yield from (json.dumps(case).encode() for case in cases)
    yield b"iVBORw0KGgoAAAAN\r\nSUhEUg+/AA=="


def requests() -> Iterator[bytes]:
    layout = {"format": "nv12", "width": 4, "height": 4, "stride": 8, "matrix": "bt709", "range": "full"}
    items = [
        {"type": "image"},
        {"type": "video", "num_frames": 4, "start": 1, "end": 2.5},
        {"type": "raw", "format": "rgb", "width": 4, "height": 4, "crops": [[0, 1, 2, 3], [1, 1, 1, 1]]},
        {"type": "frames", "count": 2, "timestamps": [0, 0.5], "fps": 2, **layout},
    ]
    options = {"output": "pooled", "dtype": "int8", "normalize": True, "fit": "stretch", "max_pixels": 4096}
    options |= {"size": [28, 14], "layers": [0, -1]}
    steering = {
        "deadline_ms": 5,
        "priority": -1,
        "stream": "s",
        "parts": True,
        "shm": "r",
        "fingerprint": "f",
    }
    cases: list[tuple[int, dict[str, object]]] = [
        (1, {}),
        (0, {"op": "cancel", "target": "a", "id": "é"}),
        (5, {"op": "plan", "items": items}),
        (2, options | steering),
    ]
    for payloads, fields in cases:
        yield bytes([payloads]) + json.dumps({"v": 1, **fields}).encode()


def tensor_files() -> Iterator[bytes]:
    header = {
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
        "b": {"dtype": "BF16", "shape": [4], "data_offsets": [24, 32]},
        "c": {"dtype": "F16", "shape": [1, 1, 1, 1, 2], "data_offsets": [32, 36]},
    }
    text = json.dumps(header).encode()
    yield struct.pack("<Q", len(text)) + text + bytes(range(1, 37))


def texts() -> Iterator[bytes]:
    yield from (text.encode() for text in [*seeded_texts.seeded(60), "so very long " * 200])


def _shortened(file: Path) -> bytes:
    """Without most of its pieces, or the fuzzer would drop it for the small files that load it whole."""
    if file.name == "merges.txt":
        return b"#version: 0.2\na b\na b</w>\n"
    data = file.read_bytes()
    if file.name == "spiece.model":
        pieces = []
        while data[0] == 0x0A:  # field 1, whose length fits in a byte
            pieces.append(data[: 2 + data[1]])
            data = data[2 + data[1] :]
        return b"".join(pieces[:5] + pieces[259:279]) + data
    if file.name == "tokenizer.json":
        whole = json.loads(data)
        merges = whole["model"]["merges"][:8]
        kept = [piece for pair in merges for piece in (*pair, "".join(pair))]
        whole["model"] = {
            "vocab": {piece: whole["model"]["vocab"][piece] for piece in kept},
            "merges": merges,
        }
        return json.dumps(whole | {"added_tokens": whole["added_tokens"][:6]}, separators=(",", ":")).encode()
    return data


def tokenizers() -> Iterator[bytes]:
    """In the order of the fuzzer's cases."""
    cases = re.findall(r'\{"(\w+)", "([\w.]+)"\}', Path(__file__).with_name("fuzz_tokenizer.c").read_text())
    for number, (model, file) in enumerate(cases):
        yield bytes([number]) + _shortened(TEXT_MODELS / model / file)
    added = {
        "added_tokens_decoder": {"5": {"content": "Ab", "normalized": True}},
        "pad_token": {"content": "!"},
    }
    yield b"\1" + json.dumps(added).encode()


def videos() -> Iterator[bytes]:
    yield from (pictures.PICTURES[name]() for name in ("animated.gif", "animated.webp"))
    yield h264_fields.stream(groups=1)
    if not shutil.which("ffmpeg"):
        return
    h264, hevc = "-c:v libx264 -g 3", "-c:v libx265 -x265-params log-level=none:pools=1"
    clips = {
        "a.mp4": "",
        "b.mp4": "-movflags frag_keyframe+empty_moov",
        "c.mkv": "",
        "d.avi": "-c:v mjpeg",
        "e.m2ts": h264,
        "f.ts": "-map 0 -map 0 -bf 1 -r 25 -frames 5",
        "g.vob": "-bf 1 -r 25 -frames 5",
        "h.flv": h264,
        "i.flv": "",
        "j.wmv": "-c:v wmv2 -packet_size 256",
        "k.h264": h264,
        "l.hevc": hevc,
        "m.m2v": "-r 25 -frames 5",
        "n.mov": "-c:v prores",
        "o.3gp": "-s 128x96 -q:v 31",
        "p.avi": "-c:v msmpeg4",
    }
    with tempfile.TemporaryDirectory() as folder:
        outputs = " ".join(f"-threads 1 -bitexact {options} {name}" for name, options in clips.items())
        command = f"ffmpeg -v error -f lavfi -i testsrc2=s=32x32:r=5:d=1 {outputs}"
        subprocess.run(command.split(), cwd=folder, check=True)
        yield from (Path(folder, name).read_bytes() for name in clips)


# Each fuzzer's seeds, and the sources whose strings are its dictionary.
FUZZERS: dict[str, tuple[Callable[[], Iterator[bytes]], list[str]]] = {
    "api": (api_bodies, ["server/http/body.c", "server/http/inputs.c"]),
    "checkpoint": (checkpoints, ["pipeline/models/**/*.c", "pipeline/checkpoint/*.c"]),
    "config": (configs, ["config/*.[ch]"]),
    "exif": (exifs, ["pipeline/media/exif.c"]),
    "jpeg": (jpegs, []),
    "keys": (keys, ["protocol/keys.c"]),
    "picture": (
        still_pictures,
        ["pipeline/media/*.c", "pipeline/media/heif/*.c", "pipeline/media/jpeg2000/*.c"],
    ),
    "request": (
        requests,
        ["protocol/fields.c", "protocol/parse.c", "protocol/request.h", "pipeline/media/raw.c"],
    ),
    "safetensors": (tensor_files, ["pipeline/checkpoint/safetensors.c"]),
    "text": (texts, []),
    "tokenizer": (tokenizers, ["pipeline/text/load.c", "pipeline/models/families/clip.c"]),
    "video": (videos, ["pipeline/media/container.c", "pipeline/media/ffmpeg/*.c"]),
}


def write(name: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, seed in enumerate(FUZZERS[name][0]()):
        paths.append(folder / str(number))
        paths[-1].write_bytes(seed)
    return paths


def dictionary(name: str) -> str:
    source = "".join(file.read_text() for pattern in FUZZERS[name][1] for file in ROOT.glob(pattern))
    words = re.findall(r'(?<=["|])[\w:.-]{2,40}(?=["|])', source) + re.findall(
        r"(?:ENGINE|SERVER|REQUEST|ITEM)\((\w+)", source
    )
    edges = [
        "-1",
        "0.5",
        "1e308",
        "2147483647",
        "2147483648",
        "9223372036854775807",
        "null",
        "true",
        "[]",
        "{}",
    ]
    return "".join(f'"{word}"\n' for word in sorted({*words, *edges}))


if __name__ == "__main__":
    for fuzzer in FUZZERS:
        write(fuzzer, Path(sys.argv[1], fuzzer))
        Path(sys.argv[1], fuzzer, ".words").write_text(dictionary(fuzzer))
