"""`pksvd estimate`"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pksvd_cli.cli import noise_options, options
from pksvd_cli.cli.console import Console
from pksvd_cli.errors import UsageError

if TYPE_CHECKING:
    from pksvd_cli.batch.jobs.given_noise import GivenNoise
    from pksvd_cli.batch.jobs.job import Outcome
    from pksvd_cli.denoising.options import DenoiseOptions
    from pksvd_cli.reports.records import Record

# The fields of a record that `--json` prints. The others are about denoising.
_MODEL_FIELDS = ("data_range", "sigma", "noise", "noise_description", "notes")
_JSON_FIELDS = ("input", "status", "error", "width", "height", "channels", "planes", "dtype", *_MODEL_FIELDS)
# Saving a model is one job on the progress bar, half of which is the first reading of the files.
_JOB = 0
_SHARE_OF_READING = 0.5


@dataclass(frozen=True)
class Arguments(options.Reading, options.Detecting, noise_options.NoiseArguments):
    inputs: tuple[str, ...]
    output: Path | None
    recursive: bool
    overwrite: bool
    threads: int | None
    as_json: bool


@click.command(
    epilog=options.examples(
        "estimate photo.jpg",
        "estimate stacks/ --json",
        "estimate sky.fits --noise-from 0,0,128,128",
        "estimate darks/ flats/ -o camera.npz",
    )
)
@options.inputs
@click.option("-o", "--output", type=options.FILE, metavar="FILE.npz", help="Save one model for all the inputs.")
@noise_options.added()
@options.detector
@options.recursive
@options.overwrite
@options.reading
@options.threads
@options.as_json
@options.gathered_in(Arguments)
def estimate(given: Arguments) -> int:
    """Measure the noise in images, and change nothing.

    Prints its level, how it is correlated, and how it grows with brightness. Use a saved model with
    `pksvd denoise --noise FILE`. One from dark or flat frames also holds the sensor's fixed pattern.
    """
    given.check_noise(gain=given.gain)
    if given.output and given.output.suffix.lower() != ".npz":
        raise UsageError(f"{given.output}: a noise model's name must end in .npz")
    if given.output and given.noise_file:
        raise UsageError("--output saves what is measured, and with a noise file nothing is")
    detector = given.detector()

    from pksvd_cli.batch.jobs.job import exit_code
    from pksvd_cli.denoising.options import DenoiseOptions

    measuring, given_noise = given.noise_settings(DenoiseOptions(detector=detector))
    if given.output:
        return exit_code(_save_model(given, given.output, measuring, given_noise))
    return exit_code(_describe_each(given, measuring, given_noise))


def _describe_each(given: Arguments, measuring: DenoiseOptions, given_noise: GivenNoise) -> list[Outcome]:
    from pksvd_cli.batch.execution.local import run_here
    from pksvd_cli.batch.inputs.sources import Source, find_sources
    from pksvd_cli.batch.jobs.estimate import EstimateJob
    from pksvd_cli.batch.jobs.job import draft_jobs
    from pksvd_cli.cli.running import follow
    from pksvd_cli.reports.text import noise_lines

    console = Console(as_json=given.as_json)
    reader = given.reader()

    def job_for(source: Source) -> EstimateJob:
        return EstimateJob(source, reader.probe(source).pixels, reader, measuring, given_noise)

    def show(record: Record) -> None:
        console.result(noise_lines(record), _fields_of(record, _JSON_FIELDS))

    sources = find_sources(given.inputs, recursive=given.recursive)
    jobs, failed = draft_jobs(sources, job_for)
    running = run_here(jobs, given.threads, console.progress)
    return follow(console, jobs, failed, running, show)


def _save_model(given: Arguments, output: Path, measuring: DenoiseOptions, given_noise: GivenNoise) -> list[Outcome]:
    from pksvd_cli.batch.inputs.sources import find_sources
    from pksvd_cli.batch.jobs.noise_series import NoiseSeries
    from pksvd_cli.batch.outputs.targets import Existing, Target, claim_targets
    from pksvd_cli.batch.outputs.writing import writing
    from pksvd_cli.noise.model_file import save_noise
    from pksvd_cli.reports.text import counted, noise_lines

    console = Console(as_json=given.as_json)
    sources = find_sources(given.inputs, recursive=given.recursive)
    existing = Existing.chosen(overwrite=given.overwrite)
    claim_targets([Target(output, "the noise model")], [source.file for source in sources], existing)

    series = NoiseSeries(given.reader(), measuring, given_noise)
    outcomes = []
    with console.working({_JOB: 1}):
        for number, source in enumerate(sources):
            console.progress(_JOB, f"reading {number + 1}/{len(sources)}", _SHARE_OF_READING * number / len(sources))
            outcomes.append(series.add(source))
            console.error_or_notes(outcomes[-1].record)
        if not series:
            return outcomes
        console.progress(_JOB, "measuring noise", _SHARE_OF_READING)
        models = series.measure(given.threads)

    with writing(output, [source.regular_file for source in sources]):
        save_noise(models, output, overwrite=given.overwrite)
    record = series.record_of(str(output), models)
    console.error_or_notes(record)
    lines = [*noise_lines(record), f"  It was measured on {counted(len(series), 'file')}."]
    console.result(lines, {"output": str(output), "images": len(series), **_fields_of(record, _MODEL_FIELDS)})
    return outcomes


def _fields_of(record: Record, names: tuple[str, ...]) -> dict[str, Any]:
    fields = record.as_dict()
    return {name: fields[name] for name in names}
