"""The goals, each a ratio of two figures of one run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .figures import MISSING, Figures, number, table

_OURS = "darktable/first/preload"


@dataclass(frozen=True)
class Goal:
    label: str
    # With a mapping, each driver has its own, and the others have none.
    limit: float | Mapping[str, float]
    value: Callable[[Figures], float | None]
    at_least: bool = False
    in_percent: bool = False

    def _text(self, value: float, digits: Callable[[float], str] = number) -> str:
        return f"{digits(value * 100)}%" if self.in_percent else f"{digits(value)}×"

    def row(self, columns: list[Figures]) -> list[str]:
        limits = [
            self.limit.get(it.name) if isinstance(self.limit, Mapping) else self.limit
            for it in columns
        ]
        stated = dict.fromkeys(self._text(it, "{:g}".format) for it in limits if it)
        row = [self.label, f"{'≥' if self.at_least else '≤'} {', '.join(stated)}"]
        for figures, limit in zip(columns, limits, strict=True):
            value = self.value(figures)
            if value is None:
                row.append(MISSING)
            elif limit and (value < limit if self.at_least else value > limit):
                row.append(f"**{self._text(value)}, missed**")
            else:
                row.append(self._text(value))
        return row


def _ratio(above: str, below: str, metric: str = "ready") -> Callable[[Figures], float | None]:
    return lambda it: it.ratio(above, below, metric)


def _share(case: str, part: str, *whole: str) -> Callable[[Figures], float | None]:
    return lambda it: it.share(case, part, *whole)


def _from_cache(figures: Figures) -> float | None:
    floors = "cached-floor|cached-floor-threads"
    ratios = (
        figures.ratio(f"darktable/{it}/unmatched-preload", f"darktable/{it}/{floors}")
        for it in ("later", "warmed")
    )
    return next(filter(None, ratios), None)


def _two_cores(figures: Figures) -> float | None:
    ours = "two-jobs" if figures.get("darktable/build/two-jobs", "process") else "release"
    return figures.ratio("darktable/build/serial", f"darktable/build/{ours}", "process")


def _launch(figures: Figures) -> float | None:
    ratio = figures.get("tiny/launch/typed", "ratio")
    return ratio.median if ratio else None


_SOONER = {"nvidia": 500, "intel": 60, "pocl": 15}
_GROWTH = "generated-1000/build/release", "generated-100/build/release"

ON_DRIVERS = [
    Goal("First start: source ÷ ours", _SOONER, _ratio("darktable/first/opencl3", _OURS), True),
    Goal("First start: best peer ÷ ours", _SOONER, _ratio("darktable/first/peers", _OURS), True),
    Goal("First start: PTX ÷ ours", 200, _ratio("darktable/first/ptx", _OURS), True),
    Goal("First start: ours ÷ floor", 1.15, _ratio(_OURS, "darktable/first/floor|floor-threads")),
    Goal(
        "Best peer's later start ÷ our first",
        {"nvidia": 2},
        _ratio("darktable/later/peers", _OURS),
        True,
    ),
    Goal(
        "Later start: best peer ÷ ours",
        2,
        _ratio("darktable/later/peers", "darktable/later/preload"),
        True,
    ),
    Goal(
        "No binary, first result: ours ÷ source",
        1.1,
        _ratio("darktable/first/unmatched", "darktable/first/opencl3", "result"),
    ),
    Goal("No binary, from the cache: ours ÷ floor", 1.15, _from_cache),
    Goal(
        "Our share of `preload()`",
        0.05,
        _share("darktable/profile-first/preload", "own", "ready"),
        in_percent=True,
    ),
    Goal("`Bundle::load`'s share of it", 0.01, _share(_OURS, "opened", "ready"), in_percent=True),
    Goal(
        "One program: of 1,000 ÷ of 10",
        1.15,
        _ratio("generated-1000/one-first/kernel", "generated-10/one-first/kernel"),
    ),
    Goal(
        "A hit: 100,000 entries ÷ 10",
        1.15,
        _ratio("tiny/cache-100000/unmatched", "tiny/cache-10/unmatched"),
    ),
    Goal("A launch: typed ÷ by hand", 1.05, _launch),
    Goal("First build: one after another ÷ two jobs", 1.8, _two_cores, True),
    Goal(
        "Packing: one worker ÷ all",
        4,
        _ratio("darktable/pack/one-worker", "darktable/pack/all-workers", "process"),
        True,
    ),
    Goal(
        "Rebuild ÷ first build",
        0.05,
        _ratio("darktable/rebuild/release", "darktable/build/release", "process"),
        in_percent=True,
    ),
    Goal("Build time: 1,000 programs ÷ 100", 10, _ratio(*_GROWTH, "process")),
    Goal("Build script's memory: 1,000 programs ÷ 100", 10, _ratio(*_GROWTH, "own_kib")),
    Goal("Largest process's memory: 1,000 programs ÷ 100", 10, _ratio(*_GROWTH, "largest_kib")),
    Goal(
        "Bundle ÷ binaries and sources",
        0.55,
        _share("darktable/build/release", "bundle_bytes", "binary_bytes", "source_bytes"),
        in_percent=True,
    ),
]

IN_CARGO = [
    Goal(
        f"Clean {it} build: a minimal crate ÷ only our dependencies",
        1.25,
        _ratio(f"tiny/clean-{it}/minimal", f"tiny/clean-{it}/dependencies", "process"),
    )
    for it in ("debug", "release")
]


def draw(goals: list[Goal], columns: list[Figures]) -> str:
    head = ["", "Goal", *(it.label for it in columns)]
    return table(head, (it.row(columns) for it in goals), 2)
