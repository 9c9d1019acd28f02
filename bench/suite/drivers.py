"""The drivers that are timed, and what the suite must know about each."""

import ctypes.util
from dataclasses import dataclass, field
from pathlib import Path

_INTEL = Path("downloads/intel/lib").absolute()
_INTEL_GPU = Path("downloads/intel-gpu").absolute()


@dataclass(frozen=True)
class Driver:
    name: str
    label: str
    library: str
    is_gpu: bool = False
    # Whether the driver keeps what it compiles.
    has_cache: bool = True
    # Whether oclbuild fills its own cache at a first start, or only in `warm()`.
    caches_at_start: bool = True
    # What prepares the probe's work-group size in a binary, as oclbuild's workers do.
    specialise: dict[str, str] = field(default_factory=dict)
    python_variables: dict[str, str] = field(default_factory=dict)
    # For a driver that only simulates its card: what to put in front of each command.
    simulator: tuple[str, ...] = ()

    @property
    def runs_kernels(self) -> bool:
        return not self.simulator

    def is_present(self) -> bool:
        stem = self.library.removeprefix("lib").split(".so")[0]
        return Path(self.library).is_file() or ctypes.util.find_library(stem) is not None


DRIVERS = {
    it.name: it
    for it in [
        Driver("nvidia", "NVIDIA", "libnvidia-opencl.so.1", is_gpu=True),
        Driver(
            "intel",
            "Intel CPU",
            str(_INTEL / "intel-ocl-cpu/libintelocl.so"),
            has_cache=False,
            # Python's extensions would load the system's, which is too old for the driver.
            python_variables={"LD_PRELOAD": str(_INTEL / "libstdc++.so.6")},
        ),
        Driver(
            "intel-gpu",
            "Intel GPU",
            str(_INTEL_GPU / "usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so"),
            simulator=("env", "ProductFamilyOverride=tgllp", str(_INTEL_GPU / "bin/with-driver")),
        ),
        Driver(
            "pocl",
            "PoCL",
            "libpocl.so.2",
            caches_at_start=False,
            specialise={"POCL_BINARY_SPECIALIZE_WG": "64-1-1-goffs0,64-1-1-goffs0-smallgrid"},
        ),
    ]
}
