"""The table of starts with no binary."""

import statistics

from ..slices import SETS
from .figures import MISSING, Figures, duration, table, times

_ROWS = [
    ("one random kernel", "one", "asked", statistics.mean),
    ("ten random kernels", "ten", "asked", statistics.mean),
    ("all kernels, one by one", "all", "asked", statistics.mean),
    ("all programs, with helpers", "all", "helpers", statistics.mean),
    ("ten kernels, later start", "ten-later", "asked|asked-helpers", statistics.median),
]


def draw(columns: list[Figures]) -> str:
    rows = []
    for name in SETS:
        for label, scenario, contender, middle in _ROWS:
            row = [name, label]
            for figures in columns:
                ours, peer = (figures.get(f"{name}/{scenario}/{it}") for it in (contender, "peers"))
                if ours and peer and ours.run == peer.run:
                    time = middle(ours.samples)
                    row.append(f"{duration(time)}, {times(middle(peer.samples) / time)}")
                else:
                    row.append(MISSING)
            rows.append(row)
    return table(["Set", "Asks for", *(it.label for it in columns)], rows, 2)
