"""Times a real `cargo check` after an edit to the darktable set, on PoCL."""

import random
import re
import statistics
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from . import cargo, process
from .drivers import DRIVERS
from .process import Sample, expect
from .results import Key
from .rounds import Case, Repeat
from .sets import SETS

_KERNELS = 8
_MAIN = "pub mod kernels {\n    oclbuild_runtime::include_kernels!();\n}\n\nfn main() {}\n"
# From a kernel's keyword to the brace that opens its body.
_KERNEL = re.compile(rb"^(?:__)?kernel\s+void\s[^{;#]*\{", re.MULTILINE)


class Edits:
    """A crate with the set and its bindings, for each mode."""

    def __init__(self, work: Path) -> None:
        self._work, self._edits = work / "edits", count()

    def cases(self) -> Iterator[Case]:
        for mode in ("auto", "check"):
            key = Key("darktable", "edit-kernel", mode)
            yield Case(key, partial(self._edit_kernels, mode), Repeat(1, 0))
        yield Case(Key("darktable", "edit-comment", "auto"), self._edit_comment, Repeat(5, 10))

    def _crate(self, mode: str) -> Path:
        """The crate, checked once, so that its cache is full."""
        crate = self._work / mode / f"edited-{mode}"
        if not crate.exists():
            cargo.write_workspace(crate.parent, [crate.name])
            cargo.write_user_crate(crate, _MAIN)
            SETS["darktable"].lay_out(crate)
            cargo.write(self._work / "vendors/only.icd", DRIVERS["pocl"].library + "\n")
            self._check(crate, mode)
        return crate

    def _check(self, crate: Path, mode: str) -> Sample:
        cache = crate.with_name("cache")
        variables = cargo.variables(
            CARGO_TARGET_DIR=str(cargo.TARGET),
            OCL_ICD_VENDORS=str(self._work / "vendors"),
            OCLBUILD_CACHE_DIR=str(cache),
            OCLBUILD_PRECOMPILE=mode,
        )
        before = set(cache.rglob("*.bin"))
        finished = process.run(["cargo", "check", "--offline"], variables, crate)
        expect("Cargo saw the edit", crate.name in finished.errors, True)
        return finished.sample(compiled=len(set(cache.rglob("*.bin")) - before))

    def _edit_kernels(self, mode: str) -> Sample:
        """Adds a statement to each of some random kernels in turn. Both modes get the same ones."""
        crate = self._crate(mode)
        files = sorted((crate / "kernels").glob("*.cl"))
        kernels = [
            (file, index)
            for file in files
            for index, _ in enumerate(_KERNEL.finditer(file.read_bytes()))
        ]
        times = []
        for file, index in random.Random(0).sample(kernels, _KERNELS):
            text = file.read_bytes()
            body = list(_KERNEL.finditer(text))[index].end()
            statement = f" if(get_global_id(0) == {10**6 + next(self._edits)}) return;"
            file.write_bytes(text[:body] + statement.encode() + text[body:])
            sample = self._check(crate, mode)
            expect("a program was compiled", sample["compiled"] > 0, True)
            times.append(sample["process"])
        return {
            "process": sum(times),
            "edit": statistics.mean(times),
            "least": min(times),
            "most": max(times),
        }

    def _edit_comment(self) -> Sample:
        crate = self._crate("auto")
        header = crate / "kernels/common.h"
        header.write_bytes(f"// Edit {next(self._edits)}\n".encode() + header.read_bytes())
        sample = self._check(crate, "auto")
        expect("programs compiled", sample["compiled"], 0)
        return sample
