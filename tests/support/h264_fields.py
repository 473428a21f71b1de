"""H.264 as camcorders write it and x264 cannot: each field is a picture, and B-frames lead the first group.

The pictures are two macroblocks wide. One holds plain samples, and the other is copied from the references.
"""

import re


def ue(value: int) -> str:
    """An Exp-Golomb code, as a string of bits."""
    return f"{value + 1:b}".zfill(2 * (value + 1).bit_length() - 1)


def unit(header: int, bits: str) -> bytes:
    bits += "1" + "0" * (-(len(bits) + 1) % 8)
    payload = int(bits, 2).to_bytes(len(bits) // 8, "big")
    return b"\0\0\0\1" + bytes([header]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", payload)


def parameter_sets() -> bytes:
    """Main profile, 32 x 32, 25 frames a second. Frame numbers and order counts have 8 bits."""
    timing = "00001" + f"{1:032b}{50:032b}" + "1" + "000"
    one_frame_of_delay = "11" + ue(0) * 2 + ue(8) * 2 + ue(1) + ue(3)
    sequence = (
        f"{77:08b}{0:08b}{30:08b}" + ue(0) + ue(4) + ue(0) + ue(4) + ue(2) + "0" + ue(1) + ue(0) + "00101"
    )
    picture = ue(0) * 2 + "00" + ue(0) * 3 + "000" + ue(0) * 3 + "000"
    return unit(0x67, sequence + timing + one_frame_of_delay) + unit(0x68, picture)


def field(kind: str, bottom: int, number: int, order: int, shade: int) -> bytes:
    bits = ue(0) + ue("PBI".index(kind)) + ue(0) + f"{number:08b}1{bottom}" + ue(0) * (kind == "I")
    bits += f"{order % 256:08b}" + {"I": "00", "P": "000", "B": "1000"}[kind] + ue(0)
    for _ in range(2 if kind == "I" else 1):
        bits += {"I": ue(25), "P": ue(1) + ue(30), "B": ue(1) + ue(48)}[kind]
        bits += "0" * (-len(bits) % 8) + f"{shade:08b}" * 256 + f"{128:08b}" * 128
    return unit({"I": 0x65, "P": 0x41, "B": 0x01}[kind], bits)


def stream(groups: int) -> bytes:
    """Groups of six frames, shown as B B I B B P."""
    coded = [("I", 0, 0), ("B", 1, -2), ("B", 1, -1), ("P", 1, 3), ("B", 2, 1), ("B", 2, 2)]
    data = b""
    for group in range(groups):
        data += parameter_sets()
        for kind, number, place in coded:
            shade = 30 + (6 * group + place + 2) * 37 % 170
            data += field(kind, 0, number, 2 * place, shade)
            data += field(kind.replace("I", "P"), 1, number, 2 * place + 1, shade + 20)
    return data
