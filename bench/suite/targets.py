"""Times darktable for targets: the builds with no GPU, and the starts on each vendor's driver."""

import json
import os
import shutil
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from .contenders import PEERS
from .drivers import Driver
from .kit import NO_DRIVER
from .process import Command, Sample, expect
from .results import CORES, Key
from .rig import Rig
from .rounds import Case, Repeat
from .sets import SETS
from .starts import Starts

# The name of the result file for all that needs no card. A card's file has it as a prefix.
TARGETS = "targets"
NO_CARD = Driver(TARGETS, "no card", "no-driver.so")
VENDORS = ("nvidia", "intel", "amd")
# Each case of Intel's driver: the simulated card, the bundle, and the target that must serve.
INTEL = {
    "tgllp": ("tgllp", "all", "intel:tgllp"),
    "dg2": ("dg2", "all", "intel:dg2"),
    "mtl": ("mtl", "all", "intel:mtl"),
    "bmg": ("bmg", "all", "intel:bmg"),
    "ptl": ("ptl", "all", "intel:ptl"),
    "lnl": ("lnl", "all", "intel:bmg"),
    "old-compiler": ("tgllp", "old-compiler", "intel:tgllp"),
}
AMD = ("gfx906", "gfx1030", "gfx1100")

_SET = SETS["darktable"]
_DOWNLOADS = Path("downloads").absolute()
_COMPILERS = ("nvidia-compiler", "intel-gpu", "amd-compiler")
_ONCE, _OFTEN = Repeat(1, 0), Repeat(31, 6, 5)


def _key(scenario: str, contender: str) -> Key:
    return Key(_SET.name, scenario, contender)


class Targets:
    """The cases of one machine. The builds leave their bundles in the kit, for the starts."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._filled = cache(self._fill)

    def _bundle(self, name: str) -> Path:
        return self._rig.kit.root / "bundles" / name

    def _build(
        self,
        bundle: str,
        targets: tuple[str, ...],
        jobs: int = CORES,
        is_cold: bool = True,
        compilers: tuple[str, ...] = _COMPILERS,
    ) -> Sample:
        """Runs the build script of a release build. The kit keeps what cold builds have cached."""
        rig, earlier = self._rig, self._rig.kit.root / "targets-home"
        home = rig.folder(None if is_cold else earlier)
        crate, out = rig.folder(rig.kit.crate(_SET.name)), rig.folder()
        settings = crate / "oclbuild.toml"
        settings.write_text(f"targets = {json.dumps(targets)}\n{settings.read_text()}")
        variables = {
            "CARGO_MANIFEST_DIR": str(crate),
            "CARGO_PKG_NAME": "app",
            "OUT_DIR": str(out),
            "PROFILE": "release",
            "NUM_JOBS": str(jobs),
            "OCLBUILD_PRECOMPILE": "never" if bundle == "none" else "require",
            "OCLBUILD_TOOLS": os.pathsep.join(str(_DOWNLOADS / it) for it in compilers),
        }
        finished = rig.run([rig.kit.tool("script-release")], home, variables)
        shutil.copytree(home, earlier, dirs_exist_ok=True)
        kept = self._bundle(bundle)
        kept.parent.mkdir(exist_ok=True)
        shutil.copyfile(out / "oclbuild/kernels.bundle", kept)
        return finished.sample(bundle_bytes=kept.stat().st_size)

    def _one_job(self) -> Sample:
        sample = self._build("one-job", ("nvidia",), 1)
        both = [self._bundle(it).read_bytes() for it in ("nvidia", "one-job")]
        expect("two builds giving the same bytes", both[0] == both[1], True)
        return sample

    def builds(self) -> Iterator[Case]:
        def case(name: str, *targets: str) -> Case:
            build = partial(self._build, name, targets, is_cold=len(targets) < 2)
            return Case(_key("build", name), build, _ONCE)

        yield case("none")
        yield case("nvidia", "nvidia")
        yield Case(_key("build", "one-job"), self._one_job, _ONCE)
        yield case("intel", "intel")
        yield case("amd", "amd")
        yield case("all", *VENDORS)
        yield case("not-intel", "nvidia", "amd")
        old = partial(self._build, "old-compiler", ("intel:tgllp",), compilers=("intel-gpu-old",))
        yield Case(_key("build", "old-compiler"), old, _ONCE)

    def _start(
        self,
        card: str,
        bundle: str,
        origin: str,
        home: Path | None = None,
        intel: str = "intel-gpu",
    ) -> Sample:
        """A start on this machine's driver, or on Intel's if there is a `card` to simulate."""
        launcher = [_DOWNLOADS / intel / "bin/with-driver"] if card else []
        # On one core, programs compile one after another, as they do in a plain application.
        pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if origin == "Source" else []
        tool = self._rig.kit.tool("targets")
        command: Command = [*pinned, *launcher, tool, "start", self._bundle(bundle)]
        variables = {"ProductFamilyOverride": card} if card else {}
        finished = self._rig.run(command, home or self._rig.folder(), variables)
        said = json.loads(finished.output)
        expect("kernels", said["kernels"], _SET.kernels)
        expect("the origins", [it[: len(origin)] for it in said["origins"]], [origin])
        since_start = (said["clock"] - finished.start) / 1e6
        return finished.sample(ready=said["ready"], process_ready=since_start)

    def _fill(self, card: str, bundle: str, origin: str) -> Path:
        """The home that a first start leaves."""
        home = self._rig.folder()
        self._start(card, bundle, origin, home)
        return home

    def _offline(self, processor: str) -> Sample:
        launcher, tool = _DOWNLOADS / "amd-runtime/bin/with-driver", self._rig.kit.tool("targets")
        command: Command = [launcher, tool, "offline", self._bundle("all"), processor]
        finished = self._rig.run(command, self._rig.folder())
        said = json.loads(finished.output)
        expect("what loaded", (said["programs"], said["kernels"]), (_SET.programs, _SET.kernels))
        return finished.sample(ready=said["ready"], programs=said["programs"])

    def simulated_starts(self) -> Iterator[Case]:
        for card in dict.fromkeys(it[0] for it in INTEL.values()):
            yield Case(_key("source", card), partial(self._start, card, "none", "Source"), _ONCE)
        for name, case in INTEL.items():
            yield Case(_key("target", name), partial(self._start, *case), _OFTEN)
        # A driver that is older than the compiler must get no binary.
        miss = partial(self._start, "tgllp", "all", "Source", intel="intel-gpu-old")
        yield Case(_key("source", "old-driver"), miss, _ONCE)
        for processor in AMD:
            yield Case(_key("offline", processor), partial(self._offline, processor), Repeat(3, 2))

        def uncovered(bundle: str) -> Sample:
            return self._start("dg2", bundle, "Cache", self._filled("dg2", "none", "Source"))

        for bundle in ("none", "not-intel"):
            yield Case(_key("uncovered", bundle), partial(uncovered, bundle), Repeat(101, 15, 5))

    def starts_on_card(self) -> Iterator[Case]:
        """On an NVIDIA card, beside the peers and a binary that is made for this very card."""
        rig = self._rig

        @cache
        def make_exact() -> None:
            self._build("exact", ())

        def later(bundle: str, origin: str) -> Sample:
            make_exact()
            return self._start("", bundle, origin, self._filled("", bundle, origin))

        yield Case(_key("first", "target"), partial(self._start, "", "all", "nvidia:sm"), _OFTEN)
        yield Case(_key("later", "target"), partial(later, "all", "nvidia:sm"), Repeat(15, 9, 15))
        yield Case(_key("later", "exact"), partial(later, "exact", "Embedded"), Repeat(15, 9, 15))
        if rig.kit.app(NO_DRIVER, _SET.name).exists():
            for case in Starts(rig, _SET).cases():
                if case.key.scenario == "first" and case.key.contender in PEERS:
                    yield Case(case.key, case.measure, _ONCE)
