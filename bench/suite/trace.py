"""Splits a start into the driver's time and ours, from what bench/layer prints."""

from .process import Failure, Sample

CALLS = ("clCreateProgramWithBinary", "clBuildProgram", "clCreateKernel")


def split(errors: str, start: int, end: int) -> Sample:
    """The time in each call over all threads, and as `own` the time with no thread in any."""
    lines = (line.split()[1:] for line in errors.splitlines() if line.startswith("call "))
    calls = sorted((int(entered), int(left), name) for name, entered, left in lines)
    if not calls:
        raise Failure("the loader did not take the layer; it needs ocl-icd 2.3 or newer")
    nanoseconds = dict.fromkeys(("own", *CALLS), 0)
    reached = start
    for entered, left, name in calls:
        nanoseconds[name] += left - entered
        nanoseconds["own"] += max(0, entered - reached)
        reached = max(reached, left)
    nanoseconds["own"] += end - reached
    return {name: time / 1e6 for name, time in nanoseconds.items()}
