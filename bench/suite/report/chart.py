"""Draws the darktable set's starts as SVG: a row for each contender, on a logarithmic axis."""

import math

from ..contenders import CONTENDERS, PEERS
from .figures import Figures, duration

_LEFT, _DECADE, _ROW, _WIDTH = 130, 130, 20, 800
_TICKS = ["1 ms", "10 ms", "100 ms", "1 s", "10 s", "100 s"]
_OURS, _OTHERS = "#0b63c4", "#57606a"


def _x(milliseconds: float) -> int:
    return round(_LEFT + _DECADE * max(0, math.log10(milliseconds)))


def _text(x: int, y: int, words: str, anchor: str = "start", more: str = "") -> str:
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}" {more}>{words}</text>'


def _row(figures: Figures, name: str, y: int) -> list[str]:
    first, later = (figures.get(f"darktable/{it}/{name}") for it in ("first", "later"))
    if not first:
        return []
    colour, label = (_OURS, "oclbuild") if name == "preload" else (_OTHERS, CONTENDERS[name].label)
    dots = [(later, "#fff"), (first, colour)] if later else [(first, colour)]
    low, *_, high = sorted(_x(it.median) for it in (first, later or first))
    ink = f'fill="{colour}"'
    return [
        _text(_LEFT - 10, y, label, "end", ink),
        f'<path d="M{low} {y}H{high}" stroke="{colour}"/>',
        *(
            f'<circle cx="{_x(it.median)}" cy="{y}" r="4" fill="{fill}" stroke="{colour}"/>'
            for it, fill in dots
        ),
        _text(high + 10, y, duration(first.median), more=ink),
    ]


def draw(columns: list[Figures]) -> str:
    title = "The darktable set, from a ready context to 289 kernels:  ● first start   ○ later start"
    marks, y = [_text(10, 16, title, more='xml:space="preserve"')], 2 * _ROW
    for figures in columns:
        marks.append(_text(10, y + 6, figures.label, more='font-weight="bold"'))
        y += _ROW + 6
        for name in ("preload", *PEERS):
            if row := _row(figures, name, y):
                marks += row
                y += _ROW
    for decade, label in enumerate(_TICKS):
        x = _x(10**decade)
        marks.insert(0, f'<path d="M{x} {2 * _ROW}V{y}" stroke="#e4e7eb"/>')
        marks.append(_text(x, y + 12, label, "middle"))
    size = f'width="{_WIDTH + 10}" height="{y + 30}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *marks, "</svg>\n"])
