"""Fills the parts of docs/benchmarks.md that stand between `<!-- NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path

from ..drivers import DRIVERS
from ..results import CARGO, Results
from . import chart, goals, slices, tables, targets
from .figures import Figures

RECORD = Path("bench/results").absolute()
_PAGE = Path("docs/benchmarks.md")


def write(folder: Path) -> Path:
    """Results other than the project's record get a copy of the page, beside them."""
    read = (
        Figures(it.name, it.label, Results(folder / f"{it.name}.json")) for it in DRIVERS.values()
    )
    columns = [it for it in read if it.results.cases]
    read = (
        Figures(it.name, it.label, Results(folder / f"slices-{it.name}.json"))
        for it in DRIVERS.values()
    )
    unbuilt = [it for it in read if it.results.cases]
    cargo = Figures(CARGO, "Cargo", Results(folder / f"{CARGO}.json"))
    parts = {
        "machines": tables.machines(columns) if columns else "",
        "goals": goals.draw(goals.ON_DRIVERS, columns),
        "sets": tables.sets(columns),
        "darktable": tables.darktable(columns),
        "slices": slices.draw(unbuilt),
        "profile": tables.profile(columns),
        "memory": tables.memory(columns),
        "builds": tables.builds(columns),
        "commands": tables.commands(columns),
        "targets": targets.draw(folder),
        "cargo goals": goals.draw(goals.IN_CARGO, [cargo]),
        "cargo": tables.cargo(cargo),
    }
    text = re.sub(
        r"(?s)<!-- ([a-z ]+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n{parts[found[1]]}\n<!-- end -->",
        _PAGE.read_text(),
    )
    page = _PAGE if folder == RECORD else folder / _PAGE.name
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text)
    page.with_suffix(".svg").write_text(chart.draw(columns))
    return page
