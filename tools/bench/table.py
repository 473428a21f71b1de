"""Rows as a Markdown table, aligned so that it reads well in a terminal too."""

from tools.bench.results import OURS, Row

WORD_COLUMNS = ("", "fovea is", "verdict", "note")


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:#.3g}"


def times(ratio: float) -> str:
    """Runs and cards differ by several percent, so more digits than these would be noise."""
    return f"{ratio:.2f} ×" if round(ratio, 2) < 2 else f"{ratio:.1f} ×"


def comparison(row: Row) -> str:
    if row.ratio is None:
        return ""
    if row.unit == "MB":
        better, other = "smaller than", "as compact as"
    else:
        better, other = "faster than", "as fast as"
    return f"{times(row.ratio)} {better if round(row.ratio, 2) > 1 else other} {row.against}"


def _target_cells(row: Row) -> dict[str, str]:
    def bound(value: float | None) -> str:
        if row.target is None or value is None:
            return ""
        return f"≤ {value:g} {row.unit}" if row.target.ceiling else f"≥ {value:.3g} ×"

    return {
        "required": bound(row.target.required if row.target else None),
        "aim": bound(row.target.aim if row.target else None),
        "verdict": row.verdict,
    }


def _cells(row: Row, peers: list[str], with_targets: bool) -> dict[str, str]:
    return {
        "": f"{row.name}, {row.unit}" if row.unit else row.name,
        OURS: number(row.ours),
        **{peer: number(row.peers.get(peer)) for peer in peers},
        "fovea is": comparison(row),
        **(_target_cells(row) if with_targets else {}),
        "note": row.note.replace("|", "\\|"),
    }


def table(rows: list[Row], with_targets: bool = False) -> str:
    """Columns that no row fills are left out."""
    peers = list(dict.fromkeys(peer for row in rows for peer in row.peers))
    cells = [_cells(row, peers, with_targets) for row in rows]
    widths = {
        heading: max(3, len(heading), *(len(line[heading]) for line in cells))
        for heading in cells[0]
        if any(line[heading] for line in cells)
    }
    rule = {name: "-" * n if name in WORD_COLUMNS else ":".rjust(n, "-") for name, n in widths.items()}

    def render(line: dict[str, str]) -> str:
        padded = (
            line[name].ljust(n) if name in WORD_COLUMNS else line[name].rjust(n) for name, n in widths.items()
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(render(line) for line in [{name: name for name in widths}, rule, *cells])
