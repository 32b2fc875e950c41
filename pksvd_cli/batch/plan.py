"""From a `denoise` request to its jobs, with every clash found before any work."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pksvd_cli.batch.inputs.pairing import is_named_as_clean, pair_references
from pksvd_cli.batch.inputs.sources import (
    DENOISED_SUFFIX,
    INPAINTED_SUFFIX,
    RESIDUAL_SUFFIX,
    STREAM,
    Source,
    earlier_outputs,
    find_sources,
    is_folder,
    named_source,
)
from pksvd_cli.batch.jobs.denoise import DenoiseJob
from pksvd_cli.batch.jobs.job import Outcome, draft_jobs
from pksvd_cli.batch.jobs.settings import DenoiseSettings
from pksvd_cli.batch.outputs.naming import Destination, checked_extension, default_extension
from pksvd_cli.batch.outputs.targets import Existing, Target, claim_targets
from pksvd_cli.errors import UsageError
from pksvd_cli.files import images
from pksvd_cli.files.arranging import has_large_part
from pksvd_cli.files.formats import PNG, TIFF, format_for_extension
from pksvd_cli.files.layout import Header
from pksvd_cli.files.residual import residual_header
from pksvd_cli.reports.formats import report_format
from pksvd_cli.reports.pictures import page_budgets
from pksvd_cli.reports.records import Record, Status


@dataclass(frozen=True)
class Request:
    """The arguments that say which files to read and write, as typed."""

    inputs: Sequence[str]
    output: str | None = None
    residual: str | None = None
    reference: str | None = None
    extension: str | None = None
    dictionary: Path | None = None
    noise_file: Path | None = None
    save_dictionary: Path | None = None
    report: Path | None = None
    recursive: bool = False
    existing: Existing = Existing.REFUSE


@dataclass(frozen=True)
class Plan:
    """Inputs are numbered in order. Each has a job, or has already failed or been skipped."""

    jobs: dict[int, DenoiseJob]
    settled: dict[int, Outcome]
    kept: set[Path]
    notes: list[str]


def plan_denoising(request: Request, settings: DenoiseSettings) -> Plan:
    earlier = earlier_outputs(request.inputs)
    planner = _Planner(request, settings, [argument for argument in request.inputs if argument not in earlier])
    drafts, settled = draft_jobs(planner.sources, planner.job_for)

    inputs = [request.dictionary, request.noise_file]
    inputs += [source.file for source in (*planner.sources, *planner.references)]
    inputs += [settings.mask.file] if settings.mask else []
    if request.existing is Existing.OVERWRITE:
        inputs += [source.file for source in find_sources(earlier, recursive=True)]
    advice = ", or --skip-existing to keep it"
    kept = claim_targets(_targets(request, list(drafts.values())), inputs, request.existing, advice)

    jobs = {}
    dictionary_is_due = request.save_dictionary is not None and request.save_dictionary not in kept
    for number, job in drafts.items():
        if job.output and kept.issuperset(job.targets) and not dictionary_is_due:
            settled[number] = Outcome(Record(str(job.source.path), Status.SKIPPED, str(job.output)))
        else:
            jobs[number] = replace(job, kept=frozenset(kept.intersection(job.targets)))
    if request.report and request.report not in kept and report_format(request.report) == "html":
        shares = zip(jobs.items(), page_budgets(len(jobs)), strict=True)
        jobs = {number: replace(job, budget=budget) for (number, job), budget in shares}

    notes = [f"{argument}: left out, since it is the result of another input" for argument in earlier]
    notes += [f"{path} exists and is left as it is" for path in kept & {request.report, request.save_dictionary}]
    return Plan(jobs, settled, kept, notes)


def _targets(request: Request, jobs: list[DenoiseJob]) -> list[Target]:
    wanted = [(request.report, "the report"), (request.save_dictionary, "the dictionary")]
    for job in jobs:
        wanted.append((job.output, f"the result of {job.source.path}"))
        wanted.append((job.residual, f"the residual of {job.source.path}"))
    return [Target(path, purpose) for path, purpose in wanted if path]


class _Planner:
    """Finds the inputs and their references, and names each one's outputs."""

    def __init__(self, request: Request, settings: DenoiseSettings, arguments: list[str]) -> None:
        self._request = request
        self._settings = settings
        self._to_stdout = request.output == STREAM and len(arguments) == 1 and not is_folder(arguments[0])
        suffix = INPAINTED_SUFFIX if settings.fills else DENOISED_SUFFIX
        self._output = Destination("--output", None if self._to_stdout else request.output, arguments, suffix)
        self._residual = Destination("--residual", request.residual, arguments, suffix)
        self._extension = self._output.file.suffix if self._output.file else request.extension
        if request.extension and format_for_extension(request.extension) != format_for_extension(self._extension or ""):
            raise UsageError(f"--format {request.extension} contradicts the name {request.output}")

        output_folders = [folder for folder in (self._output.folder, self._residual.folder) if folder]
        self.sources = find_sources(arguments, recursive=request.recursive, leave_out=output_folders)
        if mask := settings.mask:
            self.sources = [
                each
                for each in self.sources
                if not (each.folder and os.path.realpath(each.path) == os.path.realpath(mask.path))
            ]
        self.references: list[Source] = []
        self._pairs: dict[Path, Source] = {}
        if request.reference is not None:
            self._pair_with(request.reference)
        if request.save_dictionary and len(self.sources) > 1:
            raise UsageError("--save-dictionary takes one image: `pksvd learn` makes one dictionary from many")

    def _pair_with(self, reference: str) -> None:
        if not is_folder(reference):
            self.references = [named_source(reference)]
            self._pairs = {source.path: self.references[0] for source in self.sources}
            return
        self.references = find_sources([reference], recursive=self._request.recursive)
        # Where noisy and clean files share a folder, the clean ones are no inputs.
        clean = {os.path.realpath(found.path) for found in self.references if is_named_as_clean(found.path)}
        self.sources = [source for source in self.sources if os.path.realpath(source.path) not in clean]
        pairs = pair_references(self.sources, [found for found in self.references if not found.problem])
        if not pairs:
            raise UsageError(f"no image in {reference} pairs with an input by name")
        self._pairs = {path: Source(clean_path) for path, clean_path in pairs.items()}

    def job_for(self, source: Source) -> DenoiseJob:
        header = self._settings.reader.probe(source)
        if (dtype := self._settings.result_type) is not None:
            header = replace(header, layouts=tuple(layout.as_type(dtype) for layout in header.layouts))
        extension = checked_extension(header, self._extension) if self._extension else default_extension(header, source)
        crop = self._settings.crop
        tag = "_crop_{}_{}_{}_{}".format(*crop) if crop else ""
        if source.content is not None and self._request.output is None:
            raise UsageError("a pipe has no place beside it for the result: pass --output")
        residual = None
        if self._request.residual is not None:
            residual_extension = self._residual_extension(header, extension)
            residual = self._residual.path_for(source, tag + RESIDUAL_SUFFIX, residual_extension)
        reference = self._pairs.get(source.path)
        notes: tuple[str, ...] = ()
        if reference is None and self._request.reference is not None:
            notes = ("no single image in the reference folder pairs with it by name",)
        return DenoiseJob(
            source,
            header.pixels,
            self._settings,
            output=None if self._to_stdout else self._output.path_for(source, tag, extension),
            extension=Path("_" + extension).suffix,
            residual=residual,
            reference=reference,
            notes=notes,
            shareable=header.shareable and has_large_part(header) and not self._settings.mask,
        )

    def _residual_extension(self, header: Header, output_extension: str) -> str:
        if self._residual.file:
            suffix = self._residual.file.suffix
            return checked_extension(residual_header(header, format_for_extension(suffix)), suffix)
        format = format_for_extension(Path("_" + output_extension).suffix)
        if format.measures or header.layouts[0].raw:
            return (format if format.measures else TIFF).extension
        return images.default_format(residual_header(header, PNG)).extension
