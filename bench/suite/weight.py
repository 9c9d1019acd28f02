"""Times what oclbuild adds to a user's Cargo build. It needs Cargo and no driver."""

import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import cargo, process
from .process import Sample
from .results import Key
from .rounds import Case, Repeat
from .sets import SETS

_MINIMAL = """
mod kernels {
    oclbuild_runtime::include_kernels!();
}

fn main() -> oclbuild_runtime::Result<()> {
    let context = oclbuild_runtime::device::context()?;
    kernels::BUNDLE.load(&context)?.kernel("twice").map(drop)
}
"""


def _foreign_dependencies(crate: str) -> list[str]:
    """What `crate` and the core take from others, as lines of a manifest."""
    wanted: dict[str, tuple[str, bool, set[str]]] = {}
    names = {crate, "oclbuild-core", "oclbuild-workers"}
    ours = [it for it in cargo.metadata()["packages"] if it["name"] in names]
    for it in (dependency for package in ours for dependency in package["dependencies"]):
        if it["kind"] is None and it["source"] and not it["optional"]:
            _, default, features = wanted.get(it["name"], ("", False, set()))
            default |= it["uses_default_features"]
            wanted[it["name"]] = it["req"], default, features | set(it["features"])
    return [
        f'{name} = {{ version = "{version}", default-features = {json.dumps(default)}, '
        f"features = {json.dumps(sorted(features))} }}"
        for name, (version, default, features) in wanted.items()
    ]


def _clean_build(workspace: Path, crate: str, profile: str) -> Sample:
    if not workspace.exists():
        cargo.write_workspace(workspace, ["minimal", "dependencies"])
        cargo.write_user_crate(workspace / "minimal", _MINIMAL)
        SETS["tiny"].lay_out(workspace / "minimal")
        needs, builds = map(_foreign_dependencies, ("oclbuild-runtime", "oclbuild"))
        cargo.write_crate(workspace / "dependencies", "fn main() {}", "fn main() {}", needs, builds)
        cargo.ask("fetch", "--quiet", folder=workspace)
    target = workspace / "target"
    shutil.rmtree(target, ignore_errors=True)
    command = ["cargo", "build", "--offline", "-p", crate] + ["--release"] * (profile == "release")
    # Cargo builds crates from a registry or from git in this way, and ours stand in for those.
    variables = cargo.variables(CARGO_TARGET_DIR=str(target), CARGO_INCREMENTAL="0")
    return process.run(command, variables, workspace).sample()


def _tree() -> Sample:
    def crates(edges: str) -> int:
        tree = cargo.ask("tree", "--locked", "-p", "oclbuild-runtime", "--prefix=none", "-e", edges)
        names = {tuple(line.split()[:2]) for line in tree.splitlines()}
        return sum(not name.startswith("oclbuild") for name, _ in names)

    return {"process": 0, "linked": crates("normal,no-proc-macro"), "built": crates("normal,build")}


def _bindings() -> Sample:
    command = ["bench/launch/build-time", SETS["darktable"].folder]
    finished = process.run(command, cargo.variables(), Path())
    lines = [line.split() for line in finished.errors.splitlines() if " bindings " in line]
    medians = {}
    for side in ("with", "without"):
        seconds = sorted(float(words[2]) for words in lines if words[0] == side)
        medians[side] = seconds[len(seconds) // 2] * 1e3
    return finished.sample(**medians)


def cases(work: Path) -> Iterator[Case]:
    for profile in ("debug", "release"):
        for crate in ("minimal", "dependencies"):
            measure = partial(_clean_build, work / "weight", crate, profile)
            yield Case(Key("tiny", f"clean-{profile}", crate), measure, Repeat(3, 40))
    yield Case(Key("tiny", "tree", "runtime"), _tree, Repeat(1, 0))
    yield Case(Key("darktable", "bindings", "debug"), _bindings, Repeat(1, 0))
