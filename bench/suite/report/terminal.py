"""Every table, with what a reader needs to know about it, for a terminal."""

import textwrap

from . import goals, slices, tables, targets
from .record import Record, measured


def draw(record: Record) -> str:
    exact = measured(record.exact.values())
    parts = [
        ("Machines", record.machines()),
        (
            "Starts with exact binaries, from a ready context to all kernels. For one kernel, "
            "every contender loads only the program that holds it.",
            tables.sets(exact),
        ),
        *(
            (
                f"Every contender on {it.label}, with the darktable set. The first two times count "
                "from a ready context, and the others from the start of the process.",
                tables.darktable(it),
            )
            for it in exact
        ),
        (
            "Starts with no binary: our time from a ready context, and how many times sooner that "
            "is than the best peer.",
            slices.draw(measured(record.no_binary.values())),
        ),
        (
            "Where a start's time goes. An OpenCL layer times the driver's calls, summed over "
            "threads. Ours is the time in which no thread is in one of them.",
            tables.profile(exact),
        ),
        (
            "Memory. A larger bundle costs a little more, because the system maps an executable's "
            "pages in groups. The rest is mostly the driver's.",
            tables.memory(exact),
        ),
        (
            "The build script alone, with an empty OUT_DIR. A first build has an empty cache, a "
            "rebuild a full one, and an edit changes one program. One after another is the "
            "same compiles in one process. Cargo builds the script unoptimised in both profiles.",
            tables.builds(exact),
        ),
        ("What a Cargo build gains in time and dependencies", tables.cargo(record.cargo)),
        (
            "Commands, as whole processes with the set in the cache. For compile and cache pull "
            "it starts empty. The store is a local folder.",
            tables.commands(exact),
        ),
        ("Builds of the darktable set for targets, run once each", targets.builds(record.targets)),
        ("Starts from targets on NVIDIA cards", targets.cards(record.cards)),
        ("Starts from targets on Intel's GPU driver", targets.intel(record.targets)),
        ("Loading targets on AMD's runtime", targets.amd(record.targets)),
        ("What targets cost the cards that they do not serve", targets.uncovered(record.targets)),
        *(("Goals", it) for it in goals.draw(record)),
    ]
    return "".join(f"\n{textwrap.fill(title, 100)}\n\n{it.text()}\n\n" for title, it in parts if it)
