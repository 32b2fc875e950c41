"""`pksvd denoise`"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pksvd_cli.batch.amounts import Amount
from pksvd_cli.batch.sources import STREAM
from pksvd_cli.cli import options
from pksvd_cli.cli.console import Console
from pksvd_cli.denoising.preset_names import DEFAULT_PRESET, PRESET_NAMES
from pksvd_cli.errors import PksvdError, UsageError
from pksvd_cli.files.formats import format_for_extension
from pksvd_cli.reports.formats import report_format

if TYPE_CHECKING:
    from pksvd_cli.batch.denoise_job import DenoiseSettings
    from pksvd_cli.batch.jobs import Outcome
    from pksvd_cli.batch.plan import Plan


@dataclass(frozen=True)
class Arguments(options.Reading, options.Detecting):
    inputs: tuple[str, ...]
    output: str | None
    sigma: Amount | None
    preset: str
    method: str
    strength: float
    untrained: bool
    remove_outliers: bool
    dtype: str | None
    dictionary: Path | None
    save_dictionary: Path | None
    reference: str | None
    report: Path | None
    residual: str | None
    crop: tuple[int, int, int, int] | None
    recursive: bool
    extension: str | None
    overwrite: bool
    skip_existing: bool
    strip_metadata: bool
    threads: int | None
    scheduler: str | None
    seed: int
    as_json: bool
    quiet: bool


@click.command(
    epilog=options.examples(
        "denoise photo.jpg",
        "denoise noisy.png --sigma 25 --reference clean.png --report report.html",
        "denoise photos/ --recursive -o clean/ --skip-existing",
        "denoise stack.tif --gain 2.1 --read-noise 3.5 --offset 100",
    )
)
@options.inputs
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    help="A file, a folder, or - for stdout.  [default: NAME_denoised beside the input]",
)
@click.option(
    "--sigma",
    type=options.AmountType(),
    metavar="S",
    help="White noise of this strength: pixel values (25), or a share of the full range (10%).  [default: measured]",
)
@click.option(
    "--preset",
    type=click.Choice(PRESET_NAMES),
    default=DEFAULT_PRESET,
    show_default=True,
    help="Speed against quality. paper is the published pipeline alone.",
)
@options.method
@click.option(
    "--strength",
    type=options.Number(least=0),
    default=1.0,
    metavar="X",
    help="Below 1 removes less, above 1 more.",
)
@click.option("--untrained", is_flag=True, help="Leave out the trained network, so that none touches the pixels.")
@click.option("--remove-outliers", is_flag=True, help="Replace isolated hot and dead pixels, which are otherwise kept.")
@options.detector
@click.option("--dictionary", type=options.FILE, metavar="FILE", help="Use a saved dictionary, and skip learning.")
@click.option("--save-dictionary", type=options.FILE, metavar="FILE", help="Save the image's dictionary as .npz.")
@click.option("--reference", type=options.PATH, help="A clean image or folder, to measure PSNR and SSIM against.")
@options.report
@click.option("--residual", type=options.PATH, help="Also write what was removed, to this file or folder.")
@click.option(
    "--crop",
    type=options.CommaSeparated(options.WHOLE),
    metavar="X,Y,W,H",
    help="Preview one region, measured from the top left.",
)
@options.recursive
@click.option("--format", "extension", metavar="EXT", help="png, tif, jpg, webp, ...  [default: the input's]")
@click.option(
    "--dtype",
    type=click.Choice(["float32", "uint16", "same"]),
    help="The result's type.  [default: the input's, or float32 if it has too few levels]",
)
@options.overwrite
@click.option("--skip-existing", is_flag=True, help="Leave outputs that exist, as after an interrupted run.")
@click.option("--strip-metadata", is_flag=True, help="Leave out EXIF (with GPS), XMP and IPTC.")
@options.reading
@options.threads
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, over a shared file system.")
@options.seed
@options.as_json
@options.quiet
@options.gathered_in(Arguments)
def denoise(given: Arguments) -> int:
    """Denoise images, stacks and folders.

    INPUT is a file, a folder, or - for stdin. With no options, the noise is measured from each image, and
    the result is written beside it with the same format, depth and metadata.
    """
    if given.output is None and given.inputs == (STREAM,):
        given = replace(given, output=STREAM)
    _check_usage(given)
    console = Console(as_json=given.as_json, quiet=given.quiet, stdout_is_taken=given.output == STREAM)
    plan = _plan(given)
    for note in plan.notes:
        console.note(note)
    return _finish(_run(plan, console, given), plan, console, given)


def _check_usage(given: Arguments) -> None:
    options.refuse_together(overwrite=given.overwrite, skip_existing=given.skip_existing)
    options.refuse_together(sigma=given.sigma, gain=given.gain)
    if given.crop and (len(given.crop) != 4 or 0 in given.crop[2:]):
        raise UsageError("--crop takes X,Y,W,H with a width and a height of 1 or more, as in 100,50,256,256")
    if given.save_dictionary and (given.strength == 0 or (given.sigma and given.sigma.value == 0)):
        raise UsageError("--save-dictionary has nothing to save when nothing is to be removed")
    if "" in (*given.inputs, given.output, given.residual, given.reference):
        raise UsageError("a path is empty, as happens when a shell variable is not set")
    if given.extension is not None:
        format_for_extension(given.extension)
    if given.report:
        report_format(given.report)
    if given.output == STREAM:
        if given.as_json:
            raise UsageError("--json and the image cannot both go to stdout: use --report FILE.json")
        options.refuse_terminal_for_image()


def _settings(given: Arguments) -> "DenoiseSettings":
    detector = given.detector()

    from pksvd_cli.batch.denoise_job import DenoiseSettings
    from pksvd_cli.denoising.options import DenoiseOptions
    from pksvd_cli.files.dictionaries import load_dictionary

    reader = given.reader()
    return DenoiseSettings(
        DenoiseOptions(
            detector=detector,
            dictionary=load_dictionary(given.dictionary) if given.dictionary else None,
            preset=given.preset,
            method=given.method,
            strength=given.strength,
            trained=not given.untrained,
            remove_outliers=given.remove_outliers,
            seed=given.seed,
        ),
        replace(reader, directory=Path.cwd()) if given.scheduler else reader,
        estimate_psnr=given.report is not None,
        return_dictionary=given.save_dictionary is not None,
        sigma=given.sigma,
        crop=given.crop,
        dtype=given.dtype,
        overwrite=given.overwrite,
        strip_metadata=given.strip_metadata,
    )


def _plan(given: Arguments) -> "Plan":
    settings = _settings(given)

    from pksvd_cli.batch.plan import Request, plan_denoising
    from pksvd_cli.batch.targets import Existing

    request = Request(
        inputs=given.inputs,
        output=given.output,
        residual=given.residual,
        reference=given.reference,
        extension=given.extension,
        dictionary=given.dictionary,
        save_dictionary=given.save_dictionary,
        report=given.report,
        recursive=given.recursive,
        existing=Existing.chosen(overwrite=given.overwrite, skip=given.skip_existing),
    )
    return plan_denoising(request, settings)


def _run(plan: "Plan", console: Console, given: Arguments) -> "list[Outcome]":
    from pksvd_cli.batch.local import run_here
    from pksvd_cli.cli.running import follow
    from pksvd_cli.reports.text import record_lines

    if given.scheduler:
        try:
            from pksvd_cli.batch.cluster import run_on_cluster
        except ModuleNotFoundError as error:
            raise UsageError('--scheduler needs Dask: in the source folder, run pip install ".[cluster]"') from error
        running = run_on_cluster(plan.jobs, given.scheduler, given.threads, console.note)
    else:
        running = run_here(plan.jobs, given.threads, console.progress)
    return follow(
        console,
        plan.jobs,
        plan.settled,
        running,
        lambda record: console.result(record_lines(record), record.as_dict()),
    )


def _finish(outcomes: "list[Outcome]", plan: "Plan", console: Console, given: Arguments) -> int:
    from pksvd_cli.batch.jobs import exit_code
    from pksvd_cli.batch.writing import writing
    from pksvd_cli.cli.running import write_report
    from pksvd_cli.files.dictionaries import save_dictionary
    from pksvd_cli.reports.text import summary_line

    code, first = exit_code(outcomes), outcomes[0]
    if first.content is not None:
        console.image(first.content)
    if len(outcomes) > 1:
        console.result([summary_line([outcome.record for outcome in outcomes])])
    # A lone input that failed has had its one line, and a report of it would stand in the next run's way.
    if given.report and given.report not in plan.kept and (len(outcomes) > 1 or code == 0):
        write_report(given.report, outcomes, overwrite=given.overwrite)
    path = given.save_dictionary
    if path and path not in plan.kept and code == 0:
        if first.dictionary is None:
            raise PksvdError(f"{path} was not written: the image needed no dictionary")
        with writing(path, [Path(first.record.input)]):
            save_dictionary(first.dictionary, path, overwrite=given.overwrite)
    return code
