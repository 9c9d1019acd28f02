"""Who starts, and in which scenarios."""

from dataclasses import dataclass
from enum import Enum, auto

from .drivers import Driver
from .results import CORES
from .rig import VIENNACL_CACHE
from .rounds import Repeat
from .sets import THOROUGH, Set


class Feed(Enum):
    """What a contender starts from."""

    # An application with, or without, binaries for this device.
    MATCHED = auto()
    UNMATCHED = auto()
    # Files taken from such an application, or from the cache that the latter has filled.
    SOURCES = auto()
    EMBEDDED_BINARIES = auto()
    CACHED_BINARIES = auto()


@dataclass(frozen=True)
class Contender:
    label: str
    feed: Feed
    # A profile for an application, and else the name of a tool.
    program: str
    arguments: tuple[str, ...] = ()
    # Where a peer keeps its binaries, below the home.
    cache: str = ""


# As many as `preload` takes on a driver that gains from them.
_THREADS = str(min(CORES, 8))
PYOPENCL = "with_pyopencl.py"

CONTENDERS = {
    "preload": Contender("oclbuild, `preload()`", Feed.MATCHED, "release", ("preload",)),
    "each": Contender("oclbuild, one by one", Feed.MATCHED, "release", ("each",)),
    "kernel": Contender("oclbuild, `kernel()`", Feed.MATCHED, "release", ("kernel",)),
    "debug": Contender("oclbuild, `preload()`, debug", Feed.MATCHED, "debug", ("preload",)),
    "floor": Contender("floor", Feed.EMBEDDED_BINARIES, "bare", ("binary", "1")),
    "floor-threads": Contender(
        "floor, threads", Feed.EMBEDDED_BINARIES, "bare", ("binary", _THREADS)
    ),
    "unmatched": Contender("no binary: oclbuild, one by one", Feed.UNMATCHED, "release", ("each",)),
    "unmatched-preload": Contender(
        "no binary: oclbuild, `preload()`", Feed.UNMATCHED, "release", ("preload",)
    ),
    "warm": Contender("no binary: oclbuild, `warm()`", Feed.UNMATCHED, "release", ("warm",)),
    "cached-floor": Contender("no binary: floor", Feed.CACHED_BINARIES, "bare", ("binary", "1")),
    "cached-floor-threads": Contender(
        "no binary: floor, threads", Feed.CACHED_BINARIES, "bare", ("binary", _THREADS)
    ),
    "ptx": Contender("the driver's own PTX", Feed.CACHED_BINARIES, "bare", ("binary", "1")),
    "opencl3": Contender("opencl3", Feed.SOURCES, "bare", ("source",)),
    "pyopencl": Contender("PyOpenCL", Feed.SOURCES, PYOPENCL, cache=".cache/pyopencl"),
    "viennacl": Contender("ViennaCL", Feed.SOURCES, "viennacl", cache=VIENNACL_CACHE),
    "boost": Contender("Boost.Compute", Feed.SOURCES, "boost", cache=".boost_compute"),
    "gpu-tools": Contender("rust-gpu-tools", Feed.SOURCES, "gpu-tools", cache=".rust-gpu-tools"),
}
PEERS = [name for name, it in CONTENDERS.items() if it.feed is Feed.SOURCES]


@dataclass(frozen=True)
class Scenario:
    label: str
    # The scenario whose caches it starts with. With none, every cache is empty.
    after: str = ""
    one_kernel: bool = False
    # Whether bench/layer times the driver's calls.
    traced: bool = False
    # Entries to add to oclbuild's cache first.
    filler: int = 0


SCENARIOS = {
    "first": Scenario("first"),
    "later": Scenario("later", after="first"),
    "warming": Scenario("second", after="first"),
    "warmed": Scenario("after `warm()`", after="warming"),
    "one-first": Scenario("first, one kernel", one_kernel=True),
    "one-later": Scenario("later, one kernel", after="one-first", one_kernel=True),
    "profile-first": Scenario("first", traced=True),
    "profile-later": Scenario("later", after="first", traced=True),
    "profile-one": Scenario("first, one kernel", one_kernel=True, traced=True),
    "cache-10": Scenario("10 entries", after="warming", traced=True, filler=9),
    "cache-100000": Scenario("100,000 entries", after="warming", traced=True, filler=99_999),
}


def lineup(driver: Driver, kernel_set: Set) -> dict[str, list[str]]:
    """The contenders of each scenario."""

    def on_threads_too(floor: str) -> list[str]:
        # oclbuild loads on one thread where there is one program, and on NVIDIA.
        return [floor] if driver.is_gpu or kernel_set.programs == 1 else [floor, f"{floor}-threads"]

    name = kernel_set.name
    ways = ["preload", "each"] if kernel_set.programs > 1 else ["each"]
    peers = [it for it in PEERS if it != "gpu-tools" or driver.is_gpu]
    if name in ("hashcat", "generated-100"):
        peers = ["opencl3", "boost"]
    # With no cache in the driver, opencl3's later start is its first start again.
    cached_peers = [it for it in peers if it != "opencl3" or driver.has_cache]
    ours = ways + on_threads_too("floor")
    if name in ("generated-10", "generated-1000"):
        alone = {"one-first": ["kernel", "floor"], "profile-one": ["kernel"]}
        return alone | {"first": ours} if name == "generated-1000" else alone
    if name not in THOROUGH:
        return {"first": ours + peers, "later": ours + cached_peers}

    unmatched = ["unmatched", "unmatched-preload"][: len(ways)]
    from_cache = unmatched + on_threads_too("cached-floor")
    scenarios = {
        "first": [*ours, "debug", *(["unmatched", "ptx"] if driver.is_gpu else unmatched), *peers],
        "later": [
            *ours,
            "debug",
            *(from_cache if driver.caches_at_start else unmatched),
            *cached_peers,
        ],
    }
    # Intel's first start stores all that `warm()` would.
    if driver.name != "intel":
        scenarios |= {"warming": ["warm"], "warmed": from_cache}
    if name == "tiny":
        return scenarios | {"cache-10": ["unmatched"], "cache-100000": ["unmatched"]}
    return scenarios | {
        "one-first": ["kernel", "floor", *peers],
        "one-later": ["kernel", "floor", *cached_peers],
        "profile-first": ways,
        "profile-later": ways,
    }


def repeat(kernel_set: Set, scenario: str, contender: str) -> Repeat:
    """Cases that a target rests on get more runs than those that only fill a table."""
    is_headline = kernel_set.name == "darktable" and not SCENARIOS[scenario].one_kernel
    if scenario == "warming":
        return Repeat(1, 0)
    if is_headline and scenario == "first" and contender in ("opencl3", "unmatched"):
        return Repeat(3, 54)
    # A peer's second start can be slower than its third, and must not stand alone.
    # Nor must a load that may be the first to touch that much of a virtual machine's memory.
    is_load = CONTENDERS[contender].feed in (Feed.MATCHED, Feed.EMBEDDED_BINARIES)
    least = 3 if SCENARIOS[scenario].after or is_load else 1
    if SCENARIOS[scenario].traced:
        return Repeat(15 if SCENARIOS[scenario].filler else 7, 4, least)
    if contender == "kernel" or (is_headline and contender not in ("debug", "pyopencl")):
        return Repeat(15, 7, least)
    return Repeat(5, 3, least)
