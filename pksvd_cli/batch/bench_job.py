"""One cell of a benchmark: add noise to a clean image, denoise it, and score the result."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pksvd_cli.batch.amounts import Amount
from pksvd_cli.batch.jobs import Outcome, Reader, attempt
from pksvd_cli.batch.noising import add_noise_in_place
from pksvd_cli.batch.sources import Source
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import denoise_stack
from pksvd_cli.reports import measuring
from pksvd_cli.reports.scores import Reference
from pksvd_cli.threads import Progress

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
        with attempt(self.source) as outcome:
            record = outcome.record
            record.preset, record.method = self.options.preset, self.options.method
            record.sigma_setting = str(self.sigma)
            clean = self.reader.read(self.source)
            picture = clean.as_float()
            sigmas = add_noise_in_place(picture, clean, self.sigma, self.noise_seed, self.reader)
            reference = Reference(clean, clean, record.input, self.reader.data_range)
            record.sigma, record.data_range = sigmas[0], reference.peak
            measuring.record_shape(record, clean)
            measuring.record_score_before(record, reference, picture)

            record.seconds = 0.0
            for channel, original, sigma in zip(picture.channels(), clean.channels(), sigmas, strict=True):
                options = replace(self.options, sigma=sigma, threads=threads)
                if self.warm_up:
                    denoise_stack(channel.values[:1, :_WARM_UP_SIDE, :_WARM_UP_SIDE], options)
                start = time.perf_counter()
                denoised = denoise_stack(
                    channel.values, options, hidden=channel.hidden, out=channel.values, progress=progress
                )
                record.seconds += time.perf_counter() - start
                record.timings = dict(Counter(record.timings) + Counter(denoised.timings))
                record.atoms = denoised.dictionary.size if denoised.dictionary else None
                if original.layout.limits:
                    np.clip(channel.values, *original.layout.limits, out=channel.values)
            measuring.record_score_after(record, reference, picture)
        return outcome


def plan_bench(
    sources: list[Source], reader: Reader, sigmas: list[Amount], variants: list[DenoiseOptions]
) -> tuple[dict[int, BenchJob], dict[int, Outcome]]:
    """A job for each image, σ and variant, and one failure for each image that cannot be read.

    Image i gets the noise of seed + i at every σ and for every variant, so that they compare fairly.
    """
    jobs: dict[int, BenchJob] = {}
    failed: dict[int, Outcome] = {}
    for index, source in enumerate(sources):
        with attempt(source) as outcome:
            pixels = reader.probe(source).pixels
            for sigma, options in product(sigmas, variants):
                warm_up = len(jobs) < len(variants)
                job = BenchJob(source, pixels, reader, sigma, options.seed + index, options, warm_up)
                jobs[len(jobs) + len(failed)] = job
        if outcome.exit_code:
            failed[len(jobs) + len(failed)] = outcome
    return jobs, failed
