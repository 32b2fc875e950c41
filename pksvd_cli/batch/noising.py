"""Adding white Gaussian noise to every channel of a file."""

from pksvd_cli.batch.amounts import Amount
from pksvd_cli.batch.jobs import Reader
from pksvd_cli.files.picture import Picture
from pksvd_cli.noise.synthetic import add_noise


def add_noise_in_place(picture: Picture, clean: Picture, sigma: Amount, seed: int, reader: Reader) -> list[float]:
    """Return each channel's σ in pixel values.

    `clean` sets the scale. It is `picture` itself, or the file that `picture` is a float copy of.
    """
    sigmas = [sigma.in_pixel_values(*channel) for channel in reader.ranged_channels(clean)]
    for number, (channel, level) in enumerate(zip(picture.channels(upright=True), sigmas, strict=True)):
        # Far-apart seeds, so that one image's second channel does not repeat the next image's noise.
        channel.values[...] = add_noise(channel.values, level, seed + (number << 32))
    return sigmas
