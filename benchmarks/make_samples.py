"""Rebuild sample_images/ from the pictures that scikit-image ships, and the README's picture from them."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
from common import run
from skimage import data

from pksvd_cli.noise.synthetic import add_noise

FOLDER = Path(__file__).parent.parent / "sample_images"


def shot_noise(clean, gain=6.0, read_noise=1.5, offset=10.0):
    rng = np.random.default_rng(0)
    noisy = offset + gain * rng.poisson((clean - offset) / gain) + read_noise * rng.standard_normal(clean.shape)
    return noisy.round().clip(0, 255).astype(np.uint8)


def main():
    camera, astronaut = data.camera()[64:320, 128:384], data.astronaut()[20:276, 100:356]
    cell = (10 + 0.6 * data.cell()[250:506, 290:546]).round().astype(np.uint8)
    pairs = {
        "camera": (camera, add_noise(camera, 25)),
        "astronaut": (astronaut, add_noise(astronaut, 25)),
        "cell": (cell, shot_noise(cell)),
    }
    for name, (clean, noisy) in pairs.items():
        iio.imwrite(FOLDER / f"{name}_clean.png", clean, optimize=True)
        iio.imwrite(FOLDER / f"{name}_noisy.png", noisy, optimize=True)
    before = [noisy for _, noisy in pairs.values()]
    rows = [
        np.hstack([np.atleast_3d(image) * np.ones(3, np.uint8) for image in row]) for row in (before, map(run, before))
    ]
    iio.imwrite(FOLDER.parent / "docs/before_after.png", np.vstack(rows), optimize=True)


if __name__ == "__main__":
    main()
