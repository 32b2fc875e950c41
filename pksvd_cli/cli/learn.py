"""`pksvd learn`"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.cli import noise_options, options
from pksvd_cli.cli.console import Console
from pksvd_cli.errors import UsageError

# The whole command is one job on the progress bar.
_JOB = 0


@dataclass(frozen=True)
class Arguments(options.Reading, noise_options.NoiseArguments):
    inputs: tuple[str, ...]
    output: Path
    method: str
    sigma: Amount | None
    atoms: int | None
    target_rmse: Amount | None
    sparsity: int | None
    iterations: int | None
    patches: int | None
    patch_size: int | None
    patch_depth: int | None
    init: Path | None
    recursive: bool
    overwrite: bool
    threads: int | None
    seed: int
    as_json: bool
    quiet: bool


@click.command(
    epilog=options.examples(
        "learn series/ -o series.npz",
        "learn clean.png -o clean.npz --method subksvd --target-rmse 1.8%",
        "learn volume.tif -o volume.npz --patch-depth 4",
        "learn more/ -o better.npz --init series.npz",
    )
)
@options.inputs
@click.option("-o", "--output", type=options.FILE, required=True, metavar="FILE.npz", help="The dictionary to write.")
@options.method
@click.option(
    "--sigma",
    type=options.AmountType(),
    metavar="S",
    help="The images' white noise, in pixel values or with %. 0 means clean.  [default: measured]",
)
@noise_options.added()
@click.option("--atoms", type=options.COUNT, metavar="K", help="The dictionary's size. For subksvd, the most allowed.")
@click.option(
    "--target-rmse",
    type=options.AmountType(),
    metavar="E",
    help="The error to reach on clean images, in pixel values or with %.",
)
@click.option("--sparsity", type=options.COUNT, metavar="T", help="The most atoms for one patch.")
@click.option("--iterations", type=options.COUNT, metavar="N", help="Rounds of coding and updating.")
@click.option("--patches", type=options.COUNT, metavar="N", help="Patches to sample from all the images.")
@click.option("--patch-size", type=options.COUNT, metavar="P", help="A patch's side, in pixels.")
@click.option("--patch-depth", type=options.COUNT, metavar="D", help="The planes of a stack that a patch spans.")
@click.option("--init", type=options.FILE, metavar="FILE", help="Continue from a saved dictionary.")
@options.recursive
@options.overwrite
@options.reading
@options.threads
@options.seed
@options.as_json
@options.quiet
@options.gathered_in(Arguments)
def learn(given: Arguments) -> int:
    """Learn one dictionary from images or folders.

    The images are taken as clean with --target-rmse or --sigma 0. Otherwise their noise is measured.
    Use the result with `pksvd denoise --dictionary`.
    """
    output = given.output
    if output.suffix.lower() != ".npz":
        raise UsageError(f"{output}: a dictionary's name must end in .npz")
    given.check_noise(sigma=given.sigma, target_rmse=given.target_rmse)
    # With either, no noise is measured, and the patches are taken as they are.
    for name, level in (("sigma", given.sigma), ("target_rmse", given.target_rmse)):
        options.refuse_together(**{name: level}, remove_stripes=given.remove_stripes)
        options.refuse_together(**{name: level}, cfa=given.cfa)

    from pksvd_cli.batch.inputs.sources import find_sources
    from pksvd_cli.batch.jobs.job import exit_code
    from pksvd_cli.batch.jobs.training_set import NoUsableImage, TrainingSet
    from pksvd_cli.batch.outputs.targets import Existing, Target, claim_targets
    from pksvd_cli.batch.outputs.writing import writing
    from pksvd_cli.denoising.options import DenoiseOptions
    from pksvd_cli.denoising.patch_dictionaries import learn_from_images
    from pksvd_cli.files.dictionaries import load_dictionary, save_dictionary
    from pksvd_cli.reports.dictionary_facts import dictionary_facts, learned_line
    from pksvd_cli.reports.records import Record

    console = Console(as_json=given.as_json, quiet=given.quiet)
    if given.target_rmse and given.sigma and given.sigma.value:
        console.note("--sigma has no effect, since --target-rmse takes the images as clean")
    sources = find_sources(given.inputs, recursive=given.recursive)
    inputs = [given.init, given.noise_file, *(source.file for source in sources)]
    claim_targets([Target(output, "the dictionary")], inputs, Existing.chosen(overwrite=given.overwrite))

    def announce(record: Record) -> None:
        console.error_or_notes(record)
        console.progress(_JOB, f"sampling {len(images.outcomes)}/{len(sources)}", 0)

    measuring, given_noise = given.noise_settings(DenoiseOptions())
    images = TrainingSet(sources, given.reader(), given.sigma, given.target_rmse, measuring, given_noise, announce)
    try:
        with console.working({_JOB: 1}):
            dictionary = learn_from_images(
                images,
                init=load_dictionary(given.init) if given.init else None,
                progress=partial(console.progress, _JOB),
                method=given.method,
                atoms=given.atoms,
                sparsity=given.sparsity,
                iterations=given.iterations,
                patches=given.patches,
                patch_size=given.patch_size,
                patch_depth=given.patch_depth,
                threads=given.threads,
                seed=given.seed,
            )
    except NoUsableImage:
        return exit_code(images.outcomes)

    files_read = [given.init, *(source.regular_file for source in sources)]
    with writing(output, files_read):
        save_dictionary(dictionary, output, overwrite=given.overwrite)

    images_used = sum(outcome.exit_code == 0 for outcome in images.outcomes)
    facts = {"output": str(output), "images": images_used, **dictionary_facts(dictionary)}
    console.result([learned_line(facts)], facts)
    return exit_code(images.outcomes)
