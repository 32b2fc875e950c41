"""The denoisers to compare, each as a call on (noisy, sigma). Run as a script, it makes one such call.

Each imports its library when it is called, so that the peak memory of one holds nothing of the others.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

HERE = Path(__file__).parent
PRESETS = ("fast", "balanced", "best", "paper")


def ours(noisy: np.ndarray, sigma: float, *, preset: str, threads: int | None = None) -> np.ndarray:
    from common import denoised

    return denoised(noisy, sigma, preset=preset, threads=threads)


def bm3d_authors(noisy: np.ndarray, sigma: float) -> np.ndarray:
    import bm3d

    denoise = bm3d.bm3d_rgb if noisy.ndim == 3 else bm3d.bm3d
    return denoise(noisy, sigma)


def bm3d_on_one_thread(noisy: np.ndarray, sigma: float) -> np.ndarray:
    """With more threads, its result varies from run to run."""
    import bm3d

    profile = bm3d.BM3DProfile()
    profile.num_threads = 1
    denoise = bm3d.bm3d_rgb if noisy.ndim == 3 else bm3d.bm3d
    return denoise(noisy, sigma, profile)


def skimage_nlm(noisy: np.ndarray, sigma: float) -> np.ndarray:
    from skimage.restoration import denoise_nl_means

    return denoise_nl_means(noisy, patch_size=5, patch_distance=6, h=0.6 * sigma, sigma=sigma)


def opencv_nlm(noisy: np.ndarray, sigma: float) -> np.ndarray:
    import cv2

    return cv2.fastNlMeansDenoising(noisy.round().clip(0, 255).astype(np.uint8), h=0.96 * sigma)


@cache
def _dncnn_layers(channels: int) -> Any:
    from torch import nn

    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([channels, *[64] * 16, channels]):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def dncnn(noisy: np.ndarray, sigma: float) -> np.ndarray:
    """With random weights, so only its time means anything. Channels last is PyTorch's fastest layout on a CPU."""
    import torch

    image = torch.from_numpy(np.atleast_3d(noisy))[None].permute(0, 3, 1, 2)
    with torch.inference_mode():
        layers = _dncnn_layers(image.shape[1]).to(memory_format=torch.channels_last)
        return (image - layers(image)).permute(0, 2, 3, 1).numpy().reshape(noisy.shape)


DENOISERS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    **{preset: partial(ours, preset=preset) for preset in PRESETS},
    "bm3d": bm3d_authors,
    "DnCNN": dncnn,
    "scikit-image NL-means": skimage_nlm,
    "OpenCV NL-means": opencv_nlm,
}


class Avx2Bm3d:
    """The peer in its own process. Its time is its own account, which leaves out the exchange of files."""

    def __init__(self, python: str) -> None:
        self._folder = TemporaryDirectory()
        command = [python, str(HERE / "avx2_peer.py")]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __call__(self, noisy: np.ndarray, its_sigma: float, step: int, search_range: int) -> tuple[np.ndarray, float]:
        """The result, and the seconds that it took."""
        source = f"{self._folder.name}/noisy.npy"
        target = f"{self._folder.name}/result.npy"
        np.save(source, noisy)
        print(json.dumps([source, target, its_sigma, step, search_range]), file=self._process.stdin, flush=True)
        assert self._process.stdout is not None
        seconds = float(self._process.stdout.readline())
        return np.load(target), seconds


def peak_memory(name: str, kind: str) -> float:
    """In MiB, of a fresh process that denoises one "grey" or "colour" image of 512×512."""
    from common import measured

    return measured([sys.executable, __file__, name, kind]).mebibytes


def main() -> None:
    name, kind = sys.argv[1:]
    shape = (512, 512, 3) if kind == "colour" else (512, 512)
    DENOISERS[name](np.random.default_rng(0).normal(128, 25, shape).astype(np.float32), 25)


if __name__ == "__main__":
    main()
