"""Denoising a sensor's CFA data against denoising the developed picture, and what becomes of cameras' own files."""

import io
import sys
from pathlib import Path
from typing import Any

import numpy as np
from common import denoised, print_header, print_row, psnr, read_set, run_parts

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.files import images
from pksvd_cli.files.picture import Picture

sys.path.append(str(Path(__file__).parents[1] / "tests/files"))
from raw_samples import BAYER, BLACK, NEUTRAL, WHITE, X_TRANS, developed, dng_bytes, exposed, filtered

# The photons at white in a pixel of an APS-C sensor, by ISO.
PHOTONS = {1600: 2400, 6400: 600, 25600: 150}
READ_VARIANCE = 4
# The side of the squares whose colour is compared, in pixels of half size.
SQUARE = 24


def _planes_by_bm3d(raw: np.ndarray, photons: int) -> np.ndarray:
    """It is told the noise, and gets the unbiased inverse of the generalised Anscombe transform."""
    import bm3d

    gain = (WHITE - BLACK) / photons
    stable = 2 * np.sqrt(((raw - float(BLACK)) / gain + READ_VARIANCE + 3 / 8).clip(0))
    result = np.empty(raw.shape)
    for y, x in np.ndindex(2, 2):
        result[y::2, x::2] = np.square(bm3d.bm3d(stable[y::2, x::2], 1) / 2) - 1 / 8 - READ_VARIANCE
    return (BLACK + gain * result).round().clip(0, WHITE).astype(np.uint16)


def _scores(scene: np.ndarray, pattern: np.ndarray, photons: int, seed: int) -> list[float]:
    """Noisy, developed first, denoised first, and for a Bayer pattern `bm3d`."""

    def shown(raw: np.ndarray) -> np.ndarray:
        return developed(dng_bytes(raw, pattern), adjust_maximum_thr=0)[8:-8, 8:-8]

    light = filtered(scene, pattern)
    clean = shown(exposed(light))
    noisy = exposed(light, photons, seed)
    results = [shown(noisy), denoised(shown(noisy)), shown(denoised(noisy))]
    if pattern is BAYER:
        results.append(shown(_planes_by_bm3d(noisy, photons)))
    return [psnr(clean, result) for result in results]


def mosaics(data: Path) -> None:
    """Every eleventh picture of CBSD68. For X-Trans it is mirrored out to the 512 pixels that LibRaw needs."""

    def mean_scores(scenes: list[np.ndarray], pattern: np.ndarray, iso: int) -> np.ndarray:
        return np.mean([_scores(scene, pattern, PHOTONS[iso], seed) for seed, scene in enumerate(scenes)], axis=0)

    scenes = [(photo[:320, :320] / 255) ** 2.2 * NEUTRAL for photo in read_set(data / "cbsd68")[::11]]
    large = [np.pad(scene, [(0, 196), (0, 196), (0, 0)], "reflect") for scene in scenes[:3]]
    print_header(
        "No options, dB", "Noisy", "Developed, then denoised", "Denoised, then developed", "`bm3d` on four planes"
    )
    for iso in PHOTONS:
        print_row(f"Bayer, ISO {iso}", *mean_scores(scenes, BAYER, iso))
    print_row("X-Trans, ISO 6400", *mean_scores(large, X_TRANS, 6400), "")


def _denoise_in_place(picture: Picture) -> None:
    (part,) = picture.parts()
    denoise_volume(part.volume, DenoiseOptions(), out=part.volume)


def _square_means(pixels: np.ndarray) -> np.ndarray:
    rows, columns = (size // SQUARE for size in pixels.shape[:2])
    squares = pixels[: SQUARE * rows, : SQUARE * columns].reshape(rows, SQUARE, columns, SQUARE, -1)
    return squares.mean(axis=(1, 3))


def _colours(content: bytes) -> dict[str, np.ndarray]:
    """The mean of each square of a Bayer file in linear light, before and after LibRaw develops it."""
    import rawpy

    with rawpy.imread(io.BytesIO(content)) as raw:
        light = raw.raw_image_visible - np.array(raw.black_level_per_channel, np.float32)[raw.raw_colors_visible]
        light = light[: len(light) // 2 * 2, : light.shape[1] // 2 * 2]
        sites = np.dstack([light[y::2, x::2] for y, x in np.ndindex(2, 2)])
        linear = raw.postprocess(half_size=True, gamma=(1, 1), no_auto_bright=True, output_bps=16, adjust_maximum_thr=0)
    return {"On the sensor": _square_means(sites), "Developed": _square_means(linear)}


def colour_chart(data: Path) -> None:
    original = (data / "formats/raw/colorchart.dng").read_bytes()
    picture = images.read(original)
    _denoise_in_place(picture)
    result, _ = images.encode(picture, "dng")
    before = _colours(original)
    after = _colours(result)
    # LibRaw cuts the original's noise off at black, which lifts its shadows.
    is_lit = before["Developed"].max(axis=2) > 0.03 * 65535
    print_header("Change of colour", "Squares", "Median", "99th percentile", "Most")
    for stage in before:
        changes = np.abs(after[stage] - before[stage]).max(axis=2) / before[stage].max(axis=2)
        for name, own in (("above 3 % of white", changes[is_lit]), ("darker", changes[~is_lit])):
            print_row(f"{stage}, {name}", len(own), *(f"{each:.2%}" for each in np.quantile(own, [0.5, 0.99, 1])))


def file_sizes(data: Path) -> None:
    """A DNG of the same values is the largest result, since noise is what compresses worst."""
    print_header("File", "Original, MB", "DNG of the same values", "Denoised DNG", "Colour check")
    for name in ("canon_d30.crw", "colorchart.dng", "lossy.dng", "lossy_jpeg_xl.dng"):
        original = (data / "formats/raw" / name).read_bytes()
        picture = images.read(original)
        unchanged, _ = images.encode(picture, "dng")
        _denoise_in_place(picture)
        changed, _ = images.encode(picture, "dng")
        ratios = [f"{len(result) / len(original):.2f}×" for result in (unchanged, changed)]
        sensor: Any = picture.series[0].metadata.container
        print_row(name, len(original) / 1e6, *ratios, sensor.match.name.lower())


if __name__ == "__main__":
    run_parts(__doc__, mosaics, colour_chart, file_sizes)
