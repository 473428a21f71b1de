"""Compares fovea's token ids with transformers', on seeded strings and on every character."""

import argparse
import ctypes as c
import sys
import time
import unicodedata
from pathlib import Path

from tests.support.program import BUILD
from tools.parity import library
from tools.parity.program import find_model
from tools.reference import texts
from tools.reference.text_towers import Tokenizer

DEFAULT_MODELS = ["clip-b32-text", "google/siglip-base-patch16-224", "google/siglip2-base-patch16-224"]


class Tokens(c.Structure):
    """fv_tokens."""

    _fields_ = (("count", c.c_int), ("truncated", c.c_bool), ("ids", c.c_int32 * 256))


class Ours:
    """The module's table, which pipeline/text/module.h describes."""

    def __init__(self, build: Path, folder: Path, length: int) -> None:
        entry = (c.c_void_p * 2).in_dll(c.CDLL(str(build / "lib/fovea/tokenizers.so")), "fovea_module")
        opener, _, self._encode = (c.CFUNCTYPE(c.c_int) * 3).from_address(entry[1] or 0)
        self._handle, self._length = c.c_void_p(), length
        library.call(opener, bytes(folder), b"", c.byref(self._handle), c.create_string_buffer(64))

    def ids(self, text: str) -> tuple[list[int], bool]:
        data, tokens = text.encode(), Tokens()
        library.call(self._encode, self._handle, data, c.c_size_t(len(data)), self._length, c.byref(tokens))
        return tokens.ids[: tokens.count], tokens.truncated


def probe(character: str) -> str:
    """Shows the character's class, its case, how it composes and sorts, and whether a sigma looks past it."""
    return (
        f"a{character}\u0323 !{character}\u0301 \u03a3{character}\u03a3 {character}\u03a3 \uac00{character}"
    )


def ranges(characters: list[str]) -> str:
    runs: list[list[int]] = []
    for code in map(ord, characters):
        if runs and runs[-1][1] == code - 1:
            runs[-1][1] = code
        else:
            runs.append([code, code])
    return " ".join(f"{first:X}" + (f"-{last:X}" if last > first else "") for first, last in runs)


def compare(folder: Path, args: argparse.Namespace) -> bool:
    theirs = Tokenizer(folder)
    start = time.perf_counter()
    ours = Ours(args.build, folder, theirs.length)
    print(f"  read in {(time.perf_counter() - start) * 1e3:.0f} ms")
    strings = texts.seeded(args.count, args.seed)
    unequal = [text for text in strings if ours.ids(text) != (theirs.ids(text), theirs.is_cut(text))]
    wrong = [text for text in unequal if not any(map(is_listed, text))]
    print(f"  {len(unequal)} of {len(strings)} strings differ, {len(wrong)} without a listed character")
    if args.every_character:
        planes = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200)]
        odd = [x for x in map(chr, planes) if ours.ids(probe(x))[0] != theirs.ids(probe(x))]
        print(f"  {len(odd)} characters differ: {ranges(odd)}")
        wrong += [probe(x) for x in odd if not is_listed(x)]
    for text in sorted(wrong, key=len)[:5]:
        print(f"  FAIL {text!a}: {ours.ids(text)}, where transformers has {theirs.ids(text)}")
    return not wrong


def is_listed(character: str) -> bool:
    return unicodedata.category(character) == "Cn"


def main() -> int:
    parser = argparse.ArgumentParser(prog="parity tokenizers", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=DEFAULT_MODELS, help="folders, hub names or seeded checkpoints")
    add("--build", type=Path, default=BUILD)
    add("--work", type=Path, help="keeps seeded checkpoints (default: BUILD/parity)")
    add("--count", type=int, default=10_000)
    add("--seed", type=int, default=0)
    add("--every-character", action="store_true", help="try each character too, and list those that differ")
    args = parser.parse_args()
    args.work = (args.work or args.build / "parity").resolve()
    passed = True
    for name in args.models:
        print(name, flush=True)
        passed &= compare(find_model(name, args), args)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
