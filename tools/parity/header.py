"""The structures and constants of fovea.h as ctypes, read from the header so that they cannot drift apart."""

import ctypes as c
import re
from typing import Any

from tests.support.program import ROOT

HEADERS = ("base/include/fovea/error.h", "pipeline/include/fovea/fovea.h")

_TEXT = re.sub(r"/\*.*?\*/", "", "".join((ROOT / name).read_text() for name in HEADERS), flags=re.S)

CONSTANTS: dict[str, int] = {}
TYPES: dict[str, Any] = {
    **{name: getattr(c, f"c_{name}") for name in ("bool", "char", "int", "float", "double", "size_t")},
    **{f"{name}_t": getattr(c, f"c_{name}") for name in ("uint8", "int32", "uint32", "int64", "uint64")},
    "unsigned": c.c_uint,
}


def _read_enum(body: str) -> None:
    value = -1
    for name, given in re.findall(r"(\w+)(?:\s*=\s*([^,]+))?", body):
        value = CONSTANTS[name] = int(given, 0) if given else value + 1


def _length(expression: str) -> int:
    """Of an array: a number or a constant, perhaps less the size of a type."""
    first, _, subtracted = expression.removesuffix(")").partition(" - sizeof(")
    return (CONSTANTS.get(first) or int(first)) - (c.sizeof(TYPES[subtracted]) if subtracted else 0)


def _fields(declaration: str) -> list[tuple[str, Any]]:
    base, declarators = re.sub(r"\b(const|struct)\b", "", declaration).split(None, 1)
    fields = []
    for stars, name, length in re.findall(r"(\**)\s*(\w+)(?:\[(.+?)\])?", declarators):
        kind: Any = TYPES[base] if not stars else c.c_char_p if (base, stars) == ("char", "*") else c.c_void_p
        fields.append((name, kind * _length(length) if length else kind))
    return fields


for _keyword, _body, _name in re.findall(r"\b(enum|struct) ?\w* \{(.*?)\} ?(\w*);", _TEXT, flags=re.S):
    if _keyword == "enum":
        _read_enum(_body)
        TYPES[_name] = c.c_int
    else:
        _members = [field for line in _body.split(";")[:-1] for field in _fields(line)]
        TYPES[_name] = type(_name, (c.Structure,), {"_fields_": _members})
