"""Takes a bundle apart for the other contenders, and writes the job files of bench/harness."""

from collections.abc import Iterable
from pathlib import Path

from .process import expect
from .rig import Rig
from .sets import Set

# oclbuild adds it to check its bindings. Someone who compiles from source would not.
_OUR_OPTION = "-cl-kernel-arg-info"


class Contents:
    """The sources in an executable or bundle, with its binaries or else those cached in `home`."""

    def __init__(self, rig: Rig, kernel_set: Set, file: Path, home: Path | None = None) -> None:
        self._set, self._folder = kernel_set, rig.folder()
        listing = rig.ask([rig.kit.tool("stores"), "extract", file, self._folder], home)
        self._options: str = listing.pop("options")
        programs = listing.pop("programs")
        self.kernels: dict[str, list[str]] = {it["name"]: it["kernels"] for it in programs}
        self.sizes: dict[str, float] = listing
        expect("programs", len(self.kernels), kernel_set.programs)

    def job(
        self, programs: Iterable[tuple[str, list[str]]], from_source: bool, launches: bool = True
    ) -> Path:
        options = self._options.replace(_OUR_OPTION, "") if from_source else self._options
        lines = [str(self._folder), options.strip(), self._set.probe.call if launches else ""]
        lines += [" ".join([name, *kernels]) for name, kernels in programs]
        path = self._folder / "job"
        path.write_text("\n".join(lines) + "\n")
        return path
