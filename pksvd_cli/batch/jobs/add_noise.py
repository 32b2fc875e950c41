"""Adding white Gaussian noise to every part of a file."""

import numpy as np

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.batch.jobs.job import Reader
from pksvd_cli.files.picture import Picture
from pksvd_cli.noise.synthetic import add_noise


def add_noise_in_place(picture: Picture, clean: Picture, sigma: Amount, seed: int, reader: Reader) -> list[float]:
    """Return each part's σ in pixel values.

    `clean` sets the scale. It is `picture` itself, or the file that `picture` is a float copy of.
    """
    sigmas = [sigma.in_pixel_values(*part) for part in reader.ranged_parts(clean)]
    for number, (part, level) in enumerate(zip(picture.parts(upright=True), sigmas, strict=True)):
        # Far-apart seeds, so that one image's second part does not repeat the next image's noise.
        noisy = add_noise(part.values, level, seed + (number << 32))
        no_data = part.volume.read(part.volume.whole).no_data
        np.copyto(part.values, noisy, where=no_data is None or part.values != no_data)
    return sigmas
