"""What the benchmarks share: the data, the noise protocol, timing and tables."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import Any, NamedTuple

import imageio.v3 as iio
import numpy as np

from pksvd_cli import denoise
from pksvd_cli.metrics import psnr as psnr_at_peak
from pksvd_cli.noise.synthetic import add_noise

Command = Sequence[str | Path]

PKSVD = [sys.executable, "-m", "pksvd_cli"]
# Indices into Set12.
HOUSE = 1
LENA = 7
BARBARA = 8
BOATS = 9
# A Gaussian's full width at half maximum, in units of its σ.
FWHM = 2.355


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of test sets (see docs/figures.md)")
    return parser


def parse_with_parts(parser: argparse.ArgumentParser, *parts: Callable[[Any], None]) -> argparse.Namespace:
    """The options, whose `parts` are all of these, or those that `--only` names."""
    named = {part.__name__: part for part in parts}
    parser.add_argument("--only", nargs="*", choices=named, default=list(named), help="the parts to run")
    options = parser.parse_args()
    options.parts = [named[name] for name in options.only]
    return options


def run_parts(description: str, *parts: Callable[[Path], None]) -> None:
    """Call each of the `parts` with the data's folder, or only those that are asked for."""
    options = parse_with_parts(argument_parser(description), *parts)
    for part in options.parts:
        part(options.data)


def read_set(folder: Path) -> list[np.ndarray]:
    """The PNG images of a folder in sorted order, as float32 on the scale 0–255."""
    paths = sorted(folder.glob("*.png"))
    if not paths:
        raise SystemExit(f"no PNG images in {folder}")
    return [iio.imread(path).astype(np.float32) for path in paths]


def noisy_pairs(images: Sequence[np.ndarray], sigma: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each clean image with its noisy one. By the literature's protocol, image i gets the noise of seed i."""
    return [(image, add_noise(image, sigma, seed)) for seed, image in enumerate(images)]


def psnr(clean: np.ndarray, result: np.ndarray) -> float:
    return psnr_at_peak(clean, np.clip(result, 0, 255), 255)


def channel_axis_of(image: np.ndarray) -> int | None:
    return -1 if image.ndim == 3 else None


def denoised(image: np.ndarray, sigma: float | None = None, **options: Any) -> np.ndarray:
    """`denoise`, for a grey or a colour image."""
    return denoise(image, sigma, channel_axis=channel_axis_of(image), **options)


def side_by_side[Name](
    calls: Mapping[Name, Callable[[], Any]], repeats: int
) -> tuple[dict[Name, float], dict[Name, Any]]:
    """The median seconds and the last result of each named call. They alternate, so drift hits all alike."""
    seconds: dict[Name, list[float]] = {name: [] for name in calls}
    results = {}
    for _ in range(repeats):
        for name, call in calls.items():
            start = perf_counter()
            results[name] = call()
            seconds[name].append(perf_counter() - start)
    return {name: median(times) for name, times in seconds.items()}, results


def median_seconds(call: Callable[[], Any], repeats: int) -> float:
    seconds, _ = side_by_side({"call": call}, repeats)
    return seconds["call"]


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def _started(command: Command) -> subprocess.Popen[bytes]:
    """As a user's shell would start it: with bytecode cached, and none of this script's BLAS settings."""
    dropped = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def run_command(command: Command) -> int:
    """Gives its exit code."""
    return _started(command).wait()


def measured(command: Command) -> Cost:
    """The time of a command and its peak resident memory, which Linux keeps as VmHWM."""
    start = perf_counter()
    process = _started(command)
    kibibytes = 0
    while process.poll() is None:
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            kibibytes = int(status.split("VmHWM:")[1].split()[0])
        sleep(0.01)
    if process.returncode:
        raise SystemExit(f"failed: {command}")
    return Cost(perf_counter() - start, kibibytes / 1024)


def print_header(*cells: object) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def print_row(*cells: object) -> None:
    """A row of a Markdown table. Floats get two decimals."""
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)
