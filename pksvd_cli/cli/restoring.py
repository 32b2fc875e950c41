"""What `denoise` and `inpaint` share: their options, and the run from the plan to the report."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.batch.inputs.sources import STREAM, named_source
from pksvd_cli.cli import options
from pksvd_cli.cli.console import Console
from pksvd_cli.cli.noise_options import NoiseArguments
from pksvd_cli.denoising.preset_names import DEFAULT_PRESET, PRESET_NAMES
from pksvd_cli.errors import PksvdError, UsageError
from pksvd_cli.extras import missing_extra
from pksvd_cli.files.formats import format_for_extension
from pksvd_cli.reports.formats import report_format

if TYPE_CHECKING:
    from pksvd_cli.batch.jobs.job import Outcome
    from pksvd_cli.batch.jobs.settings import DenoiseSettings
    from pksvd_cli.batch.plan import Plan
    from pksvd_cli.noise.model import Detector


@dataclass(frozen=True)
class Arguments(options.Reading, NoiseArguments):
    """The values of the options that both commands have."""

    inputs: tuple[str, ...]
    output: str | None
    sigma: Amount | None
    preset: str
    method: str
    untrained: bool
    plane_by_plane: bool
    remove_outliers: bool
    dtype: str | None
    dictionary: Path | None
    save_dictionary: Path | None
    reference: str | None
    match_intensity: bool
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


@dataclass(frozen=True)
class Task:
    """What differs between the two commands.

    Attributes
    ----------
    sigma : Amount or None
        The level of white noise. None has it measured, or taken from `detector`.
    detector : Detector or None
        A known Poisson–Gaussian noise model.
    strength, colour_strength : float
        How much is removed. None for colour means the same as `strength`.
    inpaints : bool
        NaN and no-data are filled, and so are the pixels where `mask` is not 0.
    mask : str or None
        The path of the mask, as it was typed.
    """

    sigma: Amount | None
    detector: Detector | None = None
    strength: float = 1.0
    colour_strength: float | None = None
    inpaints: bool = False
    mask: str | None = None


def paths(default_name: str) -> options.Decorator:
    """The inputs and `--output`. The help gives `default_name` as the name of a result."""
    described = f"A file, a folder, or - for stdout.  [default: {default_name} beside the input]"
    return options.together(options.inputs, click.option("-o", "--output", type=options.PATH, help=described))


choices = options.together(
    click.option(
        "--preset",
        type=click.Choice(PRESET_NAMES),
        default=DEFAULT_PRESET,
        show_default=True,
        help="Speed against quality. paper is the published pipeline alone.",
    ),
    options.method,
    click.option("--untrained", is_flag=True, help="Leave out the trained network, so that none touches the pixels."),
    click.option("--plane-by-plane", is_flag=True, help="In a stack, no plane borrows from its neighbours."),
    click.option("--remove-outliers", is_flag=True, help="Find hot, dead and impulse pixels, and fill them."),
)
files = options.together(
    click.option("--dictionary", type=options.FILE, metavar="FILE", help="Use a saved dictionary, and skip learning."),
    click.option("--save-dictionary", type=options.FILE, metavar="FILE", help="Save the image's dictionary as .npz."),
    click.option("--reference", type=options.PATH, help="A clean image or folder, to measure PSNR and SSIM against."),
    options.match_intensity,
    options.report,
    click.option("--residual", type=options.PATH, help="Also write what was removed, to this file or folder."),
    click.option(
        "--crop",
        type=options.CommaSeparated(options.WHOLE),
        metavar="X,Y,W,H",
        help="Preview one region, measured from the top left.",
    ),
    options.recursive,
    click.option(
        "--format", "extension", metavar="EXT", help="png, tif, jpg, ...  [default: the input's, or dng for RAW]"
    ),
    click.option(
        "--dtype",
        type=click.Choice(["float32", "uint16", "same"]),
        help="The result's type.  [default: the input's, or float32 if it has too few levels]",
    ),
    options.overwrite,
    click.option("--skip-existing", is_flag=True, help="Leave outputs that exist, as after an interrupted run."),
    click.option("--strip-metadata", is_flag=True, help="Leave out EXIF (with GPS), XMP and IPTC."),
    options.reading,
    options.threads,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, over a shared file system."),
    options.seed,
    options.as_json,
    options.quiet,
)


def restore(given: Arguments, task: Task) -> int:
    """Check the usage, plan the jobs, run them and write what sums them up. Returns the exit code."""
    if given.output is None and given.inputs == (STREAM,):
        given = replace(given, output=STREAM)
    _check_usage(given, task)
    console = Console(as_json=given.as_json, quiet=given.quiet, stdout_is_taken=given.output == STREAM)
    plan = _plan(given, task)
    for note in plan.notes:
        console.note(note)
    outcomes = _run(plan, console, given)
    return _finish(outcomes, plan, console, given)


def _check_usage(given: Arguments, task: Task) -> None:
    """Refuse what is wrong whatever the files hold, before NumPy is loaded."""
    options.refuse_together(overwrite=given.overwrite, skip_existing=given.skip_existing)
    options.check_box("--crop", given.crop)
    if given.remove_stripes and task.sigma is not None and task.sigma.value == 0:
        raise UsageError("--remove-stripes works only as noise is removed: give a --sigma above 0, or --noise auto")
    if given.save_dictionary and _changes_nothing(task):
        raise UsageError("--save-dictionary has nothing to save when nothing is to be removed")
    if "" in (*given.inputs, given.output, given.residual, given.reference, task.mask):
        raise UsageError("a path is empty, as happens when a shell variable is not set")
    if given.match_intensity and given.reference is None:
        raise UsageError("--match-intensity needs --reference")
    if given.extension is not None:
        format_for_extension(given.extension)
    if given.report:
        report_format(given.report)
    if given.output == STREAM:
        if given.as_json:
            raise UsageError("--json and the image cannot both go to stdout: use --report FILE.json")
        options.refuse_terminal_for_image()


def _changes_nothing(task: Task) -> bool:
    if task.inpaints:
        return False
    has_no_strength = not task.strength and not task.colour_strength
    has_no_noise = task.sigma is not None and task.sigma.value == 0
    return has_no_strength or has_no_noise


def _settings(given: Arguments, task: Task) -> DenoiseSettings:
    from pksvd_cli.batch.jobs.settings import DenoiseSettings
    from pksvd_cli.denoising.options import DenoiseOptions
    from pksvd_cli.files.dictionaries import load_dictionary

    reader = given.reader()
    if given.scheduler:
        # The workers of a cluster have working directories of their own.
        reader = replace(reader, directory=Path.cwd())
    denoise_options = DenoiseOptions(
        detector=task.detector,
        dictionary=load_dictionary(given.dictionary) if given.dictionary else None,
        preset=given.preset,
        method=given.method,
        strength=task.strength,
        colour_strength=task.colour_strength,
        plane_by_plane=given.plane_by_plane,
        trained=not given.untrained,
        remove_outliers=given.remove_outliers,
        seed=given.seed,
    )
    denoise_options, given_noise = given.noise_settings(denoise_options)
    return DenoiseSettings(
        denoise_options,
        reader,
        estimate_psnr=given.report is not None,
        return_dictionary=given.save_dictionary is not None,
        sigma=task.sigma,
        given_noise=given_noise,
        fills=task.inpaints,
        mask=None if task.mask is None else named_source(task.mask),
        match_intensity=given.match_intensity,
        crop=given.crop,
        dtype=given.dtype,
        overwrite=given.overwrite,
        strip_metadata=given.strip_metadata,
    )


def _plan(given: Arguments, task: Task) -> Plan:
    settings = _settings(given, task)

    from pksvd_cli.batch.outputs.targets import Existing
    from pksvd_cli.batch.plan import Request, plan_denoising

    request = Request(
        inputs=given.inputs,
        output=given.output,
        residual=given.residual,
        reference=given.reference,
        extension=given.extension,
        dictionary=given.dictionary,
        noise_file=given.noise_file,
        save_dictionary=given.save_dictionary,
        report=given.report,
        recursive=given.recursive,
        existing=Existing.chosen(overwrite=given.overwrite, skip=given.skip_existing),
    )
    return plan_denoising(request, settings)


def _run(plan: Plan, console: Console, given: Arguments) -> list[Outcome]:
    """Run the jobs here or on a cluster, and print each record."""
    from pksvd_cli.batch.execution.local import run_here
    from pksvd_cli.cli.running import follow
    from pksvd_cli.reports.records import Record
    from pksvd_cli.reports.text import record_lines

    def show(record: Record) -> None:
        console.result(record_lines(record), record.as_dict())

    if given.scheduler:
        problem = missing_extra("cluster", "--scheduler")
        if problem:
            raise UsageError(problem)
        from pksvd_cli.batch.execution.cluster import run_on_cluster

        running = run_on_cluster(plan.jobs, given.scheduler, given.threads, console.note)
    else:
        running = run_here(plan.jobs, given.threads, console.progress)
    return follow(console, plan.jobs, plan.settled, running, show)


def _finish(outcomes: list[Outcome], plan: Plan, console: Console, given: Arguments) -> int:
    """Deliver what belongs to the whole run: an image for stdout, the summary, the report and the dictionary."""
    from pksvd_cli.batch.jobs.job import exit_code
    from pksvd_cli.cli.reporting import write_report
    from pksvd_cli.reports.text import summary_line

    code = exit_code(outcomes)
    has_several_inputs = len(outcomes) > 1
    # Stdout and `--save-dictionary` are allowed only with a single input.
    first = outcomes[0]
    if first.content is not None:
        console.image(first.content)
    if has_several_inputs:
        records = [outcome.record for outcome in outcomes]
        console.result([summary_line(records)])
    # A lone input that failed has had its one line, and a report of it would stand in the next run's way.
    if given.report and given.report not in plan.kept and (has_several_inputs or code == 0):
        write_report(given.report, outcomes, overwrite=given.overwrite)
    if given.save_dictionary and given.save_dictionary not in plan.kept and code == 0:
        _save_dictionary(first, given.save_dictionary, overwrite=given.overwrite)
    return code


def _save_dictionary(outcome: Outcome, path: Path, *, overwrite: bool) -> None:
    from pksvd_cli.batch.outputs.writing import writing
    from pksvd_cli.files.dictionaries import save_dictionary

    if outcome.dictionary is None:
        raise PksvdError(f"{path} was not written: the image needed no dictionary")
    with writing(path, [Path(outcome.record.input)]):
        save_dictionary(outcome.dictionary, path, overwrite=overwrite)
