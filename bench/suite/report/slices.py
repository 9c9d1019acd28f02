"""Starts with no binary."""

from dataclasses import dataclass

from ..slices import SETS
from .figures import MISSING, Figures, duration, times
from .table import Table


@dataclass(frozen=True)
class Request:
    """What a start asks for."""

    label: str
    scenario: str
    contender: str
    # Runs that each ask for other kernels are summed up by their mean, and repeats by their median.
    is_drawn: bool = False

    def times(
        self, figures: Figures, name: str, metric: str = "ready"
    ) -> tuple[float, float] | None:
        """Ours and the best peer's on the set `name`, if one run has both."""
        case = f"{name}/{self.scenario}"
        ours, peer = (figures.get(f"{case}/{it}", metric) for it in (self.contender, "peers"))
        if not (ours and peer and ours.run == peer.run):
            return None
        return (ours.mean, peer.mean) if self.is_drawn else (ours.median, peer.median)

    def sooner(self, figures: Figures, name: str) -> float | None:
        both = self.times(figures, name)
        return both[1] / both[0] if both else None


ONE = Request("one random kernel", "one", "asked", is_drawn=True)
TEN = Request("ten random kernels", "ten", "asked", is_drawn=True)
ALL = Request("all kernels, one by one", "all", "asked")
HELPERS = Request("all programs, with helpers", "all", "helpers")
TEN_LATER = Request("ten kernels, later start", "ten-later", "asked|asked-helpers")


def draw(columns: list[Figures]) -> Table:
    def cell(request: Request, figures: Figures, name: str) -> str:
        both = request.times(figures, name)
        return f"{duration(both[0])}, {times(both[1] / both[0])}" if both else MISSING

    rows = (
        [name, request.label, *(cell(request, it, name) for it in columns)]
        for name in SETS
        for request in (ONE, TEN, ALL, HELPERS, TEN_LATER)
    )
    return Table(["Set", "Asks for", *(it.label for it in columns)], rows, 2)
