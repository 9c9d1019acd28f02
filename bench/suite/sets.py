"""The kernel sets, and how each is laid out as a crate's `kernels` and `oclbuild.toml`."""

import shutil
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Probe:
    """The launch that gives a first result: 64 items on one buffer of 256 ones."""

    program: str
    call: str
    sum: float

    @property
    def kernel(self) -> str:
        return self.call.split()[0]


@dataclass(frozen=True)
class Set:
    name: str
    programs: int
    kernels: int
    probe: Probe
    # Below the checkout. A set with none is generated.
    folder: str = ""
    patterns: tuple[str, ...] = ("*",)

    @property
    def is_generated(self) -> bool:
        return not self.folder

    def lay_out(self, crate: Path) -> None:
        kernels = crate / "kernels"
        kernels.mkdir(parents=True)
        if self.is_generated:
            _generate(kernels, self.programs)
        else:
            for pattern in self.patterns:
                for file in Path(self.folder).glob(pattern):
                    copy = kernels / file.relative_to(self.folder)
                    copy.parent.mkdir(exist_ok=True)
                    shutil.copyfile(file, copy)
        settings = Path(f"bench/sets/{self.name}.toml")
        (crate / "oclbuild.toml").write_text(
            (settings.read_text() if settings.exists() else "")
            + f'\n[[program]]\nname = "{self.probe.program}"\nwork-groups = [[64, 1, 1]]\n'
        )


def _generate(kernels: Path, count: int) -> None:
    (kernels / "line.h").write_text("float line(float x, float b) { return 2.0f * x + b; }\n")
    for index in range(count):
        (kernels / f"p{index:04}.cl").write_text(
            '#include "line.h"\n\n'
            f"kernel void step{index:04}(global float *values)\n{{\n"
            "    const size_t i = get_global_id(0);\n"
            f"    values[i] = line(values[i], {index}.0f);\n}}\n"
        )


_HASHCAT_HEADERS = ["vendor", "types", "platform", "common", "simd", "hash_md5", "shared", "markov"]
_BITS_OF_TWO = 0x4000_0000

SETS = {
    it.name: it
    for it in [
        Set("tiny", 1, 1, Probe("tiny", "twice buffer", 320), "bench/app/kernels"),
        Set(
            "darktable",
            36,
            289,
            Probe("dwt", "dwt_add_img_to_layer buffer buffer u32=64 u32=1", 512),
            "downloads/darktable",
            ("*.cl", "*.h"),
        ),
        Set(
            "hashcat",
            3,
            10,
            Probe("shared", f"gpu_memset buffer u32={_BITS_OF_TWO} u64=64", 512),
            "downloads/hashcat",
            (
                "shared.cl",
                "markov_le.cl",
                "m00000_a3-pure.cl",
                *tuple(f"inc_{name}.*" for name in _HASHCAT_HEADERS),
            ),
        ),
        # Every file of silx that compiles alone and with no defines.
        Set(
            "silx",
            13,
            42,
            Probe("addition", "addition buffer buffer buffer u32=64", 320),
            "downloads/silx",
            ("a*.cl", "b*.cl", "convolution.cl", "linalg.cl", "proj.cl", "codec/*", "image/*"),
        ),
        *(
            Set(f"generated-{count}", count, count, Probe("p0000", "step0000 buffer", 320))
            for count in (10, 100, 1000)
        ),
    ]
}

# The sets that get every contender and scenario. On the others, those would only repeat compiles.
THOROUGH = ("tiny", "darktable")
