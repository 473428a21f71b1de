"""Takes checkpoints apart as bytes, and puts them together."""

import json
from collections.abc import Iterable
from pathlib import Path

from tests.support.program import GOLDEN

WEIGHTS = "model.safetensors"
LANGUAGE_BYTES = 1 << 20

Tensor = tuple[str, list[int], bytes]  # type, shape and data


def files_of(model: Path) -> dict[str, bytes]:
    return {str(path.relative_to(model)): path.read_bytes() for path in model.rglob("*") if path.is_file()}


def write_files(folder: Path, files: dict[str, bytes]) -> Path:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def tensors_of(data: bytes) -> dict[str, Tensor]:
    """Checks the format's rule too: the tensors cover the data exactly."""
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    tensors, position = {}, 0
    for name, entry in sorted(header.items(), key=lambda pair: pair[1]["data_offsets"]):
        begin, end = entry["data_offsets"]
        assert begin == position
        tensors[name], position = (entry["dtype"], entry["shape"], data[start + begin : start + end]), end
    assert start + position == len(data)
    return tensors


def safetensors(tensors: Iterable[tuple[str, Tensor]]) -> bytes:
    header, body = {}, b""
    for name, (dtype, shape, data) in tensors:
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(body), len(body) + len(data)]}
        body += data
    return with_header(header, body)


def with_header(header: object, body: bytes) -> bytes:
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


def with_settings(files: dict[str, bytes], name: str, **changes: object) -> dict[str, bytes]:
    return files | {name: json.dumps(json.loads(files[name]) | changes).encode()}


def as_sentence_transformer(files: dict[str, bytes], *later: str, path: str = "0_Model") -> dict[str, bytes]:
    """`later` names the modules that follow the model."""
    modules = [(path, "CLIPModel"), *((f"1_{name}", name) for name in later)]
    listed = [{"path": where, "type": f"sentence_transformers.models.{name}"} for where, name in modules]
    moved = {f"0_Model/{name}": data for name, data in files.items()}
    return moved | {"modules.json": json.dumps(listed).encode()}


def large_model() -> tuple[dict[str, bytes], dict[str, Tensor]]:
    """One file, where a language model lies before, within and after the tower. Also the tower's tensors."""
    files = files_of(GOLDEN / "models" / "qwen3_5")
    tower = [pair for pair in tensors_of(files[WEIGHTS]).items() if "visual" in pair[0]]
    a, b, c = ((f"model.language.{i}", ("U8", [LANGUAGE_BYTES], bytes(LANGUAGE_BYTES))) for i in range(3))
    return files | {WEIGHTS: safetensors([a, *tower[:9], b, *tower[9:], c])}, dict(tower)
