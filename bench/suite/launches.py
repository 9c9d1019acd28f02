"""Runs bench/launch, which times a typed launch against hand-written calls."""

from .process import Sample
from .results import Key
from .rig import Rig
from .rounds import Case, Repeat

_FIGURES = {"typed": "typed_ns", "by hand": "by_hand_ns", "ratio": "ratio"}


def case(rig: Rig) -> Case:
    def measure() -> Sample:
        finished = rig.run([rig.kit.tool("launch")], rig.folder())
        said = dict(line.split("  ", 1) for line in finished.output.splitlines()[1:])
        figures = {name: float(said[label].split()[0]) for label, name in _FIGURES.items()}
        return finished.sample(**figures)

    # It takes its own median, of a thousand rounds.
    return Case(Key("tiny", "launch", "typed"), measure, Repeat(1, 0))
