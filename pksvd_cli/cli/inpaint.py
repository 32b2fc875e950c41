"""`pksvd inpaint`"""

from dataclasses import dataclass

import click

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.cli import noise_options, options, restoring


@dataclass(frozen=True)
class Arguments(restoring.Arguments):
    mask: str | None


@click.command(
    epilog=options.examples(
        "inpaint scan.png --mask scratches.png",
        "inpaint frames/ --mask dead_pixels.tif",
        "inpaint map.tif --no-data -9999 --sigma 2",
    )
)
@restoring.paths("NAME_inpainted")
@click.option("--mask", type=options.PATH, metavar="FILE", help="An image that is not 0 where pixels are to be filled.")
@click.option(
    "--sigma",
    type=options.AmountType(),
    metavar="S",
    help="Also remove white noise of this strength.  [default: known pixels stay as they are]",
)
@noise_options.added(default="no noise is removed")
@restoring.choices
@restoring.files
@options.gathered_in(Arguments)
def inpaint(given: Arguments) -> int:
    """Fill missing pixels in images, stacks and folders.

    It fills where the mask is not 0, and NaN and no-data. INPUT and the result are as for `pksvd denoise`.
    """
    given.check_noise(sigma=given.sigma)
    sigma = given.sigma
    if not (sigma or given.noise or given.noise_from):
        sigma = Amount.parse("0")
    task = restoring.Task(sigma=sigma, inpaints=True, mask=given.mask)
    return restoring.restore(given, task)
