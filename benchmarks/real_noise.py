"""Denoising with no options: real pairs, white noise, clean pictures, photon counts, and the estimated PSNR."""

from itertools import product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import imageio.v3 as iio
import numpy as np
import tifffile
from common import BOATS, FWHM, HOUSE, LENA, denoised, noisy_pairs, print_header, print_row, psnr, read_set, run_parts
from scipy import ndimage
from skimage import data as pictures

from pksvd_cli import estimate_noise
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.risk import estimate_error
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.metrics import psnr_from_mse
from pksvd_cli.volume.volume import Volume

SKY_PHOTONS = 400
STAR_SNRS = (3, 5, 6, 7, 8, 10, 15, 30)


def real_pairs(data: Path) -> None:
    def camera_pairs(pattern: str) -> list[tuple[Path, Path]]:
        return [(path, path.with_name(path.name.replace("_real", "_mean"))) for path in sorted(data.glob(pattern))]

    def microscope_pairs(kind: str) -> list[tuple[Path, Path]]:
        paths = sorted(data.glob(f"microscopy/noisy/*{kind}*"))
        return [(path, data / "microscopy/clean" / path.name) for path in paths]

    sets = {
        "cc15": camera_pairs("cc15/*_real.png"),
        "SIDD": camera_pairs("cameras/report/sidd*_real.*"),
        "PolyU": camera_pairs("cameras/report/polyu*_real.*"),
        "confocal": microscope_pairs("confocal"),
        "widefield": microscope_pairs("widefield"),
    }
    print_header("Real noise, dB", "Pairs", "Noisy", "Denoised", "Least gain", "Gaining under 0.2")
    for name, pairs in sets.items():
        rows = []
        for paths in pairs:
            noisy, clean = (iio.imread(path) for path in paths)
            rows.append((psnr(clean, noisy), psnr(clean, denoised(noisy))))
        gains = np.diff(rows)
        print_row(name, len(rows), *np.mean(rows, axis=0), gains.min(), np.count_nonzero(gains < 0.2))


def _scale_invariant_psnr(image: np.ndarray, reference: np.ndarray) -> float:
    """For a peak of 1, once the image is matched to the reference by a straight line."""
    correlation = np.corrcoef(image.ravel(), reference.ravel())[0, 1]
    return -10 * np.log10(np.var(reference) * (1 - correlation**2))


def low_light(data: Path) -> None:
    """The bright frame is on another scale than the dim one."""
    print_header("Low light", "Change of the mean", "dB above the best Gaussian blur")
    for path in sorted(data.glob("low_light/*_bright.*")):
        bright = iio.imread(path)
        noisy = iio.imread(path.with_name(path.name.replace("bright", "real")))
        bright, noisy, result = (np.atleast_3d(each).mean(axis=2) for each in (bright, noisy, denoised(noisy)))
        widths = np.geomspace(0.5, 8, 17)
        best_blur = max(_scale_invariant_psnr(ndimage.gaussian_filter(noisy, width), bright) for width in widths)
        lead = _scale_invariant_psnr(result, bright) - best_blur
        print_row(path.stem.removesuffix("_bright"), f"{result.mean() / noisy.mean() - 1:+.2%}", lead)


def single_frames(data: Path) -> None:
    """Each frame of the FMD series alone. The blur's width is chosen against the reference, for each frame."""
    print_header("Single frames, dB", "Noisy", "Best Gaussian blur", "Denoised")
    for path in sorted(data.glob("stacks/fmd_*_real.tif")):
        clean = iio.imread(path.with_name(path.name.replace("_real", "_mean")))
        rows = []
        for frame in tifffile.imread(path):
            blurs = [ndimage.gaussian_filter(frame.astype(float), width) for width in np.geomspace(0.5, 4, 13)]
            rows.append((psnr(clean, frame), max(psnr(clean, each) for each in blurs), psnr(clean, denoised(frame))))
        print_row(path.stem.removesuffix("_real"), *np.mean(rows, axis=0))


def _fluxes(sky: np.ndarray, apertures: np.ndarray) -> np.ndarray:
    """The light of all the stars of each signal-to-noise ratio. `apertures` is (rows, columns, side, side)."""
    rows, columns, side, _ = apertures.shape
    stamps = (sky - SKY_PHOTONS).reshape(rows, side, columns, side).swapaxes(1, 2)
    return (stamps * apertures).reshape(len(STAR_SNRS), -1).sum(axis=1)


def stars(data: Path) -> None:
    """Three rows of 24 stars for each ratio. That is a matched filter's, and the aperture holds 96 % of the light."""
    rng = np.random.default_rng(0)
    rows, columns = np.indices((32, 32))
    snrs = np.repeat(STAR_SNRS, 3).reshape(-1, 1, 1, 1)
    print_header("Flux kept, by signal-to-noise ratio", *STAR_SNRS)
    for full_width in (2, 3, 5):
        y, x = rng.uniform(12, 20, (2, len(snrs), 24, 1, 1))
        distances = np.hypot(rows - y, columns - x) / (full_width / FWHM)
        light = np.exp(-(distances**2) / 2)
        light *= SKY_PHOTONS**0.5 * snrs / np.sqrt(np.sum(light**2, axis=(2, 3), keepdims=True))
        noisy = rng.poisson(SKY_PHOTONS + np.block([list(row) for row in light])).astype(np.float32)
        apertures = distances < 2.5
        kept = _fluxes(denoised(noisy), apertures) / _fluxes(noisy, apertures)
        print_row(f"{full_width} pixels wide at half height", *(f"{share:.0%}" for share in kept))


def white_noise(data: Path) -> None:
    images = read_set(data / "bsd68")
    print_header("BSD68, white noise", "With σ, dB", "Without", "Cost")
    for sigma in (5, 15, 25, 50):
        pairs = noisy_pairs(images, sigma)
        told = fmean(psnr(clean, denoised(noisy, sigma)) for clean, noisy in pairs)
        blind = fmean(psnr(clean, denoised(noisy)) for clean, noisy in pairs)
        print_row(f"σ = {sigma}", told, blind, f"{told - blind:.3f}")


def clean_pictures(data: Path) -> None:
    sets = {
        "BSD68": read_set(data / "bsd68"),
        "CBSD68": read_set(data / "cbsd68"),
        "Baboon": read_set(data / "classic"),
        "grass": [pictures.grass()],
        "gravel": [pictures.gravel()],
    }
    print_header("Clean, against itself", "Mean dB, each capped at 60", "Lowest")
    for name, images in sets.items():
        values = [min(60.0, psnr(image, denoised(image.astype(np.uint8)))) for image in images]
        print_row(name, fmean(values), min(values))


class Exposure(NamedTuple):
    """An image of Set12, the photons at its darkest and its brightest, and the detector."""

    image: int
    least: int
    most: int
    gain: float
    read_noise: int
    offset: int = 100


EXPOSURES = (
    Exposure(0, 2, 8, gain=20, read_noise=10),
    Exposure(HOUSE, 2, 30, gain=4, read_noise=3),
    Exposure(LENA, 2, 200, gain=2, read_noise=4),
    Exposure(BOATS, 10, 1000, gain=0.5, read_noise=2),
)


def _worst_shift(labels: np.ndarray, before: np.ndarray, after: np.ndarray) -> str:
    """Of the mean in any labelled region."""
    ratios = np.bincount(labels.ravel(), after.ravel()) / np.bincount(labels.ravel(), before.ravel())
    return f"{np.abs(ratios - 1).max():.2%}"


def photon_counts(data: Path) -> None:
    """Regions are the quarters of the scene's range of brightness, and each square of 64 pixels."""
    images = read_set(data / "set12")
    squares = np.add.outer(np.arange(512) // 64 * 8, np.arange(512) // 64)
    print_header("Photons", "Gain", "Intercept", "Worst shift of a brightness class", "Of a square", "dB gained")
    for index, least, most, gain, read_noise, offset in EXPOSURES:
        scene = ndimage.gaussian_filter(images[index], 1)
        zoom = 512 // len(scene)
        scene = np.kron(scene, np.ones((zoom, zoom)))
        photons = np.interp(scene, (scene.min(), scene.max()), (least, most))
        rng = np.random.default_rng(index)
        noisy = offset + gain * rng.poisson(photons) + read_noise * rng.standard_normal(photons.shape)

        (found,) = estimate_noise(noisy).channels
        before = noisy - offset
        after = denoised(noisy) - offset
        classes = np.digitize(photons, np.linspace(least, most, 5)[1:-1])
        print_row(
            f"{least} to {most}",
            f"{found.gain or 0:.3g} ({gain})",
            f"{found.intercept or 0:.4g} ({read_noise**2 - gain * offset})",
            _worst_shift(classes, before, after),
            _worst_shift(squares, before, after),
            20 * np.log10(np.std(before - gain * photons) / np.std(after - gain * photons)),
        )


def _error_of_estimate(clean: np.ndarray, noisy: np.ndarray, options: DenoiseOptions) -> float | None:
    """In dB. None if no estimate is given."""
    volume = Volume.from_array(noisy)
    result = Volume(np.empty_like(volume.values))
    mse = estimate_error(volume, denoise_volume(volume, options, out=result), options).mse
    return abs(psnr_from_mse(mse, 255) - psnr(clean, result.to_array())) if mse else None


def estimated_psnr(data: Path) -> None:
    images = [image.astype(np.uint8) for image in read_set(data / "bsd68")]
    print_header("BSD68 as 8 bits", "Estimates given", "Within 0.5 dB", "Largest error")
    for source, sigma in product(("given", "measured"), (5, 15, 25)):
        options = DenoiseOptions(sigma if source == "given" else None)
        attempts = [_error_of_estimate(clean, noisy, options) for clean, noisy in noisy_pairs(images, sigma)]
        errors = [error for error in attempts if error is not None]
        within = sum(error < 0.5 for error in errors)
        sizes = (within, max(errors)) if errors else ("", "")
        print_row(f"σ = {sigma}, {source}", f"{len(errors)} of {len(images)}", *sizes)


if __name__ == "__main__":
    run_parts(
        __doc__, real_pairs, low_light, single_frames, stars, white_noise, clean_pictures, photon_counts, estimated_psnr
    )
