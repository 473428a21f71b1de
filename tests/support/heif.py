"""Rebuilds a HEIF file with the items and references that iOS 18 adds to a photo."""

import struct


def box(kind: bytes, contents: bytes) -> bytes:
    return struct.pack(">I", 8 + len(contents)) + kind + contents


def boxes(data: bytes) -> list[tuple[bytes, bytes]]:
    found = []
    while data:
        (length,) = struct.unpack_from(">I", data)
        found.append((data[4:8], data[8:length]))
        data = data[length:]
    return found


def reference(kind: bytes, source: int, *targets: int) -> bytes:
    return box(kind, struct.pack(f">{2 + len(targets)}H", source, len(targets), *targets))


def with_hdr_image(file: bytes) -> bytes:
    """Derives a 'tmap' item from the primary image, and makes what belongs to that belong to both.

    The new `meta` box comes last, and the old one becomes free space, so that no item's offset changes.
    """
    top = dict(boxes(file))
    meta = dict(boxes(top[b"meta"][4:]))
    (primary,), (count,) = (struct.unpack_from(">H", meta[kind], 4) for kind in (b"pitm", b"iinf"))
    hdr, styles = 100, 101
    items = {hdr: b"tmap\0", styles: b"uri \0tag:styles\0"}
    added = [box(b"infe", struct.pack(">IHH", 2 << 24, item, 0) + kind) for item, kind in items.items()]
    meta[b"iinf"] = struct.pack(">IH", 0, count + 2) + meta[b"iinf"][6:] + b"".join(added)
    version, sizes, more_sizes, located = struct.unpack_from(">B3xBBH", meta[b"iloc"])
    for item in items:  # their data is the file's first byte
        fields = [
            (item, 2),
            (0, 4 if version else 2),
            (0, more_sizes >> 4),
            (1, 2),
            (0, sizes >> 4),
            (1, sizes & 15),
        ]
        meta[b"iloc"] += b"".join(value.to_bytes(size, "big") for value, size in fields)
    meta[b"iloc"] = meta[b"iloc"][:6] + struct.pack(">H", located + len(items)) + meta[b"iloc"][8:]

    references = reference(b"cdsc", styles, primary, hdr) + reference(b"dimg", hdr, primary)
    for kind, contents in boxes(meta.get(b"iref", b"")[4:]):
        source, _, *targets = struct.unpack(f">{len(contents) // 2}H", contents)
        references += reference(kind, source, *targets, *([hdr] if targets == [primary] else []))
    meta[b"iref"] = bytes(4) + references
    rebuilt = box(b"meta", bytes(4) + b"".join(box(*each) for each in meta.items()))
    return file.replace(b"meta", b"free", 1) + rebuilt
