"""The plot of PSNR against time for docs/figures.md."""

from functools import partial

import bm3d
import cv2
import numpy as np
from common import psnr, side_by_side
from matplotlib.figure import Figure
from peers import DENOISERS


def other_peers(pairs):
    """Their Set12 mean at σ = 25 and their time for a 512×512 image, on one core."""
    cv2.setNumThreads(1)
    profile = bm3d.BM3DProfile()
    profile.num_threads = 1
    calls = {name: call for name, call in DENOISERS.items() if "NL-means" in name}
    for name, call in (calls | {"bm3d": partial(bm3d.bm3d, profile=profile)}).items():
        seconds, results = side_by_side({i: partial(call, noisy, 25) for i, (_, noisy) in enumerate(pairs)}, 1)
        score = np.mean([psnr(clean, results[index]) for index, (clean, _) in enumerate(pairs)])
        yield name, (np.median([seconds[index] for index in seconds if len(results[index]) == 512]), score)


def plot_quality_against_time(points, pairs, path):
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    presets = [points[name] for name in ("fast", "balanced", "best")]
    axes.plot(*zip(*presets, strict=True), "o-", color="C0", label="pksvd")
    axes.plot(*points["paper"], "o", color="C0")
    avx2 = [point for name, point in points.items() if "AVX2" in name]
    axes.plot(*zip(*avx2, strict=True), "s-", color="C1", label="AVX2 BM3D, five settings")
    others = dict(other_peers(pairs))
    axes.plot(*zip(*others.values(), strict=True), "^", color="C7", label="other peers")
    for name, point in (points | others).items():
        if "AVX2" not in name:
            axes.annotate(name, point, xytext=(0, 7), textcoords="offset points", ha="center", fontsize=9)
    axes.set(xscale="log", xlabel="seconds for 512×512, one core", ylabel="Set12 PSNR at σ = 25, dB")
    axes.margins(0.08)
    axes.grid(alpha=0.25)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)
