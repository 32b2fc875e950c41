"""What the benchmarks share: the data, the noise protocol, timing and tables."""

import argparse
from pathlib import Path
from statistics import median
from time import perf_counter

import imageio.v3 as iio
import numpy as np

from pksvd_cli import denoise
from pksvd_cli.metrics import psnr as psnr_at_peak
from pksvd_cli.noise.synthetic import add_noise


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder of test sets (see docs/figures.md)")
    return arguments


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
