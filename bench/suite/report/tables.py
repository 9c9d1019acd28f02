"""The tables of starts, builds and commands with binaries for the very device."""

from collections.abc import Iterator

from ..commands import COMMANDS
from ..contenders import CONTENDERS, SCENARIOS
from ..sets import SETS, THOROUGH
from ..trace import CALLS
from .figures import MISSING, Figure, Figures, divide, duration, number, times
from .table import Table

_STAGES = ("ready", "result", "process_ready", "process_result")


def _size(figure: Figure | None, unit: int) -> str:
    if not figure:
        return MISSING
    kib = figure.median * unit / 1024
    return f"{number(kib)} KiB" if kib < 1000 else f"{number(kib / 1024)} MiB"


def darktable(figures: Figures) -> Table:
    def row(scenario: str, name: str) -> list[str]:
        cells = [figures.time(f"darktable/{scenario}/{name}", it) for it in _STAGES]
        return [SCENARIOS[scenario].label, CONTENDERS[name].label, *cells]

    head = ["Start", "", "Kernels", "Result", "Process: kernels", "Process: result"]
    scenarios = ("first", "later", "warming", "warmed")
    return Table(head, (row(it, name) for it in scenarios for name in CONTENDERS), 2)


def sets(columns: list[Figures]) -> Table:
    def row(figures: Figures, name: str, scenario: str) -> list[str]:
        case = f"{name}/{scenario}"
        ours, peer = figures.get(f"{case}/preload|kernel"), figures.get(f"{case}/peers")
        ours = ours or figures.get(f"{case}/each")
        return [
            *(figures.label, name, SCENARIOS[scenario].label),
            str(ours or MISSING),
            figures.time(f"{case}/floor|floor-threads"),
            f"{peer} ({CONTENDERS[peer.contender].label})" if peer else MISSING,
            times(divide(peer, ours)),
        ]

    scenarios = ("first", "later", "one-first", "one-later")
    rows = (row(it, name, scenario) for it in columns for name in SETS for scenario in scenarios)
    return Table(["", "Set", "Start", "oclbuild", "Floor", "Best peer", "Peer ÷ ours"], rows, 3)


def profile(columns: list[Figures]) -> Table:
    def rows(figures: Figures) -> Iterator[list[str]]:
        for scenario in ("profile-first", "profile-later"):
            for way in ("preload", "each"):
                case = f"darktable/{scenario}/{way}"
                parts = (figures.get(case, it) for it in ("ready", *CALLS, "own"))
                cells = [duration(it.median) if it else MISSING for it in parts]
                yield [figures.label, SCENARIOS[scenario].label, CONTENDERS[way].label, *cells]

    head = ["", "Start", "", "All", *(f"`{it}`" for it in CALLS), "Ours"]
    return Table(head, (row for it in columns for row in rows(it)), 3)


def memory(columns: list[Figures]) -> Table:
    cases = {
        "1 program of 10": "generated-10/one-first/kernel",
        "1 program of 1,000": "generated-1000/one-first/kernel",
        "All 1,000": "generated-1000/first/preload",
    }
    rows = (
        [label, *(_size(it.get(case, "kib"), 1024) for it in columns)]
        for label, case in cases.items()
    )
    return Table(["Resident memory gained", *(it.label for it in columns)], rows)


def builds(columns: list[Figures]) -> Table:
    cases = {
        "First": "build/release",
        "One after another": "build/serial",
        "Rebuild": "rebuild/release",
        "Rebuild, debug": "rebuild/debug",
        "Edit": "edit/release",
    }

    def row(figures: Figures, name: str) -> list[str]:
        cells = (figures.time(f"{name}/{it}", "process") for it in cases.values())
        bundle = figures.get(f"{name}/build/release", "bundle_bytes")
        return [figures.label, name, *cells, _size(bundle, 1)]

    return Table(
        ["", "Set", *cases, "Bundle"], (row(it, name) for it in columns for name in SETS), 2
    )


def commands(columns: list[Figures]) -> Table:
    pairs = [(it, name) for it in columns for name in THOROUGH]
    cases = {f"`{it.replace('-', ' ')}`": f"command/{it}" for it in COMMANDS}
    cases["`pack --jobs 1`, empty cache"] = "pack/one-worker"
    cases["`pack`, empty cache"] = "pack/all-workers"
    rows = (
        [label, *(it.time(f"{name}/{case}", "process") for it, name in pairs)]
        for label, case in cases.items()
    )
    return Table(["", *(f"{it.label}, {name}" for it, name in pairs)], rows)


def cargo(figures: Figures) -> Table:
    def count(metric: str) -> str:
        found = figures.get("tiny/tree/runtime", metric)
        return f"{found.median:.0f}" if found else MISSING

    rows = [
        [
            f"Clean {it} build of a minimal crate",
            figures.time(f"tiny/clean-{it}/minimal", "process"),
        ]
        for it in ("debug", "release")
    ]
    rows += [
        [
            f"Debug compile of a crate {it} the darktable set's bindings",
            figures.time("darktable/bindings/debug", it),
        ]
        for it in ("with", "without")
    ]
    rows += [
        [f"`cargo check` on PoCL after {label}", figures.time(f"darktable/{case}", metric)]
        for label, case, metric in (
            ("an edit to a kernel of darktable", "edit-kernel/auto", "edit"),
            ("the same edit, in the mode `check`", "edit-kernel/check", "edit"),
            ("an edit to a comment in its common.h", "edit-comment/auto", "process"),
        )
    ]
    rows += [["Other crates that the runtime links", count("linked")]]
    rows += [["The same, with macros and build dependencies", count("built")]]
    return Table(["", figures.label], rows)
