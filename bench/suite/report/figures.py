"""Reads medians and ratios out of a result file, and words them."""

import math
import statistics
from dataclasses import dataclass

from ..contenders import PEERS
from ..results import Results

MISSING = "–"


@dataclass(frozen=True)
class Figure:
    """One metric of one case."""

    contender: str
    run: str
    samples: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def mean(self) -> float:
        return statistics.mean(self.samples)

    def __str__(self) -> str:
        """As a time, with the median distance from the median as its spread."""
        if len(self.samples) == 1:
            return duration(self.median)
        spread = statistics.median(abs(it - self.median) for it in self.samples)
        return f"{duration(self.median)} ±{spread / self.median:.0%}"


@dataclass(frozen=True)
class Figures:
    """One result file."""

    name: str
    label: str
    results: Results

    def get(self, case: str, metric: str = "ready") -> Figure | None:
        """`case` is `SET/SCENARIO/CONTENDER`. Of contenders joined by `|`, it is the quickest."""
        scenario, _, contenders = case.rpartition("/")
        found = []
        for contender in PEERS if contenders == "peers" else contenders.split("|"):
            entry = self.results.cases.get(f"{scenario}/{contender}")
            if entry and metric in entry["samples"]:
                found.append(Figure(contender, entry["run"], entry["samples"][metric]))
        return min(found, key=lambda it: it.median, default=None)

    def time(self, case: str, metric: str = "ready") -> str:
        return str(self.get(case, metric) or MISSING)

    def ratio(self, above: str, below: str, metric: str = "ready") -> float | None:
        return divide(self.get(above, metric), self.get(below, metric))

    def share(self, case: str, part: str, *whole: str) -> float | None:
        """One metric of a case over the sum of others."""
        above, *below = (self.get(case, it) for it in (part, *whole))
        return above.median / sum(it.median for it in below if it) if above else None


def divide(above: Figure | None, below: Figure | None) -> float | None:
    """Figures of different runs are not compared."""
    return above.median / below.median if above and below and above.run == below.run else None


def number(value: float) -> str:
    """With three significant digits."""
    digits = 2 - math.floor(math.log10(abs(value) or 1))
    return f"{round(value, digits):,.{max(digits, 0)}f}"


def duration(milliseconds: float) -> str:
    return f"{number(milliseconds)} ms" if milliseconds < 1e3 else f"{number(milliseconds / 1e3)} s"


def times(ratio: float | None) -> str:
    return MISSING if ratio is None else f"{number(ratio)}×"
