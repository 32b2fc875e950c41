"""Score the limits of `noise/verification.py`: how many harmful guesses they pass, and how many sound ones."""

import argparse
from pathlib import Path

import numpy as np
from draws import log_uniform
from instruments import Instrument
from scatter import scatter
from scenes import Photos, read_picture, specimen

from pksvd_cli.noise import outputs, verification
from pksvd_cli.noise.envelope import within_envelope
from pksvd_cli.noise.estimator import guess_noise
from pksvd_cli.noise.reader import Reader
from pksvd_cli.noise.sample import Sample
from pksvd_cli.noise.scale import Scale
from pksvd_cli.noise.verification import Statistics
from pksvd_cli.threads import Workers
from pksvd_cli.volume.sampling import sorted_values
from pksvd_cli.volume.volume import Volume

SIDE = 192
LIMITS = (
    "_LEAST_COLOUR",
    "_MOST_SKEW",
    "_MOST_LACKING",
    "_LEAST_ALONE",
    "_LEAST_COARSE",
    "_MOST_ABOVE_FLOOR",
    "_LEAST_COARSE_ABOVE_FLOOR",
)


def statistics(image: np.ndarray, least_variance: float = 0.0) -> Statistics | None:
    """None unless the estimator guesses correlated noise of at least this variance."""
    volume = Volume(np.atleast_3d(image))
    reader = Reader(volume, Scale.of_channels(sorted_values(volume)))
    guess = guess_noise(reader, Workers(1))
    if guess.indicates(outputs.WHITE) or not guess.measured.any():
        return None
    reading = within_envelope(guess)
    if np.exp(reading.log_variances[reading.measured]).mean() * reader.scale.unit**2 < least_variance:
        return None
    return verification.statistics_of(reading, Sample.of(reader, reading.measured))


def harmful(photos: Photos, rng: np.random.Generator) -> Statistics | None:
    """Of a dense scene under white noise, if the guess is over three times too high."""
    instrument = Instrument(rng, SIDE, kind="gaussian", plain=True, faintest=log_uniform(rng, 0.03, 0.7))
    shot = instrument.shoot(scatter(rng, photos, SIDE))
    return statistics(shot.pixels, 3 * shot.known_variance.mean())


def sound(photos: Photos, rng: np.random.Generator) -> Statistics | None:
    scene = photos.grey(rng, SIDE) if rng.random() < 0.5 else specimen(rng, SIDE)
    return statistics(Instrument(rng, SIDE, correlated=True).shoot(scene).pixels)


def real(data: Path, pattern: str) -> list[Statistics | None]:
    return [statistics(np.asarray(read_picture(path))) for path in sorted(data.glob(pattern))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of training sets (see docs/training.md)")
    parser.add_argument("--draws", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    photos = Photos(options.data, validation=True)

    def generators() -> list[np.random.Generator]:
        return [np.random.default_rng([options.seed, number]) for number in range(options.draws)]

    sets = {
        "harmful": [harmful(photos, rng) for rng in generators()],
        "simulated noise": [sound(photos, rng) for rng in generators()],
        "cameras": real(options.data, "cameras/fit/*_real.*"),
        "widefield": real(options.data, "w2s/fit/*_real.*"),
    }

    def print_passes(label: str) -> None:
        figures = []
        for name, members in sets.items():
            passes = [verification.is_harmless(each) or verification.is_supported(each) for each in members if each]
            figures.append(f"{name} {sum(passes)} of {len(passes)}")
        print(f"{label}: {', '.join(figures)}")

    print_passes("Passed as the limits stand")
    for name in LIMITS:
        value = getattr(verification, name)
        for other in (value / 1.5, value * 1.5):
            setattr(verification, name, other)
            print_passes(f"{name} = {other:.3g}")
        setattr(verification, name, value)


if __name__ == "__main__":
    main()
