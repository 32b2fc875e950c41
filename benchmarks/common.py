"""What the benchmarks share: the data, the noise protocol, timing and tables."""

import argparse
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import NamedTuple

import imageio.v3 as iio
import numpy as np

from pksvd_cli import denoise
from pksvd_cli.metrics import psnr as psnr_at_peak
from pksvd_cli.noise.synthetic import add_noise

PKSVD = [sys.executable, "-m", "pksvd_cli"]


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder of test sets (see docs/figures.md)")
    return arguments


def run_parts(arguments, *parts):
    """Call each of the `parts` with the data's folder, or only those that are asked for."""
    named = {part.__name__: part for part in parts}
    arguments.add_argument("--only", nargs="+", choices=named, default=list(named))
    options = arguments.parse_args()
    for name in options.only:
        named[name](options.data)


def read_set(folder):
    """The PNG images of a folder in sorted order, as float32 on the scale 0–255."""
    paths = sorted(Path(folder).glob("*.png"))
    if not paths:
        raise SystemExit(f"no PNG images in {folder}")
    return [iio.imread(path).astype(np.float32) for path in paths]


def noisy_set(images, sigma):
    """The literature's protocol: image i gets the noise of seed i, and is not clipped."""
    return [add_noise(image, sigma, seed) for seed, image in enumerate(images)]


def psnr(clean, result):
    return psnr_at_peak(clean, np.clip(result, 0, 255), 255)


def run(image, sigma=None, **options):
    """`denoise`, for a grey or a colour image."""
    return denoise(image, sigma, channel_axis=-1 if image.ndim == 3 else None, **options)


def side_by_side(calls, repeats):
    """The median seconds and the last result of each named call. They take turns, so drift hits all alike."""
    seconds, results = {name: [] for name in calls}, {}
    for _ in range(repeats):
        for name, call in calls.items():
            start = perf_counter()
            results[name] = call()
            seconds[name].append(perf_counter() - start)
    return {name: median(times) for name, times in seconds.items()}, results


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def started(command):
    """Run a command as a user's shell would: with bytecode cached, and none of this script's BLAS settings."""
    dropped = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def measured(command):
    """The time of a command and its peak resident memory, which Linux keeps as VmHWM."""
    begin, process, peak = perf_counter(), started(command), 0
    while process.poll() is None:
        with suppress(OSError, IndexError):
            peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
        sleep(0.01)
    if process.returncode:
        raise SystemExit(f"failed: {command}")
    return Cost(perf_counter() - begin, peak / 1024)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def print_row(*cells):
    """A row of a Markdown table. Floats get two decimals."""
    print(
        "|",
        " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )
