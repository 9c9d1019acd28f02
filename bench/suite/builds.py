"""Times the build script as Cargo runs it, beside compiling and fetching one after another."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from .jobs import Contents
from .kit import NO_DRIVER
from .process import Sample, expect
from .results import CORES, Key
from .rig import OUR_CACHE, Rig
from .rounds import Case, Repeat
from .sets import THOROUGH, Set


def _binaries(home: Path) -> set[tuple[Path, int]]:
    """An entry that is written again gets a new inode."""
    return {(it, it.stat().st_ino) for it in (home / OUR_CACHE).rglob("*.bin")}


class Builds:
    """The builds of one set on one driver."""

    def __init__(self, rig: Rig, kernel_set: Set) -> None:
        self._rig, self._set = rig, kernel_set
        self._crate = rig.kit.crate(kernel_set.name)
        self._edits = count()
        # The home of the first build, once there has been one.
        self.home: Path | None = None

    def cases(self) -> Iterator[Case]:
        name = self._set.name
        slow, quick = Repeat(3, 36 if name == "darktable" else 5), Repeat(5, 4)
        yield Case(Key(name, "build", "release"), self._first, slow)
        if name in THOROUGH:
            if CORES > 2:
                yield Case(Key(name, "build", "two-jobs"), partial(self._first, jobs=2), slow)
            yield Case(Key(name, "build", "serial"), self._serial, slow)
            yield Case(Key(name, "rebuild", "debug"), partial(self._again, "debug"), quick)
        if name == "tiny":
            yield Case(Key(name, "build", "debug"), partial(self._first, "debug"), slow)
        yield Case(Key(name, "rebuild", "release"), partial(self._again, "release"), quick)
        # hashcat's smallest edit is another slow compile.
        if name != "hashcat":
            yield Case(Key(name, "edit", "release"), self._edit, quick)

    def filled_home(self) -> Path:
        """A home whose cache holds the whole set."""
        if not self.home:
            self._first()
        assert self.home
        return self.home

    def _script(self, crate: Path, home: Path, profile: str, jobs: int = CORES) -> Sample:
        """Runs the build script with an empty `OUT_DIR`, as after `cargo clean`."""
        before = _binaries(home)
        out = self._rig.folder()
        variables = {
            "CARGO_MANIFEST_DIR": str(crate),
            "CARGO_PKG_NAME": "app",
            "OUT_DIR": str(out),
            "PROFILE": profile,
            "NUM_JOBS": str(jobs),
            "OCLBUILD_PRECOMPILE": "require",
        }
        script = self._rig.kit.tool(f"script-{profile}")
        finished = self._rig.run([script], home, variables, self._set.is_generated)
        bundle = out / "oclbuild/kernels.bundle"
        sizes = {} if before else Contents(self._rig, self._set, bundle).sizes
        return finished.sample(
            compiled=len(_binaries(home) - before),
            largest_kib=finished.largest_kib,
            own_kib=finished.own_kib,
            **sizes,
        )

    def _first(self, profile: str = "release", jobs: int = CORES) -> Sample:
        home = self._rig.folder()
        sample = self._script(self._crate, home, profile, jobs)
        expect("programs compiled", sample["compiled"], self._set.programs)
        self.home = self.home or home
        return sample

    def _again(self, profile: str) -> Sample:
        return self._script(self._crate, self.filled_home(), profile)

    def _edit(self) -> Sample:
        crate = self._rig.folder(self._crate)
        with (crate / f"kernels/{self._set.probe.program}.cl").open("a") as file:
            file.write(f"\nint edit(void) {{ return {next(self._edits)}; }}\n")
        return self._script(crate, self.filled_home(), "release")

    def _serial(self) -> Sample:
        """PoCL prepares a work-group size for a whole process, so the probe's gets its own."""
        rig = self._rig
        contents = Contents(rig, self._set, rig.kit.app(NO_DRIVER, self._set.name))
        others = dict(contents.kernels)
        apart = [self._set.probe.program] if rig.driver.specialise else []
        probes = {name: others.pop(name) for name in apart}
        total = 0.0
        for programs, variables in ((probes, rig.driver.specialise), (others, {})):
            if programs:
                job = contents.job(programs.items(), from_source=False)
                home = rig.folder()
                finished = rig.run([rig.kit.tool("bare"), job, "fetch"], home, variables)
                total += finished.sample()["process"]
        return {"process": total}
