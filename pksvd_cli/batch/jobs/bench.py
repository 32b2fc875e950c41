"""One cell of a benchmark: add noise to a clean image, denoise it, and score the result."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.batch.inputs.sources import Source
from pksvd_cli.batch.jobs.add_noise import add_noise_in_place
from pksvd_cli.batch.jobs.job import Outcome, Reader, attempt, failure
from pksvd_cli.batch.scoring import facts
from pksvd_cli.batch.scoring.reference import Reference
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.reports.records import Record, Treatment
from pksvd_cli.threads import Progress
from pksvd_cli.volume.volume import Volume

_WARM_UP_SIDE = 48


@dataclass(frozen=True)
class BenchJob:
    """`warm_up` first runs a corner of the image, so that loading and compiling kernels is not timed."""

    source: Source
    pixels: int
    reader: Reader
    sigma: Amount
    noise_seed: int
    options: DenoiseOptions
    warm_up: bool

    def run(self, threads: int, progress: Progress) -> Outcome:
        outcome = attempt(self.source, lambda: self._score(threads, progress))
        treatment = replace(
            outcome.record.treatment,
            preset=self.options.preset,
            method=self.options.method,
            sigma_setting=str(self.sigma),
        )
        return replace(outcome, record=replace(outcome.record, treatment=treatment))

    def _score(self, threads: int, progress: Progress) -> Outcome:
        clean = self.reader.read(self.source)
        picture = clean.as_type(np.dtype(np.float32))
        sigmas = add_noise_in_place(picture, clean, self.sigma, self.noise_seed, self.reader)
        reference = Reference(clean, clean, str(self.source.path), self.reader.data_range)
        before = reference.score(picture)
        seconds = 0.0
        atoms = None
        timings: Counter[str] = Counter()
        for part, original, sigma in zip(picture.parts(), clean.parts(), sigmas, strict=True):
            options = replace(self.options, sigma=sigma, threads=threads)
            if self.warm_up:
                denoise_volume(Volume(part.values[0, :_WARM_UP_SIDE, :_WARM_UP_SIDE]), options)
            start = time.perf_counter()
            denoised = denoise_volume(part.volume, options, out=part.volume, progress=progress)
            seconds += time.perf_counter() - start
            timings.update(denoised.timings)
            atoms = denoised.dictionary.size if denoised.dictionary else None
            if original.layout.limits:
                np.clip(part.values, *original.layout.limits, out=part.values)
        record = Record(
            str(self.source.path),
            image=facts.image_facts(clean, reference.peak),
            treatment=Treatment(atoms=atoms, sigma=sigmas[0]),
            scores=facts.measured_scores(reference, before, reference.score(picture)),
            seconds=seconds,
            timings=dict(timings),
        )
        return Outcome(record)


def plan_bench(
    sources: list[Source], reader: Reader, sigmas: list[Amount], variants: list[DenoiseOptions]
) -> tuple[dict[int, BenchJob], dict[int, Outcome]]:
    """A job for each image, σ and variant, and one failure for each image that cannot be read.

    Image i gets the noise of seed + i at every σ and for every variant, so that they compare fairly.
    """
    jobs: dict[int, BenchJob] = {}
    failed: dict[int, Outcome] = {}
    for index, source in enumerate(sources):
        try:
            pixels = reader.probe(source).pixels
            for sigma, options in product(sigmas, variants):
                warm_up = len(jobs) < len(variants)
                job = BenchJob(source, pixels, reader, sigma, options.seed + index, options, warm_up)
                jobs[len(jobs) + len(failed)] = job
        except Exception as error:
            failed[len(jobs) + len(failed)] = failure(source, error)
    return jobs, failed
