"""Times an application with no binary that asks for some of its kernels, beside the peers."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .contenders import CONTENDERS
from .jobs import Contents
from .kit import NO_DRIVER
from .process import Sample, expect
from .results import Key
from .rig import Rig
from .rounds import Case, Repeat
from .sets import Set

SETS = ("darktable", "hashcat", "silx")
# A program's name and a kernel's.
Draw = list[tuple[str, str]]
# How long a first start lives on, so that idle helpers can fill the cache.
_LINGER = 20


class Slices:
    """One set on one driver. Each contender's nth run asks for the same kernels."""

    def __init__(self, rig: Rig, kernel_set: Set) -> None:
        self._rig, self._set = rig, kernel_set
        self._app = rig.kit.app(NO_DRIVER, kernel_set.name)
        self._contents = Contents(rig, kernel_set, self._app)
        self._all = [(name, it) for name, each in self._contents.kernels.items() for it in each]
        self._warm: dict[str, Path] = {}

    def _draws(self, size: int, count: int) -> list[Draw]:
        """Draws of several kernels start with the probe, and so end in a result."""
        chooser, probe = random.Random(size), (self._set.probe.program, self._set.probe.kernel)
        if size == 1:
            return [[it] for it in chooser.sample(self._all, min(count, len(self._all)))]
        others = [it for it in self._all if it != probe]
        return [[probe, *chooser.sample(others, size - 1)] for _ in range(count)]

    def cases(self) -> Iterator[Case]:
        def case(scenario: str, name: str, draws: list[Draw]) -> Case:
            measure = partial(self._later if scenario == "ten-later" else self._first, name)
            waiting, count = iter(draws), len(draws)
            key = Key(self._set.name, scenario, name)
            return Case(key, lambda: measure(next(waiting)), Repeat(count, math.inf, count))

        for name in ("asked", "opencl3"):
            yield case("one", name, self._draws(1, 30))
        if not self._rig.driver.runs_kernels:
            return
        for name in ("asked", "helpers", "opencl3"):
            yield case("all", name, [self._all])
        if len(self._all) > 10:
            for name in ("asked", "opencl3"):
                yield case("ten", name, self._draws(10, 4))
            ours = "asked" if self._rig.driver.caches_at_start else "asked-helpers"
            for name in (ours, "boost", "viennacl"):
                yield case("ten-later", name, self._draws(10, 1) * 9)

    def _run(self, name: str, draw: Draw, home: Path, linger: int = 0) -> Sample:
        programs = defaultdict(list)
        for program, kernel in draw:
            programs[program].append(kernel)
        launches = len(draw) > 1
        peer = CONTENDERS.get(name)
        job = self._contents.job(programs.items(), from_source=bool(peer), launches=launches)
        command: list[str | Path] = [self._app, job, name, str(linger)]
        if peer:
            command = [self._rig.kit.tool(peer.program), job, *peer.arguments]
        finished = self._rig.run(command, home)
        said = dict(word.split("=", 1) for word in finished.output.split() if "=" in word)
        expect("kernels", said["kernels"], str(len(draw)))
        expect("the result", float(said["sum"]), self._set.probe.sum * launches)
        context, result = int(said["context"]), int(said["result"])
        return finished.sample(
            ready=(result - context) / 1e6, process_ready=(result - finished.start) / 1e6
        )

    def _first(self, name: str, draw: Draw) -> Sample:
        return self._run(name, draw, self._rig.folder())

    def _later(self, name: str, draw: Draw) -> Sample:
        """A start after two others."""
        if name not in self._warm:
            home = self._warm[name] = self._rig.folder()
            self._run(name, draw, home, _LINGER if name == "asked-helpers" else 0)
            self._run(name, draw, home)
        return self._run(name, draw, self._warm[name])
