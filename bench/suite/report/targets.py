"""The tables about targets."""

from pathlib import Path

from ..contenders import CONTENDERS
from ..results import Results
from ..targets import AMD, INTEL, TARGETS, VENDORS
from .figures import MISSING, Figures, number, table, times


def _builds(figures: Figures) -> str:
    def size(name: str) -> str:
        own, bare = (figures.get(f"darktable/build/{it}", "bundle_bytes") for it in (name, "none"))
        return f"{number((own.median - bare.median) / 1e6)} MB" if own and bare else MISSING

    def row(label: str, name: str) -> list[str]:
        return [label, size(name), figures.time(f"darktable/build/{name}", "process")]

    gain = figures.ratio("darktable/build/one-job", "darktable/build/nvidia", "process")
    rows = [row(f"`{it}`", it) for it in VENDORS]
    rows.insert(1, row(f"`nvidia`, one job ({times(gain)} as long; goal: ≥ 1.8×)", "one-job"))
    rows.append(row("All three, from the cache", "all"))
    return table(["Targets", "Added to the executable", "Build"], rows)


def _cards(cards: list[Figures]) -> str:
    def column(it: Figures) -> list[str]:
        peer, first = it.get("darktable/first/peers"), "darktable/first/target"
        return [
            it.time(first),
            f"{peer} ({CONTENDERS[peer.contender].label})" if peer else MISSING,
            times(it.ratio("darktable/first/peers", first)),
            it.time("darktable/later/target"),
            it.time("darktable/later/exact"),
            times(it.ratio("darktable/later/target", "darktable/later/exact")),
        ]

    labels = ["First start, with the probe", "Best peer's first start", "Sooner (goal: ≥ 500×)"]
    labels += ["Later start", "The card's own binary", "Later ÷ own (goal: ≤ 1.2×)"]
    heads = (f"{it.results.setting['device']}, {it.results.setting['driver']}" for it in cards)
    return table(["", *heads], zip(labels, *map(column, cards), strict=True))


def _intel(figures: Figures) -> str:
    def row(name: str, card: str, bundle: str, target: str) -> list[str]:
        ours, source = f"darktable/target/{name}", f"darktable/source/{card}"
        maker = "22.43" if bundle == "old-compiler" else "26.27"
        figures_ = [figures.time(ours), figures.time(source), times(figures.ratio(source, ours))]
        return [card, f"`{target}` from ocloc {maker}", *figures_]

    head = ["Simulated card", "Binary", "First start", "From source", "Sooner (goal: ≥ 300×)"]
    return table(head, (row(name, *it) for name, it in INTEL.items()), 2)


def _amd(figures: Figures) -> str:
    def row(processor: str) -> list[str]:
        case = f"darktable/offline/{processor}"
        loaded = figures.get(case, "programs")
        return [processor, f"{loaded.median:.0f}" if loaded else MISSING, figures.time(case)]

    return table(["AMD's offline device", "Programs loaded", "Time"], map(row, AMD))


def _uncovered(figures: Figures) -> str:
    cases = "darktable/uncovered/not-intel", "darktable/uncovered/none"
    row = ["Simulated dg2, from the cache", *map(figures.time, cases), times(figures.ratio(*cases))]
    head = ["A card that no target covers", "`nvidia` and `amd`", "No targets"]
    return table([*head, "Ratio (goal: ≤ 1.02×)"], [row])


def draw(folder: Path) -> str:
    def read(path: Path) -> Figures:
        return Figures(path.stem, path.stem, Results(path))

    own = read(folder / f"{TARGETS}.json")
    cards = [read(it) for it in sorted(folder.glob(f"{TARGETS}-*.json"))]
    tables = _builds(own), _cards(cards), _intel(own), _amd(own), _uncovered(own)
    return "\n\n".join(filter(None, tables))
