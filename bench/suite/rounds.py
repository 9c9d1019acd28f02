"""Runs cases in interleaved rounds, so that a change in the machine's speed hits all alike."""

import random
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .process import Failure, Sample
from .results import Key, Results


def matches(name: str, patterns: list[str]) -> bool:
    """With no pattern, every name does."""
    return not patterns or any(fnmatchcase(name, it) for it in patterns)


@dataclass(frozen=True)
class Repeat:
    """Up to `most` runs. After `least`, none is started that would end past `seconds` in all."""

    most: int
    seconds: float
    least: int = 1


@dataclass(frozen=True)
class Case:
    key: Key
    measure: Callable[[], Sample]
    repeat: Repeat


@dataclass
class Rounds:
    results: Results
    # The filters for the parts of a key.
    patterns: tuple[list[str], list[str], list[str]]
    repetitions: int | None
    patience: float
    failures: list[str]

    def run(self, cases: Iterable[Case]) -> None:
        """The first round keeps the given order, in which later cases reuse what earlier left."""
        waiting = [it for it in cases if all(map(matches, it.key, self.patterns))]
        taken: dict[Key, list[Sample]] = {it.key: [] for it in waiting}
        shuffler = random.Random(0)
        while waiting:
            waiting = [it for it in waiting if self._take(it, taken[it.key])]
            shuffler.shuffle(waiting)

    def fail(self, key: Key, failure: Exception) -> None:
        print(f"FAILED {key}: {failure}", flush=True)
        self.failures.append(str(key))

    def _take(self, case: Case, samples: list[Sample]) -> bool:
        """Adds a sample, and says whether the case wants another."""
        try:
            samples.append(case.measure())
            if self._wants_more(case.repeat, [it["process"] / 1e3 for it in samples]):
                return True
            metric = "ready" if "ready" in samples[0] else "process"
            median = statistics.median(it[metric] for it in samples)
            print(f"{case.key!s:52}{metric:8}{median:11.2f} ms  n={len(samples)}", flush=True)
        except (Failure, OSError) as failure:
            self.fail(case.key, failure)
            samples.clear()
        self.results.record(case.key, samples)
        self.results.save()
        return False

    def _wants_more(self, repeat: Repeat, seconds: list[float]) -> bool:
        has_time = sum(seconds) + seconds[-1] <= repeat.seconds * self.patience
        # A case that takes all of its runs has a list of them, and no more.
        cap = repeat.most if repeat.least == repeat.most else self.repetitions or repeat.most
        most = min(self.repetitions or cap, cap)
        return len(seconds) < most and (has_time or len(seconds) < repeat.least)
