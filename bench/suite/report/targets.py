"""The tables about targets."""

from ..contenders import CONTENDERS
from ..targets import AMD, INTEL, VENDORS
from .figures import MISSING, Figures, number, times
from .table import Table


def megabytes(figures: Figures, name: str) -> float | None:
    """What the targets of the build `name` add to an executable."""
    own, bare = (figures.get(f"darktable/build/{it}", "bundle_bytes") for it in (name, "none"))
    return (own.median - bare.median) / 1e6 if own and bare else None


def builds(figures: Figures) -> Table:
    def row(label: str, name: str) -> list[str]:
        size, time = megabytes(figures, name), figures.time(f"darktable/build/{name}", "process")
        return [label, f"{number(size)} MB" if size else MISSING, time]

    rows = [row(f"`{it}`", it) for it in VENDORS]
    rows.insert(1, row("`nvidia`, one job", "one-job"))
    rows.append(row("All three, from the cache", "all"))
    return Table(["Targets", "Added to the executable", "Build"], rows)


def cards(measured: list[Figures]) -> Table:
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

    labels = ["First start, with the probe", "Best peer's first start", "Sooner"]
    labels += ["Later start", "The card's own binary", "Later ÷ own"]
    heads = (f"{it.results.setting['device']}, {it.results.setting['driver']}" for it in measured)
    return Table(["", *heads], zip(labels, *map(column, measured), strict=True))


def intel(figures: Figures) -> Table:
    def row(name: str, card: str, bundle: str, target: str) -> list[str]:
        ours, source = f"darktable/target/{name}", f"darktable/source/{card}"
        maker = "22.43" if bundle == "old-compiler" else "26.27"
        figures_ = [figures.time(ours), figures.time(source), times(figures.ratio(source, ours))]
        return [card, f"`{target}` from ocloc {maker}", *figures_]

    head = ["Simulated card", "Binary", "First start", "From source", "Sooner"]
    return Table(head, (row(name, *it) for name, it in INTEL.items()), 2)


def amd(figures: Figures) -> Table:
    def row(processor: str) -> list[str]:
        case = f"darktable/offline/{processor}"
        loaded = figures.get(case, "programs")
        return [processor, f"{loaded.median:.0f}" if loaded else MISSING, figures.time(case)]

    return Table(["AMD's offline device", "Programs loaded", "Time"], map(row, AMD))


def uncovered(figures: Figures) -> Table:
    cases = "darktable/uncovered/not-intel", "darktable/uncovered/none"
    row = ["Simulated dg2, from the cache", *map(figures.time, cases), times(figures.ratio(*cases))]
    head = ["A card that no target covers", "`nvidia` and `amd`", "No targets"]
    return Table([*head, "Ratio"], [row])
