"""Volumes and time series: against BM4D, on real frames, and with events that must survive."""

from functools import partial
from itertools import product

import numpy as np
import tifffile
from common import parser, print_header, print_row, psnr, read_set, run_parts, side_by_side
from scipy import ndimage, optimize

from pksvd_cli import denoise
from pksvd_cli.noise.synthetic import add_noise


def _white_noise(data, sigmas, with_peer):
    print_header(
        "White noise",
        "σ",
        "Plane by plane, dB",
        "`fast`",
        "`balanced`",
        "Seconds",
        *["`bm4d`", "Seconds", "×"] * with_peer,
    )
    for name, sigma in product(("brainweb", "city", "walk"), sigmas):
        clean = tifffile.imread(data / f"stacks/{name}_clean.tif").astype(np.float32)
        noisy = add_noise(clean, sigma)
        others = [
            psnr(clean, denoise(noisy, sigma, **options)) for options in ({"plane_by_plane": True}, {"preset": "fast"})
        ]
        calls = {"ours": partial(denoise, noisy, sigma)}
        if with_peer:
            import bm4d

            calls["bm4d"] = partial(bm4d.bm4d, noisy, sigma)
        seconds, results = side_by_side(calls, 1)
        cells = [cell for each in calls for cell in (psnr(clean, results[each]), seconds[each])]
        print_row(name, sigma, *others, *cells, *([seconds["bm4d"] / seconds["ours"]] if with_peer else []))


def alone(data):
    _white_noise(data, (25,), False)


def against_bm4d(data):
    _white_noise(data, (25,), True)


def other_levels(data):
    _white_noise(data, (10, 50), True)


def real_frames(data):
    """The ceiling is the frames' mean, denoised.

    The frames bleach, and a result keeps each one's brightness. So the ceiling is also scored with that of each frame.
    """
    print_header("Four real frames, dB", "Plane by plane", "Together", "Their mean", "Ceiling", "As bright as each")
    rows = []
    for path in sorted(data.glob("stacks/fmd_*_real.tif")):
        frames, clean = (tifffile.imread(str(path).replace("_real", each)) for each in ("_real", "_mean"))
        together, ceiling = denoise(frames), denoise(frames.mean(axis=0))
        matched = np.array([np.polyval(np.polyfit(ceiling.ravel(), each.ravel(), 1), ceiling) for each in frames])
        results = denoise(frames, plane_by_plane=True), together, together.mean(axis=0), ceiling, matched
        rows.append([psnr(np.broadcast_to(clean, each.shape), each) for each in results])
        print_row(path.stem[4:-5], *rows[-1])
    print_row("Mean", *np.mean(rows, axis=0))


def two_photon(data):
    """The even frames are denoised, and each is scored against the odd frame after it."""
    movie = tifffile.imread(data / "stacks/two_photon_real.tif").astype(np.float32)
    seen, unseen = movie[::2], movie[1::2]
    widths = product((0.5, 1, 2, 3, 5, 10), (0.5, 0.7, 1, 1.4, 2))
    blur = min(
        np.mean(np.square(ndimage.gaussian_filter(seen, (time, space, space)) - unseen)) for time, space in widths
    )
    errors = [np.mean(np.square(denoise(seen, plane_by_plane=each) - unseen)) for each in (True, False)]
    print_header("Two-photon movie", "Best Gaussian blur", "Plane by plane", "Together")
    print_row("RMS against unseen frames", *(f"{error**0.5:.1f}" for error in (blur, *errors)))


def events(data):
    """Sixteen blobs of 5σ on a still picture. Heights are fitted, and averaged over the blobs."""
    scene, rng, times = read_set(data / "set12")[7][128:384, 128:384] / 20, np.random.default_rng(0), np.arange(20)
    distances = np.hypot(*(np.indices(scene.shape) % 64 - 32))
    print_header("Blobs of 5σ", "Height kept in one frame", "Most in another", "Time constant of 3 frames")
    for width in (1.5, 3):
        blobs, courses = 5 * np.exp(-(distances**2) / (2 * width**2)), []
        for course in (times == 9, (times >= 6) * np.exp(-(times - 6) / 3)):
            noisy = scene + rng.standard_normal((len(times), *scene.shape))
            change = denoise(noisy + course[:, None, None] * blobs, 1) - denoise(noisy, 1)
            courses.append(np.sum(change * blobs, axis=(1, 2)) / np.sum(blobs**2))
        (_, constant), _ = optimize.curve_fit(lambda t, a, c: a * np.exp(-t / c), times[:-6], courses[1][6:], (1, 3))
        print_row(f"σ = {width} pixels", f"{courses[0][9]:.0%}", f"{np.delete(courses[0], 9).max():.0%}", constant)


def unlike_planes(data):
    pictures = np.array([image[:256, :256] for image in read_set(data / "set12")])
    brain, walk = (
        tifffile.imread(data / f"stacks/{name}_clean.tif").astype(np.float32) for name in ("brainweb", "walk")
    )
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
        print_row(name, *(psnr(clean, denoise(noisy, 25, plane_by_plane=each)) for each in (True, False)))


if __name__ == "__main__":
    run_parts(parser(__doc__), alone, against_bm4d, other_levels, real_frames, two_photon, events, unlike_planes)
