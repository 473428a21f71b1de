"""Tokenizers for seeded checkpoints, trained on seeded texts and saved as transformers saves them."""

import io
import json
import re
import tempfile
import unicodedata
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

from tools.reference import texts
from tools.reference.layouts import Json

Pair = tuple[str, str]

CLIP_SPECIALS = ["<|startoftext|>", "<|endoftext|>"]
GEMMA_SPECIALS = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
GEMMA_ADDED = ["\n", "\n\n", "▁▁", "<b>", "</table>"]
BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]


def _corpus(size: int) -> list[str]:
    return [text.lower() for text in texts.PHRASES * 20 + texts.seeded(size // 2, seed=1)]


def _joined(word: list[str], pair: Pair) -> list[str]:
    result: list[str] = []
    for symbol in word:
        if result and (result[-1], symbol) == pair:
            result[-1] += symbol
        else:
            result.append(symbol)
    return result


def _train(words: Counter[tuple[str, ...]], pieces: list[str], size: int) -> tuple[list[str], list[Pair]]:
    """Merges the most frequent pair until there are `size` pieces."""
    spelt, known, merges = {word: list(word) for word in words}, dict.fromkeys(pieces), []
    counts: Counter[Pair] = Counter()
    holders = defaultdict(list)

    def tally(word: tuple[str, ...], sign: int) -> None:
        for pair in pairwise(spelt[word]):
            counts[pair] += sign * words[word]
            holders[pair].append(word)

    for word in words:
        tally(word, 1)
    while len(known) < size:
        best = max(counts, key=counts.__getitem__)
        for word in dict.fromkeys(holders[best]):
            tally(word, -1)
            spelt[word] = _joined(spelt[word], best)
            tally(word, 1)
        del counts[best]
        merges.append(best)
        known["".join(best)] = None
    return list(known), merges


def _save_bpe(folder: Path, pieces: list[str], merges: list[Pair], added: list[str], **steps: object) -> None:
    flags = {"single_word": False, "lstrip": False, "rstrip": False}
    tokens = [
        {"id": pieces.index(text), "content": text, **flags, "special": text not in GEMMA_ADDED}
        | {"normalized": text == CLIP_SPECIALS[0]}  # as OpenAI's is
        for text in added
    ]
    model = {"type": "BPE", "vocab": {piece: i for i, piece in enumerate(pieces)}, "merges": merges}
    document = {"version": "1.0", "added_tokens": tokens, **steps, "model": model}
    (folder / "tokenizer.json").write_text(json.dumps(document, ensure_ascii=False) + "\n", "utf-8")


def _write_clip(folder: Path, size: int) -> Json:
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    letters = {byte: chr(byte) for byte in printable} | {byte: chr(256 + i) for i, byte in enumerate(others)}
    words: Counter[tuple[str, ...]] = Counter()
    for word in re.findall(r"'[a-z]{1,2}|[^\W\d_]+|[^\s\w]+", " ".join(_corpus(size))):
        *first, last = (letters[byte] for byte in word.encode())
        words[(*first, last + "</w>")] += 1
    alphabet = [letter + end for end in ("", "</w>") for letter in letters.values()]
    pieces, merges = _train(words, alphabet, size - len(CLIP_SPECIALS))
    _save_bpe(folder, pieces + CLIP_SPECIALS, merges, CLIP_SPECIALS)
    return {"tokenizer_class": "CLIPTokenizer", "model_max_length": 77}


def _write_gemma(folder: Path, size: int) -> Json:
    text = " ".join(_corpus(size)).replace(" ", "▁")
    common = [letter for letter, _ in Counter(text.replace("\0", "")).most_common(size // 4)]
    words = Counter(tuple(word) for word in re.findall("▁*[^▁]+", text) if set(word) <= set(common))
    pieces, merges = _train(words, GEMMA_SPECIALS + GEMMA_ADDED + BYTE_PIECES + common, size)
    parts = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "<eos>", "type_id": 0}}]
    end = {"<eos>": {"id": "<eos>", "ids": [1], "tokens": ["<eos>"]}}
    template = {"type": "TemplateProcessing", "single": parts, "pair": parts, "special_tokens": end}
    _save_bpe(folder, pieces, merges, GEMMA_SPECIALS + GEMMA_ADDED, post_processor=template)
    return {"tokenizer_class": "GemmaTokenizer", "padding_side": "right", "model_max_length": int(1e30)}


def _write_siglip(folder: Path, size: int) -> Json:
    """Its character map is a small part of NFKC, since the whole takes 240 kB."""
    import sentencepiece

    keys = [*"ｆｕｌｗｉｄｔｈﬁ½②™㎏ﾈｺ´", "e\u0301", "a\u030a", "\u1100\u1161", "\u1100\u1161\u11a8"]
    rules = {key: unicodedata.normalize("NFKC", key) for key in keys} | {"▁": " ", "\u200b": " ", "\x7f": ""}
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        lines = ("\t".join(" ".join(f"{ord(c):X}" for c in side) for side in rule) for rule in rules.items())
        (Path(scratch) / "rules.tsv").write_text("\n".join(lines) + "\n")
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(_corpus(0)),
            model_writer=model,
            vocab_size=size,
            character_coverage=0.98,
            hard_vocab_limit=False,
            required_chars="<>",
            byte_fallback=True,
            normalization_rule_tsv=f"{scratch}/rules.tsv",
            num_threads=1,
            minloglevel=2,
            pad_id=0,
            eos_id=1,
            unk_id=2,
            bos_id=-1,
        )
    nameless = model.getvalue().replace(scratch.encode(), b"." * len(scratch))
    (folder / "spiece.model").write_bytes(nameless)
    return {"tokenizer_class": "SiglipTokenizer", "model_max_length": 64, "model_input_names": ["input_ids"]}


def write(kind: str, size: int, folder: Path) -> None:
    """`kind` is clip, siglip or gemma. Only siglip needs a package, sentencepiece."""
    config = {"clip": _write_clip, "siglip": _write_siglip, "gemma": _write_gemma}[kind](folder, size)
    (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=2) + "\n")
