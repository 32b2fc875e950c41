"""Filling missing pixels, and finding defective ones."""

from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
from common import FWHM, channel_axis_of, denoised, noisy_pairs, print_header, print_row, psnr, read_set, run_parts
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage.restoration import inpaint_biharmonic

from pksvd_cli import inpaint

SKY_SIDE = 512
SKY_PHOTONS = 400.0
STARS_IN_A_ROW = 12
STARS = STARS_IN_A_ROW**2


def filled(image: np.ndarray, mask: np.ndarray, **options: Any) -> np.ndarray:
    return inpaint(image, mask, channel_axis=channel_axis_of(image), **options)


def random_pixels(data: Path) -> None:
    cases = {
        "Barbara, 50 %": ("set12/09.png", "missing/09_50_masked.png"),
        "Grey butterfly, 75 %": ("missing/butterfly_gray.png", "missing/butterfly_gray_75_masked.png"),
        "Colour butterfly, 80 %": ("missing/butterfly_color.png", "missing/butterfly_color_80_masked.png"),
    }
    presets = "fast", "balanced", "best"
    print_header("Missing pixels, dB", *presets)
    for name, paths in cases.items():
        clean, masked = (iio.imread(data / path) for path in paths)
        mask = np.asarray((np.atleast_3d(masked) == 0).all(axis=2))
        print_row(name, *(psnr(clean, filled(masked, mask, preset=preset)) for preset in presets))


def _damage(kind: str, side: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of eight strokes or lines of text."""
    picture = Image.new("1", (side, side))
    draw = ImageDraw.Draw(picture)
    for width in range(1, 9):
        start = (width - 1) * side // 8
        if kind == "Scratches":
            draw.line(rng.uniform(0, side, 4).tolist(), fill=1, width=width)
        elif kind == "Dead columns":
            left = start + int(rng.integers(4, side // 8 - 12))
            draw.rectangle((left, 0, left + width - 1, side), fill=1)
        else:
            font = ImageFont.load_default(side // 14)
            draw.text((4, start), "Sparse codes fill the gaps 0123", 1, font, stroke_width=width % 2)
    return np.array(picture, np.uint8) > 0


def strokes(data: Path) -> None:
    print_header("Set12, dB", "Ours", "Biharmonic", "Lead")
    for kind in ("Scratches", "Text", "Dead columns"):
        rows = []
        for seed, clean in enumerate(read_set(data / "set12")):
            mask = _damage(kind, len(clean), np.random.default_rng(seed))
            damaged = clean * ~mask
            rows.append([psnr(clean, filled(damaged, mask)), psnr(clean, inpaint_biharmonic(damaged, mask))])
        ours, theirs = np.mean(rows, axis=0)
        print_row(kind, ours, theirs, ours - theirs)


def salt_and_pepper(data: Path) -> None:
    rows = []
    for seed, (clean, noisy) in enumerate(noisy_pairs(read_set(data / "set12"), 15)):
        draws = np.random.default_rng([1, seed]).random(clean.shape)
        broken = noisy.copy()
        broken[draws < 0.05] = 0
        broken[draws > 0.95] = 255
        alone = denoised(noisy, 15)
        told = denoised(broken, 15, remove_outliers=True)
        blind = denoised(broken, remove_outliers=True)
        rows.append([psnr(clean, result) for result in (alone, told, blind)])
    print_header("Set12 at σ = 15, dB", "Alone", "With 10 % salt and pepper", "And with no --sigma")
    print_row("", *np.mean(rows, axis=0))


def _star_field(rng: np.random.Generator, full_width: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean photons of a sky, and a map with the number of each star in its aperture."""
    rows, columns = np.indices((SKY_SIDE, SKY_SIDE))
    grid = np.indices((STARS_IN_A_ROW, STARS_IN_A_ROW)).reshape(2, -1).T
    centres = (grid + 0.5) * SKY_SIDE / STARS_IN_A_ROW + rng.uniform(-8, 8, (STARS, 2))
    peaks = np.geomspace(400, 40_000, STARS)
    sky = np.full(rows.shape, SKY_PHOTONS)
    apertures = np.zeros(rows.shape, int)
    for number, ((y, x), peak) in enumerate(zip(centres, peaks, strict=True), 1):
        distances = np.hypot(rows - y, columns - x) / (full_width / FWHM)
        sky += peak * np.exp(-(distances**2) / 2)
        apertures[distances < 3] = number
    return sky, apertures


def hot_pixels(data: Path) -> None:
    """The stars' flux is held against that in the same sky without hot pixels, denoised without the option."""
    print_header("Stars and 0.3 % of hot pixels", "Hot pixels gone", "Most flux that a star loses")
    for full_width in (1.6, 2.5, 4):
        rng = np.random.default_rng(0)
        sky, apertures = _star_field(rng, full_width)
        noisy = rng.poisson(sky).astype(np.float32)
        is_hot = (rng.random(sky.shape) < 0.003) & (apertures == 0)
        excess = is_hot * np.exp(rng.uniform(np.log(150), np.log(30_000), sky.shape))
        plain = denoised(noisy)
        corrected = denoised(noisy + excess.astype(np.float32), remove_outliers=True)
        numbers = range(1, STARS + 1)
        before, after = (ndimage.sum_labels(each - SKY_PHOTONS, apertures, numbers) for each in (plain, corrected))
        gone = np.mean(np.abs(corrected - sky)[is_hot] < 0.2 * excess[is_hot])
        print_row(f"{full_width} pixels wide at half height", f"{gone:.1%}", f"{np.max(1 - after / before):.1%}")


if __name__ == "__main__":
    run_parts(__doc__, random_pixels, strokes, salt_and_pepper, hot_pixels)
