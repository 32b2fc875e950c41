"""`pksvd denoise`"""

from dataclasses import dataclass

import click

from pksvd_cli.cli import noise_options, options, restoring


@dataclass(frozen=True)
class Arguments(restoring.Arguments, options.Detecting):
    strength: float
    colour_strength: float | None


@click.command(
    epilog=options.examples(
        "denoise photo.jpg",
        "denoise noisy.png --sigma 25 --reference clean.png --report report.html",
        "denoise photos/ --recursive -o clean/ --skip-existing",
        "denoise stack.tif --gain 2.1 --read-noise 3.5 --offset 100",
        "denoise sky.fits --noise-from 0,0,128,128",
        "denoise frames/ --noise camera.npz",
    )
)
@restoring.paths("NAME_denoised")
@click.option(
    "--sigma",
    type=options.AmountType(),
    metavar="S",
    help="White noise of this strength: pixel values (25), or a share of the full range (10%).  [default: measured]",
)
@noise_options.added()
@click.option(
    "--strength",
    type=options.Number(least=0),
    default=1.0,
    metavar="X",
    help="Below 1 removes less, above 1 more.",
)
@click.option(
    "--color-strength",
    "--colour-strength",
    "colour_strength",
    type=options.Number(least=0),
    metavar="X",
    help="The same for colour alone.  [default: as --strength]",
)
@restoring.choices
@options.detector
@restoring.files
@options.gathered_in(Arguments)
def denoise(given: Arguments) -> int:
    """Denoise images, stacks and folders.

    INPUT is a file, a folder, or - for stdin. With no options, the noise is measured from each image, and
    the result is written beside it with the same format, depth and metadata.
    """
    options.refuse_together(sigma=given.sigma, gain=given.gain)
    given.check_noise(sigma=given.sigma, gain=given.gain)
    task = restoring.Task(
        sigma=given.sigma,
        detector=given.detector(),
        strength=given.strength,
        colour_strength=given.colour_strength,
    )
    return restoring.restore(given, task)
