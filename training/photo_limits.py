"""Compare the limits that keep a photo's texture: what each costs on real photos, and what it saves of a texture."""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scenes import read_picture
from scipy import ndimage

from pksvd_cli import denoise
from pksvd_cli.metrics import psnr

SIDE = 384
# Each constant, with the values to try beside its own. The last turns that limit off.
CANDIDATES = {
    "noise.envelope._MARGIN": (2.0, 1e9),
    "noise.envelope._SLOPE": (0.5, 1e9),
    "stages.residual_correction._TEXTURE_KNEE": (0.5, 1.0, 1e9),
    "stages.residual_correction._MOST_REMOVED": (1.5, 1e9),
    "stages.residual_correction._LEAST_REMOVED": (0.4, 1e9),
}

type Pair = tuple[np.ndarray, np.ndarray]


def real_pairs(data: Path, pattern: str, every: int) -> list[Pair]:
    """Noisy and clean."""
    paths = sorted(data.glob(pattern))[::every]
    pairs = [(path, path.with_name(path.name.replace("_real", "_mean"))) for path in paths]
    return [(np.asarray(read_picture(noisy)), np.asarray(read_picture(clean))) for noisy, clean in pairs]


def textured_pair(seed: int) -> Pair:
    """A patch of random texture on a shaded wall, under a camera's light noise."""
    rng = np.random.default_rng(seed)

    def field(width: float, channels: int) -> np.ndarray:
        values = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE, channels)), (width, width, 0))
        return values / values.std()

    clean = rng.uniform(110, 190, 3) + 15 * field(50, 1)
    patch = np.s_[SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4]
    clean[patch] = (rng.uniform(60, 180, 3) + rng.uniform(4, 15) * field(rng.uniform(0.6, 1.2), 1))[patch]
    noise = rng.uniform(1, 3) * (field(0.7, 1) + 0.5 * field(1.5, 3))
    return (clean + noise).round().clip(0, 255).astype(np.uint8), clean


def scores(pairs: list[Pair]) -> np.ndarray:
    return np.array([psnr(clean, denoise(noisy, channel_axis=-1), 255) for noisy, clean in pairs])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of training sets (see docs/training.md)")
    parser.add_argument("--every", type=int, default=3, help="use one in so many real pairs")
    options = parser.parse_args()
    sets = {
        "SIDD": real_pairs(options.data, "cameras/fit/sidd*_real.*", 2 * options.every),
        "PolyU": real_pairs(options.data, "cameras/fit/polyu*_real.*", options.every),
        "texture": [textured_pair(seed) for seed in range(6)],
    }
    shipped = {name: scores(pairs) for name, pairs in sets.items()}
    for constant, values in CANDIDATES.items():
        for value in values:
            with patch(f"pksvd_cli.{constant}", value):
                changes = {name: scores(pairs) - shipped[name] for name, pairs in sets.items()}
            figures = [f"{name} {each.mean():+.3f} dB (worst {each.min():+.2f})" for name, each in changes.items()]
            print(f"{constant} = {value:g}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
