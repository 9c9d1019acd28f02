"""The contender PyOpenCL. It caches binaries unless it knows the driver to have a cache."""

import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl

ITEMS = 64
SCALARS = {"u32": np.uint32, "u64": np.uint64}


def main() -> None:
    folder, options, probe_line, *lines = Path(sys.argv[1]).read_text().splitlines()
    probe, *arguments = probe_line.split()
    programs = [
        (Path(folder, f"{name}.cl").read_text(), kernels)
        for name, *kernels in map(str.split, lines)
    ]
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])

    start = time.monotonic_ns()
    kernels = []
    for source, names in programs:
        program = cl.Program(context, source).build(options)
        kernels += [(name, cl.Kernel(program, name)) for name in names]
    ready = time.monotonic_ns()

    data = np.ones(4 * ITEMS, np.float32)
    queue = cl.CommandQueue(context)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
    values = [buffer if it == "buffer" else SCALARS[it[:3]](it[4:]) for it in arguments]
    dict(kernels)[probe](queue, (ITEMS,), (ITEMS,), *values)
    cl.enqueue_copy(queue, data, buffer)
    result = time.monotonic_ns()
    print(f"context={start} {ready=} {result=} kernels={len(kernels)} sum={data.sum()}")


main()
