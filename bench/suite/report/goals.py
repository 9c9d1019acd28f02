"""Every goal, and whether the results meet it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from ..drivers import DRIVERS
from ..targets import INTEL
from . import slices, targets
from .figures import MISSING, Figures, number
from .record import Record
from .table import Table

# A goal's value on the driver of that name.
Value = Callable[[Record, str], float | None]
_OURS = "darktable/first/preload"
_FLOOR = "darktable/first/floor|floor-threads"
_GROWTH = "generated-1000/build/release", "generated-100/build/release"


@dataclass(frozen=True)
class Goal:
    label: str
    relation: str
    # With a mapping, each driver has its own limit, and the others have none.
    limit: float | Mapping[str, float]
    value: Value
    unit: str = "×"

    def _cell(self, value: float | None, limit: float | None) -> str:
        if value is None:
            return MISSING
        value *= 100 if self.unit == "%" else 1
        is_missed = limit and (value < limit if self.relation == "≥" else value > limit)
        return f"**{number(value)}{self.unit}, missed**" if is_missed else number(value) + self.unit

    def row(self, record: Record, drivers: list[str]) -> list[str]:
        values = {it: self.value(record, it) for it in drivers}
        limits = (
            self.limit if isinstance(self.limit, Mapping) else dict.fromkeys(drivers, self.limit)
        )
        stated = [
            f"{self.relation} {limits[name]:.3g}{self.unit}" if limits.get(name) else "none"
            for name, value in values.items()
            if value is not None
        ]
        goal = ", ".join(stated if len(set(stated)) > 1 else stated[:1])
        return [
            self.label,
            goal,
            *(self._cell(it, limits.get(name)) for name, it in values.items()),
        ]


def _exact(value: Callable[[Figures], float | None]) -> Value:
    return lambda record, driver: value(record.exact[driver])


def _ratio(above: str, below: str, metric: str = "ready") -> Value:
    return _exact(lambda it: it.ratio(above, below, metric))


def _share(case: str, part: str, *whole: str) -> Value:
    return _exact(lambda it: it.share(case, part, *whole))


def _no_binary(request: slices.Request) -> Value:
    return lambda record, driver: request.sooner(record.no_binary[driver], "darktable")


def _one_by_one(record: Record, driver: str) -> float | None:
    return record.no_binary[driver].ratio("darktable/all/asked", "darktable/all/opencl3")


def _target_first(record: Record, driver: str) -> float | None:
    """Of several cards, the worst counts."""
    ratios = {
        "nvidia": (
            it.ratio("darktable/first/peers", "darktable/first/target") for it in record.cards
        ),
        "intel-gpu": (
            record.targets.ratio(f"darktable/source/{card}", f"darktable/target/{name}")
            for name, (card, *_) in INTEL.items()
        ),
    }
    return min(filter(None, ratios.get(driver, ())), default=None)


def _target_later(record: Record, driver: str) -> float | None:
    ratios = (it.ratio("darktable/later/target", "darktable/later/exact") for it in record.cards)
    return max(filter(None, ratios), default=None) if driver == "nvidia" else None


def _uncovered(record: Record, driver: str) -> float | None:
    cases = "darktable/uncovered/not-intel", "darktable/uncovered/none"
    return record.targets.ratio(*cases) if driver == "intel-gpu" else None


def _target_size(vendor: str, record: Record, _: str) -> float | None:
    return targets.megabytes(record.targets, vendor)


def _target_jobs(record: Record, _: str) -> float | None:
    return record.targets.ratio("darktable/build/one-job", "darktable/build/nvidia", "process")


def _clean_build(profile: str, record: Record, _: str) -> float | None:
    case = f"tiny/clean-{profile}"
    return record.cargo.ratio(f"{case}/minimal", f"{case}/dependencies", "process")


def _checked(record: Record, driver: str) -> float | None:
    cases = "darktable/edit-kernel/check", "darktable/edit-kernel/auto"
    return record.cargo.ratio(*cases, "edit") if driver == "pocl" else None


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

_ON_DRIVERS = {
    "Exact binary": [
        Goal("First start: source ÷ ours", "≥", _SOONER, _ratio("darktable/first/opencl3", _OURS)),
        Goal("First start: best peer ÷ ours", "≥", _SOONER, _ratio("darktable/first/peers", _OURS)),
        Goal(
            "First start: the driver's PTX ÷ ours", "≥", 200, _ratio("darktable/first/ptx", _OURS)
        ),
        Goal("First start: ours ÷ floor", "≤", 1.15, _ratio(_OURS, _FLOOR)),
        Goal(
            "Best peer's later start ÷ our first",
            "≥",
            {"nvidia": 2},
            _ratio("darktable/later/peers", _OURS),
        ),
        Goal(
            "Later start: best peer ÷ ours",
            "≥",
            2,
            _ratio("darktable/later/peers", "darktable/later/preload"),
        ),
        Goal(
            "Time of `preload()` outside the driver",
            "≤",
            5,
            _share("darktable/profile-first/preload", "own", "ready"),
            "%",
        ),
        Goal("Time of a start in `Bundle::load`", "≤", 1, _share(_OURS, "opened", "ready"), "%"),
        Goal(
            "Loading one program: of 1,000 ÷ of 10",
            "≤",
            1.15,
            _ratio("generated-1000/one-first/kernel", "generated-10/one-first/kernel"),
        ),
        Goal("A launch: typed ÷ by hand", "≤", 1.05, _exact(_launch)),
    ],
    "Architecture target": [
        Goal(
            "First start: best peer ÷ ours", "≥", {"nvidia": 500, "intel-gpu": 300}, _target_first
        ),
        Goal("Later start: target ÷ exact binary", "≤", 1.2, _target_later),
        Goal("A card that none covers: with targets ÷ without", "≤", 1.02, _uncovered),
    ],
    "No binary": [
        Goal(
            "One kernel: best peer ÷ ours",
            "≥",
            {"nvidia": 5, "intel": 5, "intel-gpu": 2.5, "pocl": 1},
            _no_binary(slices.ONE),
        ),
        Goal(
            "Ten kernels: best peer ÷ ours", "≥", {"nvidia": 3, "intel": 3}, _no_binary(slices.TEN)
        ),
        Goal("All kernels, one by one: ours ÷ source", "≤", 1.15, _one_by_one),
        Goal(
            "All programs, one by one: ours ÷ source",
            "≤",
            1.1,
            _ratio("darktable/first/unmatched", "darktable/first/opencl3", "result"),
        ),
        Goal(
            "All programs, with helpers: best peer ÷ ours",
            "≥",
            {"nvidia": 6, "intel": 1.7, "pocl": 1.4},
            _no_binary(slices.HELPERS),
        ),
        Goal(
            "Later start, ten kernels: best peer ÷ ours",
            "≥",
            {"intel": 2, "pocl": 1},
            _no_binary(slices.TEN_LATER),
        ),
        Goal("All programs from the cache: ours ÷ floor", "≤", 1.15, _exact(_from_cache)),
        Goal(
            "A cache hit: among 100,000 entries ÷ among 10",
            "≤",
            1.15,
            _ratio("tiny/cache-100000/unmatched", "tiny/cache-10/unmatched"),
        ),
    ],
    "Build script": [
        Goal("First build: one after another ÷ two jobs", "≥", 1.8, _exact(_two_cores)),
        Goal(
            "`oclbuild pack`: one worker ÷ all",
            "≥",
            4,
            _ratio("darktable/pack/one-worker", "darktable/pack/all-workers", "process"),
        ),
        Goal(
            "Rebuild from the cache ÷ first build",
            "≤",
            5,
            _ratio("darktable/rebuild/release", "darktable/build/release", "process"),
            "%",
        ),
        Goal("`cargo check` after an edit: mode `check` ÷ `auto`", "≤", 100 / 3, _checked, "%"),
        Goal("Time: 1,000 programs ÷ 100", "≤", 10, _ratio(*_GROWTH, "process")),
        Goal("The script's memory: 1,000 programs ÷ 100", "≤", 10, _ratio(*_GROWTH, "own_kib")),
        Goal("The largest process's memory: 1,000 ÷ 100", "≤", 10, _ratio(*_GROWTH, "largest_kib")),
        Goal(
            "Size: bundle ÷ its binaries and sources",
            "≤",
            55,
            _share("darktable/build/release", "bundle_bytes", "binary_bytes", "source_bytes"),
            "%",
        ),
    ],
}

_WITHOUT_DRIVER = [
    *(
        Goal(f"Size of the target `{it}`", "≤", limit, partial(_target_size, it), " MB")
        for it, limit in (("nvidia", 8), ("intel", 0), ("amd", 0))
    ),
    Goal("Building for `nvidia`: one job ÷ two", "≥", 1.8, _target_jobs),
    *(
        Goal(
            f"Clean {it} build: a minimal crate ÷ only our dependencies",
            "≤",
            1.25,
            partial(_clean_build, it),
        )
        for it in ("debug", "release")
    ),
]


def draw(record: Record) -> list[Table]:
    def rows() -> Iterator[list[str]]:
        for title, goals in _ON_DRIVERS.items():
            yield [f"**{title}**", *[""] * (len(DRIVERS) + 1)]
            yield from (it.row(record, list(DRIVERS)) for it in goals)

    others = (it.row(record, [""]) for it in _WITHOUT_DRIVER)
    return [
        Table(["", "Goal", *(it.label for it in DRIVERS.values())], rows(), 2),
        Table(["Builds with no driver", "Goal", "Measured"], others, 2),
    ]
