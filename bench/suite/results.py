"""The result files: one for each driver, and one for what needs no driver."""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple, TypedDict

from .process import Sample

CORES = len(os.sched_getaffinity(0))
# The name of the file for what needs no driver.
CARGO = "cargo"


class Key(NamedTuple):
    set: str
    scenario: str
    contender: str

    def __str__(self) -> str:
        return "/".join(self)


class Entry(TypedDict):
    # When the run that it is from began. A failed case has no samples.
    run: str
    samples: dict[str, list[float]]


class Results:
    def __init__(self, path: Path) -> None:
        stored = json.loads(path.read_text()) if path.exists() else {}
        self.path = path
        self.setting: dict[str, str] = stored.get("setting", {})
        self.runs: dict[str, dict[str, str]] = stored.get("runs", {})
        self.cases: dict[str, Entry] = stored.get("cases", {})
        self._run = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime())

    def begin(self, setting: dict[str, str], versions: dict[str, str]) -> None:
        """Starts a run. Earlier cases stay until it repeats them, unless the setting differs."""
        setting = {**setting, "cores": str(CORES)}
        if setting != self.setting:
            self.setting, self.cases = setting, {}
        model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
        self.runs[self._run] = {"processor": model.strip("\t :"), **versions}

    def record(self, key: Key, samples: list[Sample]) -> None:
        names = samples[0] if samples else {}
        columns = {name: [round(it[name], 3) for it in samples] for name in names}
        self.cases[str(key)] = {"run": self._run, "samples": columns}

    def save(self) -> None:
        used = {entry["run"] for entry in self.cases.values()}
        runs = {run: self.runs[run] for run in sorted(used)}
        cases = [f"{json.dumps(key)}: {json.dumps(it)}" for key, it in sorted(self.cases.items())]
        head = f'{{"setting": {json.dumps(self.setting)},\n"runs": {json.dumps(runs)},\n'
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(head + '"cases": {\n' + ",\n".join(cases) + "\n}}\n")
