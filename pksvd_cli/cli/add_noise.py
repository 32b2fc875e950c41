"""`pksvd add-noise`"""

from dataclasses import dataclass
from pathlib import Path

import click

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.batch.inputs.sources import STREAM
from pksvd_cli.cli import options
from pksvd_cli.cli.console import Console
from pksvd_cli.files.formats import format_for_extension


@dataclass(frozen=True)
class Arguments(options.Reading):
    input: str
    output: str
    sigma: Amount
    as_float: bool
    seed: int
    overwrite: bool
    quiet: bool


@click.command(
    "add-noise",
    epilog=options.examples(
        "add-noise clean.png -o noisy.png --sigma 25", "add-noise clean.png -o noisy.tif --sigma 10% --float"
    ),
)
@click.argument("input", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, required=True, help="The file to write, or - for stdout.")
@click.option(
    "--sigma",
    type=options.AmountType(),
    required=True,
    metavar="S",
    help="Its strength, in pixel values or with %.",
)
@click.option("--float", "as_float", is_flag=True, help="Write floats that are not clipped, to .tif or .npy.")
@options.seed
@options.overwrite
@options.reading
@options.quiet
@options.gathered_in(Arguments)
def add_noise(given: Arguments) -> int:
    """Add white Gaussian noise to an image, for tests.

    Whole-number pixels are rounded and clipped, as a camera would do.
    """
    output = None if given.output == STREAM else Path(given.output)
    if output:
        format_for_extension(output.suffix)
    else:
        options.refuse_terminal_for_image()

    import numpy as np

    from pksvd_cli.batch.inputs.sources import named_source
    from pksvd_cli.batch.jobs.add_noise import add_noise_in_place
    from pksvd_cli.batch.outputs.naming import checked_extension
    from pksvd_cli.batch.outputs.targets import Existing, Target, claim_targets
    from pksvd_cli.batch.outputs.writing import writing
    from pksvd_cli.files import images
    from pksvd_cli.reports.text import amount

    console = Console(quiet=given.quiet, stdout_is_taken=output is None)
    reader = given.reader()
    source = named_source(given.input)
    clean = reader.read_named(source)
    full_range = reader.full_range(clean)
    picture = clean.as_type(np.dtype(np.float32)) if given.as_float else clean
    if output:
        checked_extension(picture.header, output.suffix)
        claim_targets([Target(output, "the image")], [source.file], Existing.chosen(overwrite=given.overwrite))

    sigmas = add_noise_in_place(picture, clean, given.sigma, given.seed, reader)
    if output:
        with writing(output, [source.regular_file]):
            notes = images.write(picture, output, overwrite=given.overwrite)
    else:
        extension = images.default_format(picture.header).extension
        content, notes = images.encode(picture, extension)
        console.image(content)
    console.result([f"{source.path} -> {given.output}: sigma {amount(sigmas[0])}, full range {amount(full_range)}"])
    console.notes_on(source.path, [*clean.notes, *notes])
    return 0
