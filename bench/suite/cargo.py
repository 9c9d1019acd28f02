"""Calls Cargo, and lays out crates that use oclbuild as a user's would."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

WORK = Path("target/bench").absolute()
TARGET = WORK / "cargo"


def variables(**more: str) -> dict[str, str]:
    """An environment in which a build sees no driver and no cache."""
    nothing = WORK / "no-drivers"
    nothing.mkdir(parents=True, exist_ok=True)
    inherited = {name: it for name, it in os.environ.items() if not name.startswith("OCLBUILD_")}
    return inherited | {"OCL_ICD_VENDORS": str(nothing), "OCLBUILD_CACHE_DIR": "off"} | more


def ask(*arguments: str, folder: Path = Path(), **more: str) -> str:
    command = ["cargo", *arguments]
    environment = variables(**{"CARGO_TARGET_DIR": str(TARGET)} | more)
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def build(folder: Path, packages: list[str], profile: str, **more: str) -> dict[str, Path]:
    """What was built, by name. A build script goes by its package's name and `/script`."""
    arguments = ["build", "--quiet", "--message-format=json-render-diagnostics"]
    arguments += [f"--package={it}" for it in packages] + ["--release"] * (profile == "release")
    built = {}
    for line in ask(*arguments, folder=folder, **more).splitlines():
        message = json.loads(line)
        if message["reason"] == "compiler-artifact":
            name = message["target"]["name"]
            if message["target"]["kind"] == ["custom-build"]:
                name = f"{Path(message['manifest_path']).parent.name}/script"
            built[name] = Path(message["executable"] or message["filenames"][0])
    return built


def metadata() -> Any:
    return json.loads(ask("metadata", "--locked", "--format-version=1"))


def path_dependency(folder: str) -> str:
    return f"{Path(folder).name}.path = {json.dumps(str(Path(folder).absolute()))}"


def write(path: Path, contents: str | bytes) -> None:
    """Leaves an unchanged file untouched, so that Cargo does not build again."""
    data = contents.encode() if isinstance(contents, str) else contents
    if not path.exists() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def write_workspace(folder: Path, members: list[str]) -> None:
    write(folder / "Cargo.toml", f'[workspace]\nresolver = "3"\nmembers = {json.dumps(members)}\n')
    shutil.copyfile("Cargo.lock", folder / "Cargo.lock")


def write_crate(folder: Path, main: str, script: str, needs: list[str], builds: list[str]) -> None:
    manifest = ["[package]", f'name = "{folder.name}"', 'edition = "2024"']
    manifest += ["[dependencies]", *needs, "[build-dependencies]", *builds, ""]
    write(folder / "Cargo.toml", "\n".join(manifest))
    write(folder / "src/main.rs", main)
    write(folder / "build.rs", script)


def write_user_crate(folder: Path, main: str, *further: str) -> None:
    needs = [path_dependency(it) for it in ("oclbuild-runtime", *further)]
    script = Path("bench/app/build.rs").read_text()
    write_crate(folder, main, script, needs, [path_dependency("oclbuild")])
