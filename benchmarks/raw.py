"""Denoising a sensor's mosaic against denoising the developed picture, and what becomes of cameras' own files."""

import io
import sys
from pathlib import Path

import numpy as np
from common import parser, print_header, print_row, psnr, read_set, run, run_parts

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import denoise_volume
from pksvd_cli.files import images

sys.path.append(str(Path(__file__).parents[1] / "tests/files"))
from raw_samples import BAYER, BLACK, NEUTRAL, WHITE, X_TRANS, developed, dng_bytes, exposed, filtered

# The photons at white in a pixel of an APS-C sensor.
PHOTONS = {1600: 2400, 6400: 600, 25600: 150}
READ_VARIANCE = 4


def _planes_by_bm3d(mosaic, photons):
    """It is told the noise, and gets the unbiased inverse of the generalised Anscombe transform."""
    import bm3d

    gain, result = (WHITE - BLACK) / photons, np.empty(mosaic.shape)
    stable = 2 * np.sqrt(((mosaic - float(BLACK)) / gain + READ_VARIANCE + 3 / 8).clip(0))
    for y, x in np.ndindex(2, 2):
        result[y::2, x::2] = np.square(bm3d.bm3d(stable[y::2, x::2], 1) / 2) - 1 / 8 - READ_VARIANCE
    return (BLACK + gain * result).round().clip(0, WHITE).astype(np.uint16)


def _scores(scene, pattern, photons, seed):
    def shown(mosaic):
        return developed(dng_bytes(mosaic, pattern), adjust_maximum_thr=0)[8:-8, 8:-8]

    clean, noisy = shown(exposed(filtered(scene, pattern))), exposed(filtered(scene, pattern), photons, seed)
    results = [shown(noisy), run(shown(noisy)), shown(run(noisy))]
    results += [shown(_planes_by_bm3d(noisy, photons))] if pattern is BAYER else []
    return [psnr(clean, result) for result in results]


def mosaics(data):
    """Every eleventh picture of CBSD68. For X-Trans it is mirrored out to the 512 pixels that LibRaw needs."""
    scenes = [(photo[:320, :320] / 255) ** 2.2 * NEUTRAL for photo in read_set(data / "cbsd68")[::11]]
    large = [np.pad(scene, [(0, 196), (0, 196), (0, 0)], "reflect") for scene in scenes[:3]]
    print_header(
        "No options, dB", "Noisy", "Developed, then denoised", "Denoised, then developed", "`bm3d` on four planes"
    )
    for name, pattern, own, speeds in (("Bayer", BAYER, scenes, PHOTONS), ("X-Trans", X_TRANS, large, [6400])):
        for iso in speeds:
            rows = [_scores(scene, pattern, PHOTONS[iso], seed) for seed, scene in enumerate(own)]
            print_row(f"{name}, ISO {iso}", *np.mean(rows, axis=0), *[""] * (pattern is not BAYER))


def _denoise_in_place(picture):
    (part,) = picture.parts()
    denoise_volume(part.volume, DenoiseOptions(), out=part.volume)


def colour_chart(data):
    """Means in squares of 48 pixels, in linear light."""
    import rawpy

    original = (data / "formats/raw/colorchart.dng").read_bytes()
    picture = images.read(original)
    _denoise_in_place(picture)

    def means(pixels):
        rows, columns = (size // 24 for size in pixels.shape[:2])
        return pixels[: 24 * rows, : 24 * columns].reshape(rows, 24, columns, 24, -1).mean(axis=(1, 3))

    sensed, shown = [], []
    for content in (original, images.encode(picture, "dng")[0]):
        with rawpy.imread(io.BytesIO(content)) as raw:
            light = raw.raw_image_visible - np.float32(raw.black_level_per_channel)[raw.raw_colors_visible]
            light = light[: len(light) // 2 * 2, : light.shape[1] // 2 * 2]
            sensed.append(means(np.dstack([light[y::2, x::2] for y, x in np.ndindex(2, 2)])))
            settings = {"gamma": (1, 1), "no_auto_bright": True, "output_bps": 16, "adjust_maximum_thr": 0}
            shown.append(means(raw.postprocess(half_size=True, **settings)))
    # LibRaw cuts the original's noise off at black, which lifts its shadows.
    is_lit = shown[0].max(axis=2) > 0.03 * 65535
    print_header("Change of colour", "Squares", "Median", "99th percentile", "Most")
    for place, (before, after) in {"On the sensor": sensed, "Developed": shown}.items():
        changes = np.abs(after - before).max(axis=2) / before.max(axis=2)
        for name, own in (("above 3 % of white", changes[is_lit]), ("darker", changes[~is_lit])):
            print_row(f"{place}, {name}", len(own), *(f"{each:.2%}" for each in np.quantile(own, [0.5, 0.99, 1])))


def file_sizes(data):
    """A DNG of the same values is the largest result, since noise is what compresses worst."""
    print_header("File", "Original, MB", "DNG of the same values", "Denoised DNG", "Colour check")
    for name in ("canon_d30.crw", "colorchart.dng", "lossy.dng", "lossy_jpeg_xl.dng"):
        original = (data / "formats/raw" / name).read_bytes()
        picture = images.read(original)
        unchanged, _ = images.encode(picture, "dng")
        _denoise_in_place(picture)
        denoised, _ = images.encode(picture, "dng")
        ratios = (f"{len(result) / len(original):.2f}×" for result in (unchanged, denoised))
        print_row(name, len(original) / 1e6, *ratios, picture.series[0].metadata.container.match.name.lower())


if __name__ == "__main__":
    run_parts(parser(__doc__), mosaics, colour_chart, file_sizes)
