"""Compares fovea's token ids with transformers', on seeded strings and on every character."""

import argparse
import ctypes as c
import sys
import time
from pathlib import Path

from tests.support.program import BUILD
from tools.parity import library
from tools.parity.program import find_model
from tools.reference import texts
from tools.reference.text_towers import Tokenizer

DEFAULT_MODELS = ["clip-b32-text", "google/siglip-base-patch16-224", "google/siglip2-base-patch16-224"]

# The characters on which Unicode's versions disagree. Debian 12's utf8proc has Unicode 15.
VERSION_DIFFERENCES = {
    "marks that are newer than the NFC of tokenizers 0.23": """
        898 89C-89F 8CA-8CE 9FE C3C D3B-D3C EBA 1715 1AC1-1AC2 1AC5-1AC9 1ACB-1ACE 1DF6-1DF8 1DFA A82C
        10D24-10D27 10EAB-10EAC 10F48-10F4A 10F4C 10F82 10F84 11070 1133B 1145E 11839-1183A 1193D-1193E 11943
        119E0 11A34 11A47 11A99 11D42 11D44-11D45 11D97 11F41-11F42 16FF0-16FF1 1E08F 1E130-1E136 1E2AE
        1E2EC-1E2EF 1E4EC-1E4ED 1E4EF""",
    "letters and digits that tokenizers 0.23 has and Unicode 15 lacks": """
        1C89-1C8A A7CB-A7CE A7D2 A7D4 A7DA-A7DC 105C0-105F3 10D40-10D65 10D6F-10D85 10EC2-10EC4 11380-11389
        1138B 1138E 11390-113B5 113B7 113D1 113D3 116D0-116E3 11BC0-11BE0 11BF0-11BF9 13460-143FA 16100-1611D
        16130-16139 16D40-16D6C 16D70-16D79 16EA0-16EB8 18CFF 1CCF0-1CCF9 1E5D0-1E5ED 1E5F0-1E5FA
        2EBF0-2EE5D""",
    "characters of Unicode 15, beside which Python 3.11 lowers a sigma differently": """
        ECE 10EFD-10EFF 11241 11F00-11F01 11F36-11F3A 11F40 13439-13440 13447-13455 1DF25-1DF2A 1E030-1E06D
        1E4EB-1E4EF""",
}
LISTED = {
    chr(code)
    for run in " ".join(VERSION_DIFFERENCES.values()).split()
    for code in range(int(run.split("-")[0], 16), int(run.split("-")[-1], 16) + 1)
}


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

    def differs(text: str) -> bool:
        return bool(text) and ours.ids(text) != (theirs.ids(text), theirs.is_cut(text))

    unequal = list(filter(differs, strings))
    wrong = list(filter(differs, ("".join(x for x in text if x not in LISTED) for text in unequal)))
    print(f"  {len(unequal)} of {len(strings)} strings differ, {len(wrong)} without the listed characters")
    if args.every_character:
        planes = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200)]
        odd = [x for x in map(chr, planes) if ours.ids(probe(x))[0] != theirs.ids(probe(x))]
        print(f"  {len(odd)} characters differ: {ranges(odd)}")
        wrong += [probe(x) for x in odd if x not in LISTED]
    for text in sorted(wrong, key=len)[:5]:
        print(f"  FAIL {text!a}: {ours.ids(text)}, where transformers has {theirs.ids(text)}")
    return not wrong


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
