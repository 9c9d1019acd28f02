"""Times oclbuild beside its peers. With no phase it does them all, for this machine's drivers.

  prepare   build the kit; the applications embed whichever packs there are by then
  builds    time build scripts and commands from the kit, and write the packs
  starts    time the applications and the peers from the kit
  slices    time applications that hold no binary, and their peers, from the kit
  cargo     time what oclbuild adds to a Cargo build, and `cargo check` after an edit
  report    print the tables; rewrite the goals, the chart and the README's table

These two run only when they are named, after `prepare`:

  target-builds   time the builds for targets, and leave their bundles in the kit
  target-starts   time those bundles on simulated cards, or with `--driver nvidia` on a real one

On a machine with no Cargo, run `python3 KIT/suite.pyz PHASE --kit KIT --driver NAME`.
"""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import CalledProcessError

from . import cargo, launches, prepare, slices, weight
from .builds import Builds
from .commands import Commands
from .drivers import DRIVERS, Driver
from .edits import Edits
from .kit import NO_DRIVER, Kit
from .process import Failure
from .report import page, terminal
from .report.record import Record
from .results import CARGO, Key, Results
from .rig import Rig
from .rounds import Case, Rounds, matches
from .sets import SETS, Set
from .starts import PYTHON_VERSION, Starts
from .targets import NO_CARD, TARGETS, Targets

_PHASES = ("prepare", "builds", "starts", "slices", "cargo", "report")
_ON_REQUEST = ("target-builds", "target-starts")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="A filter takes names or patterns, with commas between. A case prints as "
        "SET/SCENARIO/CONTENDER.",
    )

    def add_filter(name: str, examples: str) -> None:
        parser.add_argument(name, type=lambda it: it.split(","), default=[], help=examples)

    def add_folder(name: str, default: Path | None, text: str) -> None:
        parser.add_argument(name, type=lambda it: Path(it).absolute(), default=default, help=text)

    parser.add_argument("phases", nargs="*", metavar="PHASE")
    add_filter("--driver", ", ".join(DRIVERS))
    add_filter("--set", ", ".join(SETS))
    add_filter("--scenario", "first, later, one-*, profile-*, build, rebuild, edit, command, ...")
    add_filter("--contender", "preload, each, floor*, unmatched*, opencl3, boost, ...")
    parser.add_argument("--repetitions", type=int, help="the most runs of a case")
    parser.add_argument("--patience", type=float, default=1, help="scales each case's time limit")
    parser.add_argument("--python", default=PYTHON_VERSION, help="the version that runs the kit")
    add_folder("--kit", cargo.WORK / "kit", "default: target/bench/kit")
    add_folder("--packs", cargo.WORK / "packs", "default: target/bench/packs")
    add_folder("--results", None, "default: bench/results, or target/bench/results if filtered")
    options = parser.parse_args()

    phases = _PHASES + _ON_REQUEST
    for given, known in ((options.phases, phases), (options.driver, DRIVERS), (options.set, SETS)):
        for pattern in given:
            if not any(matches(name, [pattern]) for name in known):
                parser.error(f"{pattern} is none of {', '.join(known)}")
    is_short = options.set or options.scenario or options.contender or options.repetitions
    options.results = options.results or (cargo.WORK / "results" if is_short else page.RECORD)
    return options


@dataclass
class _Suite:
    options: argparse.Namespace
    # Nothing in it is deleted before the end. For minutes after many deletions, ext4 can take twice
    # as long over the files that PoCL makes.
    work: Path
    failures: list[str] = field(default_factory=list)

    @property
    def kit(self) -> Kit:
        return Kit(self.options.kit)

    @property
    def sets(self) -> list[Set]:
        return [it for it in SETS.values() if matches(it.name, self.options.set)]

    @property
    def drivers(self) -> list[Driver]:
        named = self.options.driver
        chosen = (it for it in DRIVERS.values() if matches(it.name, named))
        return [it for it in chosen if named or it.is_present()]

    def _rounds(self, name: str, setting: dict[str, str]) -> Rounds:
        options = self.options
        results = Results(options.results / f"{name}.json")
        results.begin(setting, json.loads(self.kit.versions.read_text()))
        patterns = options.set, options.scenario, options.contender
        return Rounds(results, patterns, options.repetitions, options.patience, self.failures)

    def prepare(self) -> None:
        prepare.tools(self.kit, self.sets, self.options.python)
        prepare.apps(self.kit, self.sets, NO_DRIVER, self.options.packs)

    def embed(self) -> None:
        for driver in (it for it in self.drivers if it.runs_kernels):
            prepare.apps(self.kit, self.sets, driver.name, self.options.packs)

    def _each_set(self, only_compiles: bool = False) -> Iterator[tuple[Rig, Rounds, Set]]:
        for driver in (it for it in self.drivers if it.runs_kernels or only_compiles):
            rig = self._rig(driver)
            setting = rig.ask([self.kit.tool("stores"), "device"])
            print(f"\n{setting['device']}, driver {setting['driver']}", flush=True)
            rounds = self._rounds("slices-" * only_compiles + driver.name, setting)
            yield from ((rig, rounds, it) for it in self.sets)

    def builds(self) -> None:
        for rig, rounds, kernel_set in self._each_set():
            builds = Builds(rig, kernel_set)
            commands = Commands(rig, kernel_set, builds, self.options.packs)
            rounds.run([*builds.cases(), *commands.cases()])
            try:
                commands.refresh_pack()
            except Failure as failure:
                rounds.fail(Key(kernel_set.name, "pack", "refresh"), failure)

    def starts(self) -> None:
        together: list[Case] = []
        for rig, rounds, kernel_set in self._each_set():
            together += Starts(rig, kernel_set).cases()
            # The generated sets are compared with each other, so they share their rounds.
            if not kernel_set.is_generated or kernel_set == self.sets[-1]:
                rounds.run(together)
                together = []
            if kernel_set.name == "tiny":
                rounds.run([launches.case(rig)])

    def slices(self) -> None:
        for rig, rounds, kernel_set in self._each_set(only_compiles=True):
            if kernel_set.name in slices.SETS:
                rounds.run(slices.Slices(rig, kernel_set).cases())

    def _rig(self, driver: Driver) -> Rig:
        return Rig(self.kit, driver, Path(tempfile.mkdtemp(dir=self.work)))

    def target_builds(self) -> None:
        self._rounds(TARGETS, {}).run(Targets(self._rig(NO_CARD)).builds())

    def target_starts(self) -> None:
        if self.options.driver != ["nvidia"]:
            self._rounds(TARGETS, {}).run(Targets(self._rig(NO_CARD)).simulated_starts())
            return
        rig = self._rig(DRIVERS["nvidia"])
        setting = rig.ask([self.kit.tool("stores"), "device"])
        card = re.sub(r"\W+", "-", setting["device"]).lower()
        self._rounds(f"{TARGETS}-{card}", setting).run(Targets(rig).starts_on_card())

    def cargo(self) -> None:
        rounds = self._rounds(CARGO, {})
        rounds.run(weight.cases(self.work))
        rounds.run(Edits(self.work).cases())

    def report(self) -> None:
        record = Record(self.options.results)
        print(terminal.draw(record))
        for path in page.write(record):
            print(f"Wrote {path}")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="bench-") as work:
        _run(_Suite(_parse(), Path(work)))


def _run(suite: _Suite) -> None:
    phases = suite.options.phases or _PHASES
    # Packs are embedded once `builds` has had its turn to refresh them.
    steps = [
        ("prepare", suite.prepare),
        ("builds", suite.builds),
        ("prepare", suite.embed),
        ("starts", suite.starts),
        ("slices", suite.slices),
        ("target-builds", suite.target_builds),
        ("target-starts", suite.target_starts),
        ("cargo", suite.cargo),
        ("report", suite.report),
    ]
    try:
        for phase, step in steps:
            if matches(phase, list(phases)):
                step()
    except (Failure, OSError, CalledProcessError) as error:
        sys.exit(f"error: {error}")
    if suite.failures:
        sys.exit(f"error: these cases failed: {', '.join(suite.failures)}")
