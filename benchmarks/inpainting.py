"""Filling missing pixels, and finding broken ones."""

import imageio.v3 as iio
import numpy as np
from common import noisy_set, parser, print_header, print_row, psnr, read_set, run, run_parts
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage.restoration import inpaint_biharmonic

from pksvd_cli import inpaint


def filled(image, mask, **options):
    return inpaint(image, mask, channel_axis=-1 if image.ndim == 3 else None, **options)


def random_pixels(data):
    cases = {
        "Barbara, 50 %": ("set12/09.png", "missing/09_50_masked.png"),
        "Grey butterfly, 75 %": ("missing/butterfly_gray.png", "missing/butterfly_gray_75_masked.png"),
        "Colour butterfly, 80 %": ("missing/butterfly_color.png", "missing/butterfly_color_80_masked.png"),
    }
    presets = "fast", "balanced", "best"
    print_header("Missing pixels, dB", *presets)
    for name, paths in cases.items():
        clean, masked = (iio.imread(data / path) for path in paths)
        mask = (np.atleast_3d(masked) == 0).all(axis=2)
        print_row(name, *(psnr(clean, filled(masked, mask, preset=preset)) for preset in presets))


def _damage(kind, side, rng):
    picture = Image.new("1", (side, side))
    draw = ImageDraw.Draw(picture)
    for width in range(1, 9):
        if kind == "Scratches":
            draw.line(rng.uniform(0, side, 4).tolist(), fill=1, width=width)
        elif kind == "Dead columns":
            left = (width - 1) * side // 8 + int(rng.integers(4, side // 8 - 12))
            draw.rectangle((left, 0, left + width - 1, side), fill=1)
        else:
            font = ImageFont.load_default(side // 14)
            draw.text((4, (width - 1) * side // 8), "Sparse codes fill the gaps 0123", 1, font, stroke_width=width % 2)
    return np.array(picture, np.uint8) > 0


def strokes(data):
    print_header("Set12, dB", "Ours", "Biharmonic", "Lead")
    for kind in ("Scratches", "Text", "Dead columns"):
        rows = []
        for seed, clean in enumerate(read_set(data / "set12")):
            mask = _damage(kind, len(clean), np.random.default_rng(seed))
            rows.append([psnr(clean, fill(clean * ~mask, mask)) for fill in (filled, inpaint_biharmonic)])
        ours, theirs = np.mean(rows, axis=0)
        print_row(kind, ours, theirs, ours - theirs)


def salt_and_pepper(data):
    clean, rows = read_set(data / "set12"), []
    for seed, (image, noisy) in enumerate(zip(clean, noisy_set(clean, 15), strict=True)):
        draws = np.random.default_rng([1, seed]).random(image.shape)
        broken = np.where(draws < 0.05, 0, np.where(draws > 0.95, 255, noisy))
        results = run(noisy, 15), run(broken, 15, remove_outliers=True), run(broken, remove_outliers=True)
        rows.append([psnr(image, result) for result in results])
    print_header("Set12 at σ = 15, dB", "Alone", "With 10 % salt and pepper", "And with no --sigma")
    print_row("", *np.mean(rows, axis=0))


def hot_pixels(data):
    """The stars' flux is held against that in the same sky without hot pixels, denoised without the option."""
    print_header("Stars and 0.3 % of hot pixels", "Hot pixels gone", "Most flux that a star loses")
    for width in (1.6, 2.5, 4):
        rng, (rows, columns) = np.random.default_rng(0), np.indices((512, 512))
        places = (np.indices((12, 12)).reshape(2, -1).T + 0.5) * 512 / 12 + rng.uniform(-8, 8, (144, 2))
        sky, apertures = np.full((512, 512), 400.0), np.zeros((512, 512), int)
        for number, ((y, x), peak) in enumerate(zip(places, np.geomspace(400, 40_000, 144), strict=True), 1):
            distances = np.hypot(rows - y, columns - x) / (width / 2.355)
            sky += peak * np.exp(-(distances**2) / 2)
            apertures[distances < 3] = number
        noisy, hot = rng.poisson(sky).astype(np.float32), (rng.random(sky.shape) < 0.003) & (apertures == 0)
        excess = hot * np.exp(rng.uniform(np.log(150), np.log(30_000), sky.shape))
        plain, mended = run(noisy), run(noisy + excess.astype(np.float32), remove_outliers=True)
        before, after = (ndimage.sum_labels(each - 400, apertures, range(1, 145)) for each in (plain, mended))
        gone = np.mean(np.abs(mended - sky)[hot] < 0.2 * excess[hot])
        print_row(f"{width} pixels wide at half height", f"{gone:.1%}", f"{np.max(1 - after / before):.1%}")


if __name__ == "__main__":
    run_parts(parser(__doc__), random_pixels, strokes, salt_and_pepper, hot_pixels)
