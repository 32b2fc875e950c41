"""Fit the noise estimator's constants on noise simulated over train400 and train_colour, and print them.

The score is the PSNR of blind denoising, over cameras, microscopes and white noise, less the harm done to clean
pictures. A coordinate search scales one constant at a time.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
from common import parser, psnr, read_set, run
from simulated_noise import camera_pair, microscope_pair, page, scan_pair, web_picture

from pksvd_cli.noise import estimate
from pksvd_cli.noise.synthetic import add_noise
from pksvd_cli.threads import available_cores

POOL = ThreadPoolExecutor(available_cores())
WEIGHTS = {
    "camera": 2,
    "grey camera": 0.4,
    "scan": 0.5,
    "microscope": 1,
    "white": 1.5,
    "clean": 1,
    "clean colour": 1.5,
    "page": 0.3,
}
# A clean picture counts as if it had this squared error already, so that invisible changes cost little.
CLEAN_FLOOR = 6


def simulated_sets(data):
    textures, photos = read_set(data / "train400"), read_set(data / "train_colour")
    greys = [photo.mean(axis=2).round() for photo in photos]
    cameras = list(POOL.map(lambda seed: camera_pair(photos[seed % 12], seed, 320), range(46)))
    plain = textures[3::16] + [grey[90:410, 10:490] for grey in greys[::2]]
    return {
        "camera": cameras[:36],
        "grey camera": [(noisy[..., 1], clean[..., 1]) for noisy, clean in cameras[36:]],
        "scan": [scan_pair(image, seed) for seed, image in enumerate(plain[-14:])],
        "microscope": [microscope_pair(image, seed, 256) for seed, image in enumerate(greys + textures[:8])],
        "white": [(add_noise(image, (5, 5, 12)[seed % 3], seed), image) for seed, image in enumerate(plain)],
        "clean": [(image.astype(np.uint8), image) for image in textures[::10] + greys[1::3]],
        "clean colour": [(image, image) for image in map(web_picture, photos * 5, range(1000, 1060))],
        "page": [(image, image) for image in map(page, range(16))],
    }


def scores(sets, tuning):
    estimate.TUNING = tuning

    def score(name, noisy, clean):
        result = psnr(clean, run(noisy, preset="fast", threads=1))
        return (
            -10 * np.log10(1 + 255**2 / 10 ** (result / 10) / CLEAN_FLOOR)
            if name in ("clean", "clean colour", "page")
            else result
        )

    return {
        name: np.mean(list(POOL.map(score, [name] * len(pairs), *zip(*pairs, strict=True))))
        for name, pairs in sets.items()
    }


def total(parts):
    return sum(WEIGHTS[name] * value for name, value in parts.items())


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--factors", type=float, nargs="+", default=[1.5, 1.25], help="one round for each")
    arguments.add_argument("--only", nargs="+", default=list(asdict(estimate.TUNING)), help="the constants to fit")
    arguments.add_argument("--sets", nargs="+", choices=WEIGHTS, default=list(WEIGHTS))
    options = arguments.parse_args()
    sets, tuning = simulated_sets(options.data), estimate.TUNING
    sets = {name: sets[name] for name in options.sets}
    best = scores(sets, tuning)
    for factor in options.factors:
        for name in options.only:
            # This ratio has its zero at 1.
            step = factor ** (0.35 if name == "white_within" else 1)
            for scale in (step, 1 / step):
                before = tuning
                for _ in range(3):
                    candidate = replace(tuning, **{name: float(f"{getattr(tuning, name) * scale:.3g}")})
                    reached = scores(sets, candidate)
                    if total(reached) < total(best) + 0.01:
                        break
                    best, tuning = reached, candidate
                if tuning != before:
                    break
            print(
                f"# {name} = {getattr(tuning, name)}:",
                *(f"{key} {value:.3f}" for key, value in best.items()),
                flush=True,
            )
    print(tuning)


if __name__ == "__main__":
    main()
