"""Denoising with no options: real pairs, white noise, clean pictures, photon counts, and the estimated PSNR."""

from itertools import product

import imageio.v3 as iio
import numpy as np
from common import noisy_set, parser, print_header, print_row, psnr, read_set, run, run_parts
from scipy import ndimage
from skimage import data as pictures

from pksvd_cli import estimate_noise
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import denoise_volume
from pksvd_cli.denoising.risk import estimate_error
from pksvd_cli.metrics import psnr_from_mse
from pksvd_cli.noise.synthetic import add_noise
from pksvd_cli.volume.volume import Volume


def real_pairs(data):
    def pairs_of(pattern):
        return [(path, path.with_name(path.name.replace("_real", "_mean"))) for path in sorted(data.glob(pattern))]

    microscopes = sorted(data.glob("microscopy/noisy/*"))
    sets = {
        "cc15": pairs_of("cc15/*_real.png"),
        "SIDD": pairs_of("cameras/report/sidd*_real.*"),
        "PolyU": pairs_of("cameras/report/polyu*_real.*"),
        **{
            kind: [(path, data / "microscopy/clean" / path.name) for path in microscopes if kind in path.name]
            for kind in ("confocal", "widefield")
        },
    }
    print_header("Real noise, dB", "Pairs", "Noisy", "Denoised", "Least gain", "Gaining under 0.2")
    for name, pairs in sets.items():
        rows = []
        for noisy_path, clean_path in pairs:
            noisy, clean = iio.imread(noisy_path), iio.imread(clean_path)
            rows.append((psnr(clean, noisy), psnr(clean, run(noisy))))
        gains = np.diff(rows)
        print_row(name, len(rows), *np.mean(rows, axis=0), gains.min(), np.count_nonzero(gains < 0.2))


def low_light(data):
    """The bright frame is on another scale, so each image is matched to it by a straight line."""

    def score(image, bright):
        return -10 * np.log10(np.var(bright) * (1 - np.corrcoef(image.ravel(), bright.ravel())[0, 1] ** 2))

    print_header("Low light", "Change of the mean", "dB above the best Gaussian blur")
    for path in sorted(data.glob("low_light/*_bright.*")):
        bright, noisy = (iio.imread(path.with_name(path.name.replace("bright", each))) for each in ("bright", "real"))
        bright, noisy, result = (np.atleast_3d(each).mean(axis=2) for each in (bright, noisy, run(noisy)))
        blur = max(score(ndimage.gaussian_filter(noisy, width), bright) for width in np.geomspace(0.5, 8, 17))
        print_row(
            path.stem.removesuffix("_bright"), f"{result.mean() / noisy.mean() - 1:+.2%}", score(result, bright) - blur
        )


def stars(data):
    """Stars on a sky of 400 photons. The ratio is a matched filter's, and the aperture holds 96 % of the light."""
    ratios, rng, (rows, columns) = (3, 5, 6, 7, 8, 10, 15, 30), np.random.default_rng(0), np.indices((32, 32))
    print_header("Flux kept, by signal-to-noise ratio", *ratios)
    for full_width in (2, 3, 5):
        centres = rng.uniform(12, 20, (2, 3 * len(ratios), 24, 1, 1))
        distances = np.hypot(rows - centres[0], columns - centres[1]) / (full_width / 2.355)
        light = np.exp(-(distances**2) / 2)
        light *= 20 * np.repeat(ratios, 3).reshape(-1, 1, 1, 1) / np.sqrt(np.sum(light**2, axis=(2, 3), keepdims=True))
        noisy = rng.poisson(400 + np.block([list(row) for row in light])).astype(np.float32)
        before, after = (
            ((each - 400).reshape(-1, 32, 24, 32).swapaxes(1, 2) * (distances < 2.5))
            .reshape(len(ratios), -1)
            .sum(axis=1)
            for each in (noisy, run(noisy))
        )
        print_row(f"{full_width} pixels wide at half height", *(f"{share:.0%}" for share in after / before))


def white_noise(data):
    clean = read_set(data / "bsd68")
    print_header("BSD68, white noise", "With σ, dB", "Without", "Cost")
    for sigma in (5, 15, 25, 50):
        pairs = zip(clean, noisy_set(clean, sigma), strict=True)
        known, blind = np.mean([(psnr(x, run(y, sigma)), psnr(x, run(y))) for x, y in pairs], axis=0)
        print_row(f"σ = {sigma}", known, blind, f"{known - blind:.3f}")


def clean_pictures(data):
    sets = {
        "BSD68": read_set(data / "bsd68"),
        "CBSD68": read_set(data / "cbsd68"),
        "Baboon": read_set(data / "classic"),
        "grass": [pictures.grass()],
        "gravel": [pictures.gravel()],
    }
    print_header("Clean, against itself", "Mean dB, each capped at 60", "Lowest")
    for name, images in sets.items():
        values = [min(60.0, psnr(image, run(image.astype(np.uint8)))) for image in images]
        print_row(name, np.mean(values), min(values))


def photon_counts(data):
    """Regions are the quarters of the scene's range of brightness, and each square of 64 pixels."""
    print_header("Photons", "Gain", "Intercept", "Worst shift of a brightness class", "Of a square", "dB gained")
    for index, (least, most, gain, read_noise) in zip(
        (0, 1, 7, 9), ((2, 8, 20, 10), (2, 30, 4, 3), (2, 200, 2, 4), (10, 1000, 0.5, 2)), strict=True
    ):
        scene = ndimage.gaussian_filter(read_set(data / "set12")[index], 1)
        scene = np.kron(scene, np.ones((512 // len(scene),) * 2))
        photons, offset = np.interp(scene, (scene.min(), scene.max()), (least, most)), 100
        rng = np.random.default_rng(index)
        noisy = offset + gain * rng.poisson(photons) + read_noise * rng.standard_normal(photons.shape)
        (found,), before, after = estimate_noise(noisy).channels, noisy - offset, run(noisy) - offset
        classes = np.digitize(photons, np.linspace(least, most, 5)[1:-1])
        squares = np.add.outer(np.arange(512) // 64 * 8, np.arange(512) // 64)
        shifts = (
            np.abs(np.bincount(labels.ravel(), after.ravel()) / np.bincount(labels.ravel(), before.ravel()) - 1)
            for labels in (classes, squares)
        )
        print_row(
            f"{least} to {most}",
            f"{found.gain or 0:.3g} ({gain})",
            f"{found.intercept or 0:.4g} ({read_noise**2 - gain * offset})",
            *(f"{shift.max():.2%}" for shift in shifts),
            20 * np.log10(np.std(before - gain * photons) / np.std(after - gain * photons)),
        )


def estimated_psnr(data):
    clean = [image.astype(np.uint8) for image in read_set(data / "bsd68")]
    print_header("BSD68 as 8 bits", "Estimates given", "Within 0.5 dB", "Largest error")
    for is_given, sigma in product((True, False), (5, 15, 25)):
        errors, options = [], DenoiseOptions(sigma if is_given else None)
        for seed, image in enumerate(clean):
            stack = Volume.from_array(add_noise(image, sigma, seed))
            denoised = denoise_volume(stack, options)
            if mse := estimate_error(stack, denoised, options).mse:
                errors.append(psnr_from_mse(mse, 255) - psnr(image, denoised.volume.to_array()))
        sizes = (np.count_nonzero(np.abs(errors) < 0.5), np.max(np.abs(errors))) if errors else ("", "")
        print_row(f"σ = {sigma}, {'given' if is_given else 'measured'}", f"{len(errors)} of {len(clean)}", *sizes)


if __name__ == "__main__":
    run_parts(parser(__doc__), real_pairs, low_light, stars, white_noise, clean_pictures, photon_counts, estimated_psnr)
