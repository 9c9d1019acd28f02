"""Runs the kit's programs on one driver, cut off from the machine's own caches and settings."""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import process
from .drivers import Driver
from .kit import Kit
from .process import Command, Finished

# Below a home.
DRIVER_CACHE = "driver"
OUR_CACHE = "oclbuild"
VIENNACL_CACHE = "viennacl"

_INHERITED = ("PATH", "TMPDIR", "CUDA_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Rig:
    kit: Kit
    driver: Driver
    work: Path

    def __post_init__(self) -> None:
        (self.work / "vendors").mkdir()
        (self.work / "vendors/only.icd").write_text(self.driver.library + "\n")

    def folder(self, like: Path | None = None) -> Path:
        """A new private folder: empty, or a copy of `like`."""
        folder = Path(tempfile.mkdtemp(dir=self.work))
        if like:
            shutil.copytree(like, folder, dirs_exist_ok=True)
        return folder

    def run(
        self,
        command: Command,
        home: Path,
        more: dict[str, str] | None = None,
        watch_memory: bool = False,
    ) -> Finished:
        """Runs `command` with every cache below `home`."""
        (home / VIENNACL_CACHE).mkdir(exist_ok=True)
        libraries = [str(self.kit.libraries), os.environ.get("LD_LIBRARY_PATH")]
        variables = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
            "OCL_ICD_VENDORS": str(self.work / "vendors"),
            "HOME": str(home),
            "POCL_CACHE_DIR": str(home / DRIVER_CACHE),
            "CUDA_CACHE_PATH": str(home / DRIVER_CACHE),
            "OCLBUILD_CACHE_DIR": str(home / OUR_CACHE),
            "VIENNACL_CACHE_PATH": f"{home / VIENNACL_CACHE}/",
        }
        command = [*self.driver.simulator, *command]
        return process.run(command, variables | (more or {}), home, watch_memory)

    def ask(self, command: Command, home: Path | None = None) -> Any:
        """The JSON that `command` prints."""
        return json.loads(self.run(command, home or self.folder()).output)
