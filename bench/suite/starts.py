"""Times the start of an application: every contender, from a context to kernels and a result."""

import compileall
import sys
import zipfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from . import trace
from .contenders import CONTENDERS, PYOPENCL, SCENARIOS, Contender, Feed, lineup, repeat
from .jobs import Contents
from .kit import NO_DRIVER
from .process import Command, Failure, Finished, Sample, expect
from .results import Key
from .rig import DRIVER_CACHE, Rig
from .rounds import Case
from .sets import Set

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
_THROUGH_OUR_CACHE = (Feed.UNMATCHED, Feed.CACHED_BINARIES)


@cache
def _install(wheels: Path, work: Path) -> str:
    site = work / "site"
    for wheel in wheels.iterdir():
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    compileall.compile_dir(site, quiet=2)
    return str(site)


def _files(folder: Path) -> set[Path]:
    return {it for it in folder.rglob("*") if it.is_file()}


class Starts:
    """The starts of one set on one driver."""

    def __init__(self, rig: Rig, kernel_set: Set) -> None:
        self._rig, self._set = rig, kernel_set
        # The home that a case has left, by scenario and contender.
        self._left: dict[tuple[str, str], Path] = {}
        self._contents = cache(partial(Contents, rig, kernel_set))
        self._crowded = cache(self._crowd)

    def cases(self) -> Iterator[Case]:
        for scenario, contenders in lineup(self._rig.driver, self._set).items():
            for name in contenders:
                yield Case(
                    Key(self._set.name, scenario, name),
                    partial(self._measure, scenario, name),
                    repeat(self._set, scenario, name),
                )

    def _left_by(self, scenario: str, name: str) -> Path:
        """Reuses a timed run's caches, so that no compile is done only to fill one."""
        if CONTENDERS[name].feed in _THROUGH_OUR_CACHE:
            name = "warm" if scenario == "warming" else "unmatched"
        if (scenario, name) not in self._left:
            self._measure(scenario, name)
        return self._left[scenario, name]

    def _crowd(self, home: Path, entries: int) -> Path:
        copy = self._rig.folder(home)
        self._rig.run([self._rig.kit.tool("stores"), "fill", str(entries)], copy)
        return copy

    def _home(self, scenario_name: str, name: str) -> Path:
        scenario = SCENARIOS[scenario_name]
        before = self._left_by(scenario.after, name) if scenario.after else None
        if before and scenario.filler:
            return self._crowded(before, scenario.filler)
        # These get a copy, so that each run is a second start and none a third.
        if before and CONTENDERS[name].feed not in _THROUGH_OUR_CACHE:
            return before
        return self._rig.folder(before)

    def _command(self, scenario_name: str, name: str) -> Command:
        kit, driver = self._rig.kit, self._rig.driver.name
        scenario, contender = SCENARIOS[scenario_name], CONTENDERS[name]
        feed, probe = contender.feed, self._set.probe
        unmatched = kit.app(NO_DRIVER, self._set.name)
        if feed is Feed.CACHED_BINARIES:
            contents = self._contents(unmatched, self._left_by(scenario.after or "first", name))
        elif feed is Feed.EMBEDDED_BINARIES:
            contents = self._contents(kit.app(driver, self._set.name))
        else:
            contents = self._contents(unmatched)
        programs = {probe.program: [probe.kernel]} if scenario.one_kernel else contents.kernels
        job = contents.job(programs.items(), from_source=feed is Feed.SOURCES)
        program = {
            Feed.MATCHED: kit.app(driver, self._set.name, contender.program),
            Feed.UNMATCHED: unmatched,
        }.get(feed, kit.tool(contender.program))
        interpreter = [sys.executable] if contender.program == PYOPENCL else []
        return [*interpreter, program, job, *contender.arguments]

    def _variables(self, scenario_name: str, contender: Contender) -> dict[str, str]:
        rig = self._rig
        if contender.program == PYOPENCL:
            site = _install(rig.kit.wheels(PYTHON_VERSION), rig.work)
            return {"PYTHONPATH": site, **rig.driver.python_variables}
        return {"OPENCL_LAYERS": str(rig.kit.layer)} if SCENARIOS[scenario_name].traced else {}

    def _measure(self, scenario_name: str, name: str) -> Sample:
        scenario, contender = SCENARIOS[scenario_name], CONTENDERS[name]
        home = self._home(scenario_name, name)
        command = self._command(scenario_name, name)
        # A peer does not say where a program came from, but each miss adds to its cache.
        must_hit = scenario.after and contender.feed is Feed.SOURCES
        stored = _files(home / contender.cache) if must_hit and contender.cache else set()
        if must_hit and not (stored or _files(home / DRIVER_CACHE)):
            raise Failure("the first start left nothing in any cache")
        finished = self._rig.run(command, home, self._variables(scenario_name, contender))
        if stored:
            expect("new cache entries", _files(home / contender.cache) - stored, set())
        sample = self._read(finished, scenario_name, contender.feed)
        self._left.setdefault((scenario_name, name), home)
        return sample

    def _origin(self, scenario_name: str, feed: Feed) -> str | None:
        if feed is not Feed.UNMATCHED:
            return "Embedded" if feed is Feed.MATCHED else None
        is_uncached = scenario_name == "later" and not self._rig.driver.caches_at_start
        return "Source" if scenario_name == "first" or is_uncached else "Cache"

    def _read(self, finished: Finished, scenario_name: str, feed: Feed) -> Sample:
        scenario = SCENARIOS[scenario_name]
        said = dict(word.split("=", 1) for word in finished.output.split() if "=" in word)
        expect("kernels", said.get("kernels"), str(1 if scenario.one_kernel else self._set.kernels))
        expect("the result", float(said["sum"]), self._set.probe.sum)
        expect("the origin", said.get("origin"), self._origin(scenario_name, feed))
        context, ready, result = (int(said[it]) for it in ("context", "ready", "result"))
        sample = finished.sample(
            ready=(ready - context) / 1e6,
            result=(result - context) / 1e6,
            process_ready=(ready - finished.start) / 1e6,
            process_result=(result - finished.start) / 1e6,
        )
        if "opened" in said:
            sample |= {"opened": (int(said["opened"]) - context) / 1e6, "kib": int(said["grown"])}
        return sample | trace.split(finished.errors, context, ready) if scenario.traced else sample
