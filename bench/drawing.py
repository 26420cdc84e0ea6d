"""Markdown tables and an SVG chart of speed ratios."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

ABSENT = "-"

COLOURS = ("#2b6cb0", "#dd8a2e")
LABEL_WIDTH, PLOT_WIDTH, MARGIN, BAR_HEIGHT, ROW_GAP = 290, 330, 50, 13, 7


@dataclass(frozen=True)
class Part:
    """What one kind of measurement adds to the page."""

    markdown: str
    chart: str


def figure(value: float | None, suffix: str = "") -> str:
    """Three significant digits."""
    if value is None:
        return ABSENT
    return f"{value:.0f}{suffix}" if value >= 99.95 else f"{value:#.3g}{suffix}"


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator else None


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def ratio_chart(series: Sequence[str], rows: dict[str, list[float | None]], longest: float = 4) -> str:
    """A bar for each row and series, with a line at 1. Bars stop at `longest`; their numbers do not."""

    def x_of(value: float) -> float:
        return round(LABEL_WIDTH + PLOT_WIDTH * min(value, longest) / longest, 1)

    def text(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x}" y="{y}"{style}>{escape(words)}</text>'

    shapes = [
        text(LABEL_WIDTH, 16 * (index + 1), name, f' fill="{COLOURS[index]}"') for index, name in enumerate(series)
    ]
    y = top = 16 * len(series) + 10
    for label, values in rows.items():
        shapes.append(text(LABEL_WIDTH - 8, y + BAR_HEIGHT * len(values) / 2 + 4, label, ' text-anchor="end"'))
        for colour, value in zip(COLOURS, values, strict=False):
            if value is not None:
                size = f'width="{x_of(value) - LABEL_WIDTH:.1f}" height="{BAR_HEIGHT - 1}"'
                shapes.append(f'<rect x="{LABEL_WIDTH}" y="{y}" {size} fill="{colour}"/>')
                shapes.append(text(x_of(value) + 4, y + BAR_HEIGHT - 3, figure(value, "x")))
            y += BAR_HEIGHT
        y += ROW_GAP
    shapes.append(f'<path d="M{x_of(1)} {top - 4}V{y}" stroke="#222" stroke-dasharray="3"/>')

    size = f'width="{LABEL_WIDTH + PLOT_WIDTH + MARGIN}" height="{y + 4}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])
