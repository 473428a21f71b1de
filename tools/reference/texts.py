"""Texts to compare tokenizers and text towers on. The phrases are model-written."""

import random

PHRASES = [
    "a photo of a cat",
    "A Photo Of Two DOGS, running on the beach!",
    "it's 12.5% of $3,000; they'll say we've won, I'm sure he'd agree, you're wrong, don't",
    "the red bicycle leans against an old brick wall in the evening sun",
    "Ein Mädchen läuft über die Straße",
    "Un éléphant à côté d'une forêt, l'œuvre de Noël",
    "İstanbul'da ILIK bir gün",
    "Con mèo đang ngủ trên ghế",
    "Кошка спит на диване, а СОБАКА ждёт",
    "ΟΔΥΣΣΕΥΣ και ο ΣΚΎΛΟΣ του, ΣΑΣ. Σ",
    "一只猫在沙发上睡觉。",
    "猫がソファで寝ています、ﾈｺ",
    "고양이가 소파에서 자고 있다",
    "قطة تنام على الأريكة ١٢٣",
    "חתול ישן על הספה",
    "बिल्ली सोफ़े पर सो रही है",
    "แมวนอนบนโซฟา",
    "ᲙᲐᲢᲐ კატა Կատու ድመት பூனை",
    "🐈 👨‍👩‍👧‍👦 🇯🇵 👍🏽 ❤️ 1️⃣",
    "ＦＵＬＬ ｗｉｄｔｈ ﬁne ½ ② ™ ㎏ Ⅷ ǅ ẞ",
    "e\u0301 A\u030a q\u0307\u0323 \u1100\u1161\u11a8 \uac00\u11a7 \u212b \u0958",
    "  tabs\tand\nnew\r\nlines\u00a0no\u3000break\u200bzero\x1fwidth  ",
]

ODD_SPACES = "\t\n\r\v\f\x1c\x1f\x85\xa0\u1680\u2003\u2028\u202f\u3000\u200b\ufeff▁"
SPACES = [*" " * 24, "", "  ", "   ", *ODD_SPACES]
MARKUP = [
    *("<|endoftext|>", "<|startoftext|>", "<|ENDOFTEXT|>", "<|StartOfText|>", "</w>"),
    *("</s>", "<unk>", "<pad>", "<eos>", "<EOS>", "<bos>", "<mask>", "<b>", "</table>", "<0x41>"),
    *("'s", "'LL", "''t", "...", "?!", "\n\n\n", "\t\t", "▁▁", "\0", "\x7f", "\xad", "\ufffd"),
]
# First and last code points. Some blocks have gaps, whose unassigned characters are tried too.
BLOCKS = [
    *((0x21, 0x7E), (0x00, 0xFF), (0x100, 0x24F), (0x250, 0x2FF), (0x300, 0x36F), (0x370, 0x3FF)),
    *((0x400, 0x58F), (0x590, 0x6FF), (0x900, 0xDFF), (0xE00, 0xFFF), (0x10A0, 0x11FF), (0x13A0, 0x13FD)),
    *((0x1E00, 0x1FFF), (0x2000, 0x218F), (0x2190, 0x27BF), (0x3000, 0x33FF), (0x4E00, 0x9FFF)),
    *((0xAC00, 0xD7A3), (0xF900, 0xFDFF), (0xFE00, 0xFFFF), (0x10400, 0x104FF), (0x1D400, 0x1D7FF)),
    *((0x1F100, 0x1FAFF), (0x20000, 0x2A6DF), (0x2F800, 0x2FA1D)),
]
WORDS = [word for phrase in PHRASES for word in phrase.split(" ") if word]


def _word(rng: random.Random) -> str:
    kind = rng.random()
    if kind < 0.06:
        return rng.choice(MARKUP)
    if kind < 0.3:
        first, last = rng.choice(BLOCKS)
        return "".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 5)))
    word = rng.choice(WORDS)
    if kind < 0.35:
        return word[: rng.randint(1, 2)] * rng.randint(2, 40)
    return rng.choice([word, word, word, word.upper(), word.title(), word[::-1]])


def seeded(count: int, seed: int = 0) -> list[str]:
    """The phrases, and then mixtures of scripts, emoji, case, odd spaces and markup. Some are long."""
    rng, texts = random.Random(seed), PHRASES[:count]
    while len(texts) < count:
        words = rng.choice([1, 2, 3, 5, 8, 13]) if rng.random() < 0.97 else rng.choice([40, 600])
        texts.append("".join(rng.choice(SPACES) + _word(rng) for _ in range(words)).removeprefix(" "))
    return texts
