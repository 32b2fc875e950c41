"""Each hot kernel's share of a run, its rate against the machine's float32 matrix product, and its assembly.

Work is counted as the multiply-adds that the kernel's algorithm needs, with symmetric products at their full size.
"""

import os
import tempfile

# Numba shows no assembly for a kernel that came from its cache.
CACHE = tempfile.TemporaryDirectory()
os.environ.update(NUMBA_CACHE_DIR=CACHE.name, OPENBLAS_NUM_THREADS="1")

import re
from collections.abc import Callable
from functools import partial
from time import perf_counter
from types import ModuleType
from typing import Any

import numpy as np
from common import denoised, median_seconds, print_header, print_row
from skimage import data as pictures

from pksvd_cli.kernels import groups
from pksvd_cli.learning import trainer
from pksvd_cli.networks import network
from pksvd_cli.noise.synthetic import add_noise
from pksvd_cli.sparse import pursuit
from pksvd_cli.stages import group_filter

MATRIX_SIDE = 1500
REPEATS = 5


# Each of these takes its kernel's arguments.
def pursuit_work(signals: np.ndarray, atoms: Any, gram: Any, penalties: Any, width: int, *rest: Any) -> int:
    return signals.size * width


def update_work(atoms: np.ndarray, residuals: Any, values: Any, ends: Any, users: Any, steps: int, *rest: Any) -> int:
    return len(users) * atoms.shape[1] * (2 * steps + 2)


def matching_work(guide: Any, rows: np.ndarray, columns: np.ndarray, *rest: Any) -> int:
    side, _, window = rest[2:5]
    return len(rows) * len(columns) * (side * window) ** 2


def filtering_work(pilot: np.ndarray, data: Any, variances: Any, matches: np.ndarray, side: int, *rest: Any) -> int:
    count, size = matches.shape
    return len(pilot) * count * (2 * size**2 * side**2 + 3 * size**3)


def convolution_work(images: Any, weights: np.ndarray, *rest: Any) -> int:
    """Winograd's 36 products for each square of 16 pixels. The direct sum would take 144."""
    first, last = rest[3:5]
    return (last - first) * weights.size


class Meter:
    """It stands in for a kernel in the module that calls it, and adds up its time and its work."""

    def __init__(self, module: ModuleType, name: str, count_work: Callable[..., int]) -> None:
        self.name = name
        self._kernel = getattr(module, name)
        self._count_work = count_work
        self.reset()
        setattr(module, name, self)

    def reset(self) -> None:
        self.seconds = 0.0
        self.work = 0

    def __call__(self, *arguments: Any) -> None:
        start = perf_counter()
        self._kernel(*arguments)
        self.seconds += perf_counter() - start
        self.work += self._count_work(*arguments)

    def vector_share(self) -> str:
        """Of the fused multiply-adds in x86 assembly, those on 256-bit registers or wider."""
        (assembly,) = self._kernel.compiled().inspect_asm().values()
        found = re.findall(r"vfn?m(?:add|sub)\d+\w+\s.*", assembly)
        wide = [line for line in found if "ymm" in line or "zmm" in line]
        return f"{len(wide)} of {len(found)}"


def main() -> None:
    meters = [
        Meter(pursuit, "code_signals", pursuit_work),
        Meter(trainer, "update_atoms", update_work),
        Meter(group_filter, "match_patches", matching_work),
        Meter(groups, "filter_groups", filtering_work),
        Meter(network, "convolve_squares", convolution_work),
    ]
    noisy = add_noise(pictures.camera().astype(np.float32), 25)
    denoised(noisy, 25, threads=1)
    matrix = np.ones((MATRIX_SIDE, MATRIX_SIDE), np.float32)
    peak_rate = MATRIX_SIDE**3 / median_seconds(lambda: matrix @ matrix, 9)
    print(f"float32 matrix product, one core: {2 * peak_rate / 1e9:.0f} GFLOP/s")
    for preset in ("fast", "balanced", "paper"):
        for meter in meters:
            meter.reset()
        total = REPEATS * median_seconds(partial(denoised, noisy, 25, preset=preset, threads=1), REPEATS)
        print_header(f"`{preset}`", "Share of the run", "Share of that rate", "Vector multiply-adds")
        for meter in meters:
            if meter.seconds:
                rate = meter.work / meter.seconds / peak_rate
                print_row(meter.name, f"{meter.seconds / total:.0%}", f"{rate:.0%}", meter.vector_share())


if __name__ == "__main__":
    main()
