"""The README's table: the darktable set, in each case that a user meets."""

from collections.abc import Iterator

from . import slices
from .figures import MISSING, Figures, duration, times
from .record import Record
from .slices import Request
from .table import Table


def _driver(figures: Figures) -> str:
    """A card goes by its vendor and model, as in `NVIDIA H100`."""
    if figures.name == "nvidia":
        return " ".join(figures.results.setting["device"].split()[:2])
    return figures.label


def _rows(label: str, request: Request, files: list[Figures]) -> Iterator[list[str]]:
    for figures in files:
        if both := request.times(figures, "darktable"):
            ours, peer = both
            whole = request.times(figures, "darktable", "process_ready")
            process = " against ".join(map(duration, whole)) if whole else MISSING
            cells = f"**{duration(ours)}**", duration(peer), times(peer / ours), process
            yield [label, _driver(figures), *cells]
            label = ""


def draw(record: Record) -> Table:
    exact = list(record.exact.values())
    no_binary = [it for it in record.no_binary.values() if it.name != "intel-gpu"]
    cases = [
        ("Exact binary", Request("", "first", "preload"), exact),
        ("Exact binary, every cache warm", Request("", "later", "preload"), exact),
        ("Architecture target", Request("", "first", "target"), record.cards[:1]),
        ("No binary, one random kernel", slices.ONE, no_binary),
        ("No binary, all kernels, with helpers", slices.HELPERS, no_binary),
    ]
    head = ["Case", "Driver", "oclbuild", "Best peer", "Sooner", "Whole process"]
    return Table(head, (row for it in cases for row in _rows(*it)), 2)
