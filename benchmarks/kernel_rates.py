"""Each hot kernel's share of a run, its rate against the machine's float32 matrix product, and its assembly.

Work is counted as the multiply-adds that the kernel's algorithm needs, with symmetric products at their full size.
"""

import os
import tempfile

# Numba shows no assembly for a kernel that came from its cache.
CACHE = tempfile.TemporaryDirectory()
os.environ.update(NUMBA_CACHE_DIR=CACHE.name, OPENBLAS_NUM_THREADS="1")

import re
from collections import Counter
from time import perf_counter

import numpy as np
from common import print_header, print_row, run, side_by_side
from skimage import data as pictures

from pksvd_cli.learning import trainer
from pksvd_cli.networks import network
from pksvd_cli.noise.synthetic import add_noise
from pksvd_cli.sparse import pursuit
from pksvd_cli.stages import group_filter as refine


def group_work(pilot, data, variances, matches, side, *rest):
    groups, size = matches.shape
    return len(pilot) * groups * (2 * size**2 * side**2 + 3 * size**3)


KERNELS = {
    (pursuit, "code_signals"): lambda signals, atoms, gram, penalties, width, *rest: signals.size * width,
    (trainer, "update_atoms"): lambda atoms, residuals, values, ends, users, steps, _: (
        len(users) * atoms.shape[1] * (2 * steps + 2)
    ),
    (refine, "match_patches"): lambda guide, rows, columns, _, __, side, depth, window, *rest: (
        len(rows) * len(columns) * (side * window) ** 2
    ),
    (refine.groups, "filter_groups"): group_work,
    # Winograd's 36 products for each square of 16 pixels. The direct sum would take 144.
    (network, "convolve_squares"): lambda images, weights, biases, floor, added, first, last, *rest: (
        (last - first) * weights.size
    ),
}
seconds, work = Counter(), Counter()


def watch(module, name, count):
    kernel = getattr(module, name)

    def watched(*arguments):
        start = perf_counter()
        kernel(*arguments)
        seconds[name] += perf_counter() - start
        work[name] += count(*arguments)

    setattr(module, name, watched)
    return kernel


def vector_share(kernel):
    """Of the fused multiply-adds in x86 assembly, those on 256-bit registers or wider."""
    (assembly,) = kernel.compiled().inspect_asm().values()
    found = re.findall(r"vfn?m(?:add|sub)\d+\w+\s.*", assembly)
    return f"{sum('ymm' in line or 'zmm' in line for line in found)} of {len(found)}"


def main():
    kernels = {name: watch(module, name, count) for (module, name), count in KERNELS.items()}
    noisy, matrix = add_noise(pictures.camera().astype(np.float32), 25), np.ones((1500, 1500), np.float32)
    run(noisy, 25, threads=1)
    peak = 1500**3 / side_by_side({0: lambda: matrix @ matrix}, 9)[0][0]
    print(f"float32 matrix product, one core: {2 * peak / 1e9:.0f} GFLOP/s")
    for preset in ("fast", "balanced", "paper"):
        seconds.clear()
        work.clear()
        total = 5 * side_by_side({0: lambda preset=preset: run(noisy, 25, preset=preset, threads=1)}, 5)[0][0]
        print_header(f"`{preset}`", "Share of the run", "Share of that rate", "Vector multiply-adds")
        for name in seconds:
            rate = work[name] / seconds[name] / peak
            print_row(name, f"{seconds[name] / total:.0%}", f"{rate:.0%}", vector_share(kernels[name]))


if __name__ == "__main__":
    main()
