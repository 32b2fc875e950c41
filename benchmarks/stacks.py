"""Volumes and time series: against BM4D, on real frames, and with events that must survive."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from common import LENA, print_header, print_row, psnr, read_set, run_parts, side_by_side
from scipy import ndimage, optimize

from pksvd_cli import denoise
from pksvd_cli.noise.synthetic import add_noise


def _read_stack(data: Path, name: str) -> np.ndarray:
    return tifffile.imread(data / f"stacks/{name}.tif").astype(np.float32)


def _white_noise(data: Path, sigmas: Sequence[int], *, with_peer: bool) -> None:
    titles = ["White noise", "σ", "Plane by plane, dB", "`fast`", "`balanced`", "Seconds"]
    if with_peer:
        import bm4d

        titles += ["`bm4d`", "Seconds", "×"]
    print_header(*titles)
    for name, sigma in product(("brainweb", "city", "walk"), sigmas):
        clean = _read_stack(data, f"{name}_clean")
        noisy = add_noise(clean, sigma)
        by_plane = psnr(clean, denoise(noisy, sigma, plane_by_plane=True))
        fast = psnr(clean, denoise(noisy, sigma, preset="fast"))
        calls = {"ours": partial(denoise, noisy, sigma)}
        if with_peer:
            calls["bm4d"] = partial(bm4d.bm4d, noisy, sigma)
        seconds, results = side_by_side(calls, 1)
        cells = [by_plane, fast, psnr(clean, results["ours"]), seconds["ours"]]
        if with_peer:
            cells += [psnr(clean, results["bm4d"]), seconds["bm4d"], seconds["bm4d"] / seconds["ours"]]
        print_row(name, sigma, *cells)


def alone(data: Path) -> None:
    _white_noise(data, [25], with_peer=False)


def against_bm4d(data: Path) -> None:
    _white_noise(data, [25], with_peer=True)


def other_levels(data: Path) -> None:
    _white_noise(data, [10, 50], with_peer=True)


def _matched(image: np.ndarray, target: np.ndarray) -> np.ndarray:
    """With the gain and the offset that bring it nearest to the target."""
    return np.polyval(np.polyfit(image.ravel(), target.ravel(), 1), image)


def real_frames(data: Path) -> None:
    """The ceiling is the frames' mean, denoised.

    The frames bleach, and a result keeps each one's brightness. So the ceiling is also scored with that of each frame.
    """
    print_header("Four real frames, dB", "Plane by plane", "Together", "Their mean", "Ceiling", "As bright as each")
    rows = []
    for path in sorted(data.glob("stacks/fmd_*_real.tif")):
        frames = tifffile.imread(path)
        clean = tifffile.imread(path.with_name(path.name.replace("_real", "_mean")))
        by_plane = denoise(frames, plane_by_plane=True)
        together = denoise(frames)
        ceiling = denoise(frames.mean(axis=0))
        matched = np.array([_matched(ceiling, frame) for frame in frames])
        results = by_plane, together, together.mean(axis=0), ceiling, matched
        rows.append([psnr(np.broadcast_to(clean, each.shape), each) for each in results])
        print_row(path.stem.removeprefix("fmd_").removesuffix("_real"), *rows[-1])
    print_row("Mean", *np.mean(rows, axis=0))


def two_photon(data: Path) -> None:
    """The even frames are denoised, and each is scored against the odd frame after it."""
    movie = _read_stack(data, "two_photon_real")
    seen = movie[::2]
    unseen = movie[1::2]

    def rms_error(result: np.ndarray) -> float:
        return float(np.sqrt(np.mean(np.square(result - unseen))))

    widths = product((0.5, 1, 2, 3, 5, 10), (0.5, 0.7, 1, 1.4, 2))
    blur = min(rms_error(ndimage.gaussian_filter(seen, (time, space, space))) for time, space in widths)
    by_plane = rms_error(denoise(seen, plane_by_plane=True))
    together = rms_error(denoise(seen))
    print_header("Two-photon movie", "Best Gaussian blur", "Plane by plane", "Together")
    print_row("RMS against unseen frames", *(f"{error:.1f}" for error in (blur, by_plane, together)))


def _kept_course(rng: np.random.Generator, scene: np.ndarray, blobs: np.ndarray, course: np.ndarray) -> np.ndarray:
    """The blobs' height in each denoised frame by least squares, when it truly follows `course`."""
    noisy = scene + rng.standard_normal((len(course), *scene.shape))
    change = denoise(noisy + course[:, None, None] * blobs, 1) - denoise(noisy, 1)
    return np.sum(change * blobs, axis=(1, 2)) / np.sum(blobs**2)


def _exponential(times: np.ndarray, height: float, time_constant: float) -> np.ndarray:
    return height * np.exp(-times / time_constant)


def events(data: Path) -> None:
    """Sixteen blobs of 5σ on a still picture. They flash in one frame, or light up and decay."""
    scene = read_set(data / "set12")[LENA][128:384, 128:384] / 20
    rng = np.random.default_rng(0)
    times = np.arange(20)
    flash_time = 9
    onset = 6
    distances = np.hypot(*(np.indices(scene.shape) % 64 - 32))
    print_header("Blobs of 5σ", "Height kept in one frame", "Most in another", "Time constant of 3 frames")
    for width in (1.5, 3):
        blobs = 5 * np.exp(-(distances**2) / (2 * width**2))
        flash = _kept_course(rng, scene, blobs, times == flash_time)
        decay = _kept_course(rng, scene, blobs, (times >= onset) * _exponential(times - onset, 1, 3))
        (_, time_constant), _ = optimize.curve_fit(_exponential, times[:-onset], decay[onset:], (1, 3))
        leak = np.delete(flash, flash_time).max()
        print_row(f"σ = {width} pixels", f"{flash[flash_time]:.0%}", f"{leak:.0%}", time_constant)


def unlike_planes(data: Path) -> None:
    pictures = np.array([image[:256, :256] for image in read_set(data / "set12")])
    brain = _read_stack(data, "brainweb_clean")
    walk = _read_stack(data, "walk_clean")
    stacks = {
        "Unrelated pictures": pictures,
        "Every fourth plane of the brain": brain[::4],
        "Every eighth": brain[::8],
        "Every fifth frame of the walk": walk[::5],
        "Cuts every two or three frames": np.concatenate([walk[:3], pictures[:1], walk[9:11, ::-1], walk[17:]]),
    }
    print_header("σ = 25, dB", "Plane by plane", "By default")
    for name, clean in stacks.items():
        noisy = add_noise(clean, 25)
        print_row(name, psnr(clean, denoise(noisy, 25, plane_by_plane=True)), psnr(clean, denoise(noisy, 25)))


if __name__ == "__main__":
    run_parts(__doc__, alone, against_bm4d, other_levels, real_frames, two_photon, events, unlike_planes)
