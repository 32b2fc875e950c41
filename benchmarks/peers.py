"""The denoisers to compare, each as a call on (noisy, sigma). Run as a script, it makes one such call."""

import json
import subprocess
import sys
from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

HERE = Path(__file__).parent


def ours(preset, threads=None):
    def call(noisy, sigma):
        from common import run

        return run(noisy, sigma, preset=preset, threads=threads)

    return call


def bm3d_authors(noisy, sigma):
    import bm3d

    return (bm3d.bm3d_rgb if noisy.ndim == 3 else bm3d.bm3d)(noisy, sigma)


def skimage_nlm(noisy, sigma):
    from skimage.restoration import denoise_nl_means

    return denoise_nl_means(noisy, patch_size=5, patch_distance=6, h=0.6 * sigma, sigma=sigma)


def opencv_nlm(noisy, sigma):
    import cv2

    return cv2.fastNlMeansDenoising(noisy.round().clip(0, 255).astype(np.uint8), h=0.96 * sigma)


@cache
def _dncnn_layers(channels):
    from torch import nn

    widths = pairwise([channels, *[64] * 16, channels])
    return nn.Sequential(*[layer for pair in widths for layer in (nn.Conv2d(*pair, 3, padding=1), nn.ReLU(True))][:-1])


def dncnn(noisy, sigma):
    """With random weights, so only its time means anything. Channels last is PyTorch's fastest layout on a CPU."""
    import torch

    image = torch.from_numpy(np.atleast_3d(noisy))[None].permute(0, 3, 1, 2)
    with torch.inference_mode():
        layers = _dncnn_layers(image.shape[1]).to(memory_format=torch.channels_last)
        return (image - layers(image)).permute(0, 2, 3, 1).numpy().reshape(noisy.shape)


DENOISERS = {
    **{preset: ours(preset) for preset in ("fast", "balanced", "best", "paper")},
    "bm3d": bm3d_authors,
    "DnCNN": dncnn,
    "scikit-image NL-means": skimage_nlm,
    "OpenCV NL-means": opencv_nlm,
}


class Avx2Bm3d:
    """The peer in its own process. Its time is its own account, which leaves out the exchange of files."""

    def __init__(self, python):
        self._folder = TemporaryDirectory()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([python, HERE / "avx2_peer.py"], **pipes)

    def __call__(self, noisy, its_sigma, step, reach):
        source, target = (f"{self._folder.name}/{name}.npy" for name in ("noisy", "result"))
        np.save(source, noisy)
        print(json.dumps([source, target, its_sigma, step, reach]), file=self._process.stdin, flush=True)
        seconds = float(self._process.stdout.readline())
        return np.load(target), seconds


def peak_memory(name, colour):
    """Of a fresh process that denoises one 512×512 image."""
    from common import measured

    return measured([sys.executable, __file__, name, "3" * colour]).mebibytes


if __name__ == "__main__":
    shape = (512, 512, 3) if sys.argv[2] else (512, 512)
    DENOISERS[sys.argv[1]](np.random.default_rng(0).normal(128, 25, shape).astype(np.float32), 25)
