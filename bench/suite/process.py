"""Runs one process and times it."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]
# One run's figures. Times are in milliseconds, and `process` is always there.
Sample = dict[str, float]

_TIME_LIMIT = 1200
_POLL = 0.01


class Failure(Exception):
    """A run that failed, or did something other than its scenario claims."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failure(f"{what}: found {found}, expected {wanted}")


@dataclass(frozen=True)
class Finished:
    # CLOCK_MONOTONIC in nanoseconds.
    start: int
    end: int
    output: str
    errors: str
    # The most memory of the process or any of its children, and of the process alone if watched.
    largest_kib: int
    own_kib: int

    def sample(self, **more: float) -> Sample:
        return {"process": (self.end - self.start) / 1e6, **more}


def run(
    command: Command, variables: Mapping[str, str], folder: Path, watch_memory: bool = False
) -> Finished:
    done, peaks = threading.Event(), [0]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.monotonic_ns()
        child = subprocess.Popen(command, env=variables, cwd=folder, stdout=output, stderr=errors)

        def watch() -> None:
            while watch_memory and not done.wait(_POLL):
                with suppress(OSError, IndexError):
                    status = Path(f"/proc/{child.pid}/status").read_text()
                    peaks.append(int(status.split("VmHWM:")[1].split()[0]))
            if not done.wait(_TIME_LIMIT):
                child.kill()

        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        end = time.monotonic_ns()
        done.set()
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        out, err = (it.read().decode(errors="replace") for it in (output, errors))
    if child.returncode:
        raise Failure(f"{command[0]} ended with {child.returncode}: {(out[-500:] + err)[-1500:]}")
    return Finished(start, end, out, err, usage.ru_maxrss, max(peaks))
