"""Times each command of the `oclbuild` tool, and makes the packs that the applications embed."""

import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .builds import Builds
from .kit import NO_DRIVER
from .process import Sample, expect
from .results import CORES, Key
from .rig import Rig
from .rounds import Case, Repeat
from .sets import THOROUGH, Set

COMMANDS = {
    "devices": "devices",
    "check": "check {app}",
    "compile": "compile {file} -o binary",
    "pack": "pack {app} --out packs",
    "inspect": "inspect {app}",
    "warm": "warm {app}",
    "cache-stats": "cache stats",
    "cache-verify": "cache verify",
    "cache-prune": "cache prune",
    "cache-clear": "cache clear",
    "cache-push": "cache push {store}",
    "cache-pull": "cache pull {store}",
}


class Commands:
    """The commands on one set's application, which was built with no driver."""

    def __init__(self, rig: Rig, kernel_set: Set, builds: Builds, packs: Path) -> None:
        self._rig, self._set, self._builds = rig, kernel_set, builds
        self._packs = packs / rig.driver.name / kernel_set.name
        self._tool = rig.kit.tool("oclbuild")
        self._app = rig.kit.app(NO_DRIVER, kernel_set.name)

    def cases(self) -> Iterator[Case]:
        name = self._set.name
        for command in COMMANDS if name in THOROUGH else ():
            yield Case(Key(name, "command", command), partial(self._time, command), Repeat(3, 2))
        # On two cores these would repeat the first build and its baseline.
        if name == "darktable" and CORES > 2:
            for contender, jobs in (("one-worker", 1), ("all-workers", CORES)):
                yield Case(Key(name, "pack", contender), partial(self._cold, jobs), Repeat(3, 20))

    def refresh_pack(self) -> None:
        """Compiles only what neither the old pack nor a timed build has."""
        self._rig.ask(self._pack(self._packs, CORES), self._builds.home)

    def _pack(self, folder: Path, jobs: int) -> list[str | Path]:
        return [self._tool, "pack", self._app, "--out", folder, "--jobs", str(jobs), "--json"]

    def _cold(self, jobs: int) -> Sample:
        home = self._rig.folder()
        finished = self._rig.run(self._pack(home / "packs", jobs), home)
        expect("binaries", json.loads(finished.output)["packs"][0]["new"], self._set.programs)
        shutil.copytree(home / "packs", self._packs, dirs_exist_ok=True)
        return finished.sample()

    def _time(self, command: str) -> Sample:
        """The cache holds the set, except for `compile` and `pull`, which would then be idle."""
        rig = self._rig
        filled = rig.folder(self._builds.filled_home())
        empty = rig.folder()
        (empty / "store").mkdir()
        file = rig.kit.crate(self._set.name) / f"kernels/{self._set.probe.program}.cl"
        values = {"app": self._app, "file": file, "store": (empty / "store").as_uri()}

        def run(name: str, home: Path) -> Sample:
            words = [word.format(**values) for word in COMMANDS[name].split()]
            return rig.run([self._tool, *words], home).sample()

        if command == "cache-pull":
            run("cache-push", filled)
        return run(command, empty if command in ("compile", "cache-pull") else filled)
