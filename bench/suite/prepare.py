"""Builds everything into a kit. It needs Cargo, a C++ compiler and the network, and no driver."""

import json
import shutil
import subprocess
import sys
import zipapp
from pathlib import Path

from . import cargo
from .contenders import PYOPENCL
from .kit import NO_DRIVER, Kit
from .sets import THOROUGH, Set

_PYOPENCL = "2026.1.5"
# numpy is left to the interpreter that runs the kit, as it would be a third of the kit's size.
_WHEELS = [f"pyopencl=={_PYOPENCL}", "pytools", "platformdirs", "siphash24", "typing_extensions"]


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True).strip()


def _add(built: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    _output("strip", "-o", place, built)


def _rust_tools(kit: Kit) -> None:
    # Apart, so that a peer's features do not change our dependencies.
    for packages in (["bare", "stores", "layer", "targets"], ["gpu-tools"]):
        built = cargo.build(Path("bench"), packages, "release")
        for name in packages:
            _add(built[name], kit.layer if name == "layer" else kit.tool(name))
    command = cargo.build(Path(), ["oclbuild-cli"], "release")["oclbuild"]
    _add(command, kit.tool("oclbuild"))
    _add(cargo.build(Path(), ["bench-launch"], "release")["bench-launch"], kit.tool("launch"))


def _cpp_peers(kit: Kit) -> None:
    peers = Path("bench/peers")
    for name, libraries in (("viennacl", []), ("boost", ["-l:libboost_filesystem.a"])):
        source, built = peers / f"{name}.cpp", cargo.WORK / name
        changed = max(it.stat().st_mtime for it in (source, peers / "harness.hpp"))
        if not built.exists() or built.stat().st_mtime < changed:
            flags = ["-std=c++17", "-O2", "-DNDEBUG", "-DCL_TARGET_OPENCL_VERSION=120", "-Wall"]
            # Intel's runtime brings a newer libstdc++, and cannot load beside the system's.
            flags += ["-static-libstdc++", "-static-libgcc"]
            _output("g++", *flags, source, "-o", built, *libraries, "-lOpenCL")
        _add(built, kit.tool(name))
    loader = _output("g++", "-print-file-name=libOpenCL.so.1")
    shutil.copyfile(loader, kit.libraries / "libOpenCL.so.1")


def _python_peer(kit: Kit, version: str) -> None:
    shutil.copyfile(f"bench/peers/{PYOPENCL}", kit.tool(PYOPENCL))
    if not any(kit.wheels(version).glob(f"pyopencl-{_PYOPENCL}-*")):
        print(f"Downloading PyOpenCL for Python {version}", flush=True)
        shutil.rmtree(kit.wheels(version), ignore_errors=True)
        pip = [sys.executable, "-m", "pip", "download", "-q", "--disable-pip-version-check"]
        pip += ["--no-deps", "--only-binary=:all:", f"--python-version={version}"]
        _output(*pip, "--dest", kit.wheels(version), *_WHEELS)


def _versions() -> dict[str, str]:
    def debian(package: str) -> str:
        return _output("dpkg-query", "-W", "-f=${source:Upstream-Version}", package).split("+")[0]

    return {
        "rustc": _output("rustc", "--version").split()[1],
        "PyOpenCL": _PYOPENCL,
        "ViennaCL": debian("libviennacl-dev"),
        "Boost": debian("libboost-dev"),
        "rust-gpu-tools": cargo.ask("pkgid", "rust-gpu-tools", folder=Path("bench")).split("@")[1],
    }


def tools(kit: Kit, sets: list[Set], python_version: str) -> None:
    """Everything but the applications."""
    print("Building the contenders", flush=True)
    _rust_tools(kit)
    _cpp_peers(kit)
    _python_peer(kit, python_version)
    for it in sets:
        shutil.rmtree(kit.crate(it.name), ignore_errors=True)
        it.lay_out(kit.crate(it.name))
    kit.versions.write_text(json.dumps({name: it.strip() for name, it in _versions().items()}))
    zipapp.create_archive(
        "bench",
        kit.root / "suite.pyz",
        main="suite.cli:main",
        filter=lambda path: path.parts[0] == "suite" and "__pycache__" not in path.parts,
    )


def _mirror(source: Path, copy: Path) -> None:
    """Writes only what differs, so that Cargo builds again only for a change."""
    wanted = {copy / it.relative_to(source): it for it in source.rglob("*") if it.is_file()}
    for stale in [it for it in copy.rglob("*") if it.is_file() and it not in wanted]:
        stale.unlink()
    for path, original in wanted.items():
        cargo.write(path, original.read_bytes())


def apps(kit: Kit, sets: list[Set], driver: str, packs: Path) -> None:
    """An application for each set: `locked` on a driver's packs, or as with no driver at all."""
    is_locked = driver != NO_DRIVER
    sets = [it for it in sets if not is_locked or (packs / driver / it.name).is_dir()]
    if not sets:
        return
    print(f"Building the applications with binaries for: {driver}", flush=True)
    workspace = cargo.WORK / "crates" / driver
    crates = {f"{driver}-{it.name}": it.name for it in sets}
    cargo.write_workspace(workspace, list(crates))
    for crate, name in crates.items():
        folder = workspace / crate
        cargo.write_user_crate(folder, Path("bench/app/src/main.rs").read_text(), "bench/harness")
        cargo.write(folder / "oclbuild.toml", (kit.crate(name) / "oclbuild.toml").read_text())
        _mirror(kit.crate(name) / "kernels", folder / "kernels")
        _mirror(packs / driver / name, folder / "oclbuild-packs")

    mode = "locked" if is_locked else "auto"
    in_debug = [it for it in crates if crates[it] in THOROUGH] if is_locked else list(crates)[:1]
    for profile, chosen in (("release", list(crates)), ("debug", in_debug)):
        if not chosen:
            continue
        built = cargo.build(workspace, chosen, profile, OCLBUILD_PRECOMPILE=mode)
        for crate in chosen if is_locked or profile == "release" else ():
            _add(built[crate], kit.app(driver, crates[crate], profile))
        if not is_locked:
            _add(built[f"{chosen[0]}/script"], kit.tool(f"script-{profile}"))
