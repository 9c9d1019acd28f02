"""Fills the parts of the docs that stand between `<!-- NAME -->` and `<!-- end -->`."""

import re
from pathlib import Path

from . import chart, goals, summary
from .record import Record, measured

RECORD = Path("bench/results").absolute()
_PAGE, _README = Path("docs/benchmarks.md"), Path("README.md")


def write(record: Record) -> list[Path]:
    """Results other than the project's record change no docs. They get a chart beside them."""
    is_the_record = record.folder == RECORD
    picture = (_PAGE if is_the_record else record.folder / _PAGE.name).with_suffix(".svg")
    picture.parent.mkdir(parents=True, exist_ok=True)
    picture.write_text(chart.draw(measured(record.exact.values())))
    if not is_the_record:
        return [picture]
    parts = {
        "speed": summary.draw(record).markdown(),
        "goals": "\n\n".join(it.markdown() for it in goals.draw(record)),
        "machines": f"{record.machines().markdown()}\n\nThe tools were {record.tools()}.",
    }
    for page in (_PAGE, _README):
        text = re.sub(
            r"(?s)<!-- ([a-z]+) -->\n.*?<!-- end -->",
            lambda found: f"<!-- {found[1]} -->\n{parts[found[1]]}\n<!-- end -->",
            page.read_text(),
        )
        page.write_text(text)
    return [picture, _PAGE, _README]
