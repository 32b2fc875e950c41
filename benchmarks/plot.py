"""The plot of PSNR against time for docs/figures.md."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from common import psnr, side_by_side
from peers import DENOISERS, bm3d_on_one_thread

Pairs = list[tuple[np.ndarray, np.ndarray]]


class Point(NamedTuple):
    """The seconds for a 512×512 image on one core, and the Set12 mean at σ = 25."""

    seconds: float
    psnr: float


def _point_of(denoise: Callable[[np.ndarray, float], np.ndarray], pairs: Pairs) -> Point:
    calls = {index: partial(denoise, noisy, 25) for index, (_, noisy) in enumerate(pairs)}
    seconds, results = side_by_side(calls, 1)
    times = [seconds[index] for index in calls if len(results[index]) == 512]
    scores = [psnr(clean, results[index]) for index, (clean, _) in enumerate(pairs)]
    return Point(median(times), fmean(scores))


def _other_peers(pairs: Pairs) -> dict[str, Point]:
    import cv2

    cv2.setNumThreads(1)
    denoisers = {name: denoise for name, denoise in DENOISERS.items() if "NL-means" in name}
    denoisers["bm3d"] = bm3d_on_one_thread
    return {name: _point_of(denoise, pairs) for name, denoise in denoisers.items()}


def plot_quality_against_time(points: dict[str, Point], pairs: Pairs, path: Path) -> None:
    """`points` has the presets and the AVX2 peer. The other peers are measured here, on the clean and noisy `pairs`."""
    from matplotlib.figure import Figure

    presets = [points[name] for name in ("fast", "balanced", "best")]
    avx2 = [point for name, point in points.items() if "AVX2" in name]
    others = _other_peers(pairs)

    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot(*zip(*presets, strict=True), "o-", color="C0", label="pksvd")
    axes.plot(*points["paper"], "o", color="C0")
    axes.plot(*zip(*avx2, strict=True), "s-", color="C1", label="AVX2 BM3D, five settings")
    axes.plot(*zip(*others.values(), strict=True), "^", color="C7", label="other peers")
    for name, point in (points | others).items():
        if "AVX2" not in name:
            axes.annotate(name, point, xytext=(0, 7), textcoords="offset points", ha="center", fontsize=9)
    axes.set(xscale="log", xlabel="seconds for 512×512, one core", ylabel="Set12 PSNR at σ = 25, dB")
    axes.margins(0.08)
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)
