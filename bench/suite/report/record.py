"""All the result files of a folder."""

from collections.abc import Iterable
from pathlib import Path

from ..drivers import DRIVERS
from ..results import CARGO, Results
from ..targets import TARGETS
from .figures import Figures
from .table import Table


class Record:
    """A file that is missing reads as one with no case."""

    def __init__(self, folder: Path) -> None:
        def read(stem: str, name: str, label: str) -> Figures:
            return Figures(name, label, Results(folder / f"{stem}.json"))

        self.folder = folder
        self.exact = {name: read(name, name, it.label) for name, it in DRIVERS.items()}
        self.no_binary = {
            name: read(f"slices-{name}", name, it.label) for name, it in DRIVERS.items()
        }
        self.targets = read(TARGETS, TARGETS, "No driver")
        self.cargo = read(CARGO, CARGO, "Cargo")
        cards = (
            read(it.stem, "nvidia", DRIVERS["nvidia"].label)
            for it in sorted(folder.glob(f"{TARGETS}-*.json"))
        )
        # The real cards on which targets have run. First is the one of the other results, if any.
        usual = self.exact["nvidia"].results.setting.get("device")
        self.cards = sorted(measured(cards), key=lambda it: it.results.setting["device"] != usual)

    def machines(self) -> Table:
        dates: dict[tuple[str, ...], str] = {}
        for figures in measured([*self.exact.values(), *self.no_binary.values(), *self.cards]):
            setting, (run, versions) = figures.results.setting, max(figures.results.runs.items())
            host = f"{versions['processor']}, {setting['cores']} cores"
            machine = figures.label, setting["device"], setting["driver"], host
            dates[machine] = max(dates.get(machine, ""), run[:10])
        rows = ([*machine, date] for machine, date in dates.items())
        return Table(["", "Device", "Driver", "Host", "Date"], rows, 4)

    def tools(self) -> str:
        runs = (run for it in self.exact.values() for run in it.results.runs.items())
        _, versions = max(runs, key=lambda it: it[0], default=("", {}))
        return ", ".join(f"{name} {it}" for name, it in versions.items() if name != "processor")


def measured(files: Iterable[Figures]) -> list[Figures]:
    return [it for it in files if it.results.cases]
