"""Rebuild sample_images/ from the pictures that scikit-image ships, and the README's picture from them."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
from common import denoised
from skimage import data

from pksvd_cli.noise.synthetic import add_noise

ROOT = Path(__file__).parents[1]


def with_shot_noise(clean: np.ndarray, gain: float = 6.0, read_noise: float = 1.5, offset: float = 10.0) -> np.ndarray:
    rng = np.random.default_rng(0)
    noisy = offset + gain * rng.poisson((clean - offset) / gain) + read_noise * rng.standard_normal(clean.shape)
    return noisy.round().clip(0, 255).astype(np.uint8)


def in_a_row(images: list[np.ndarray]) -> np.ndarray:
    """As one colour picture."""
    return np.hstack([np.atleast_3d(image) * np.ones(3, np.uint8) for image in images])


def main() -> None:
    camera = data.camera()[64:320, 128:384]
    astronaut = data.astronaut()[20:276, 100:356]
    cell = (10 + 0.6 * data.cell()[250:506, 290:546]).round().astype(np.uint8)
    pairs = {
        "camera": (camera, add_noise(camera, 25)),
        "astronaut": (astronaut, add_noise(astronaut, 25)),
        "cell": (cell, with_shot_noise(cell)),
    }
    for name, (clean, noisy) in pairs.items():
        iio.imwrite(ROOT / f"sample_images/{name}_clean.png", clean, optimize=True)
        iio.imwrite(ROOT / f"sample_images/{name}_noisy.png", noisy, optimize=True)
    before = [noisy for _, noisy in pairs.values()]
    after = [denoised(noisy) for noisy in before]
    iio.imwrite(ROOT / "docs/before_after.png", np.vstack([in_a_row(before), in_a_row(after)]), optimize=True)


if __name__ == "__main__":
    main()
