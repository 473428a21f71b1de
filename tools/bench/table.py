"""Rows as a Markdown table, aligned so that it reads well in a terminal too."""

from tools.bench.results import Row, Target


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:#.3g}"


def _bound(target: Target | None, value: float | None, unit: str) -> str:
    if target is None or value is None:
        return ""
    return f"{'≤' if target.at_most else '≥'} {value:g} {unit if target.absolute else '×'}"


def _cells(row: Row, peers: list[str]) -> dict[str, str]:
    target = row.target
    return {
        "": f"{row.name}, {row.unit}" if row.unit else row.name,
        "fovea": number(row.ours),
        **{peer: number(row.peers.get(peer)) for peer in peers},
        "ratio": "" if row.ratio is None else f"{row.ratio:.3f} ×",
        "required": _bound(target, target.required if target else None, row.unit),
        "aim": _bound(target, target.aim if target else None, row.unit),
        "verdict": row.verdict,
        "note": row.note.replace("|", "\\|"),
    }


def table(rows: list[Row]) -> str:
    peers = list(dict.fromkeys(peer for row in rows for peer in row.peers))
    cells = [_cells(row, peers) for row in rows]
    widths = {
        heading: max(3, len(heading), *(len(line[heading]) for line in cells))
        for heading in cells[0]
        if any(line[heading] for line in cells)
    }
    words = ("", "verdict", "note")
    rule = {name: "-" * width if name in words else ":".rjust(width, "-") for name, width in widths.items()}

    def render(line: dict[str, str]) -> str:
        padded = (line[name].ljust(n) if name in words else line[name].rjust(n) for name, n in widths.items())
        return f"| {' | '.join(padded)} |"

    return "\n".join(render(line) for line in [{name: name for name in widths}, rule, *cells])
