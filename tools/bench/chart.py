"""An SVG bar chart of fovea's speed beside its peers', one group of bars for each workload."""

from html import escape

from tools.bench.results import Row
from tools.bench.table import number, times

WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 760, 170, 160, 72, 13, 11
OURS, FAST_PEER, STOCK = "#1f6feb", "#6e7781", "#c4cad1"


def _text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(content)}</text>'


def _box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{BAR - 2}" fill="{colour}"/>'


def _speed_up(row: Row) -> str:
    ratio = row.ratio or 0
    return f"{times(ratio)} {'faster' if round(ratio, 2) > 1 else 'as fast'}"


def _group(row: Row, top: float, unit: float) -> list[str]:
    """`unit` is the length of the fastest peer's bar."""
    fastest = min(row.peers.values())
    bars = [(OURS, row.ours or 0)] + [
        (STOCK if name == "stock" else FAST_PEER, ms) for name, ms in reversed(row.peers.items())
    ]
    parts = [_text(LEFT - 10, top + 1.5 * BAR + 3, row.name, 'text-anchor="end" font-size="12"')]
    for index, (colour, ms) in enumerate(bars):
        y, length = top + index * BAR, unit * fastest / ms
        label = f"{number(ms)} ms" + (f", {_speed_up(row)}" if colour == OURS else "")
        style = 'font-weight="bold"' if colour == OURS else ""
        parts += [_box(LEFT, y, length, colour), _text(LEFT + length + 5, y + BAR - 4, label, style)]
    return parts


def chart(rows: list[Row], hardware: str) -> str:
    """Each row has our time and at least one peer's."""
    unit = (WIDTH - LEFT - RIGHT) / max(1, *(row.ratio or 0 for row in rows))
    height = TOP + len(rows) * (3 * BAR + GAP) + GAP
    title = f"Encoder speed relative to the fastest PyTorch, on {hardware}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" '
        'font-family="sans-serif" font-size="11" fill="#1f2328">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        _text(16, 26, title, 'font-size="14" font-weight="bold"'),
        _text(16, 51, "Longer is faster"),
    ]
    for index, (colour, name) in enumerate(
        [(OURS, "fovea"), (FAST_PEER, "tuned or compiled PyTorch"), (STOCK, "stock transformers")]
    ):
        x = LEFT + (0, 80, 280)[index]
        parts += [_box(x, 42, 18, colour), _text(x + 23, 51, name)]
    for index, row in enumerate(rows):
        parts += _group(row, TOP + index * (3 * BAR + GAP), unit)
    return "\n".join([*parts, "</svg>\n"])
