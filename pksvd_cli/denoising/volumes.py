"""Fitting once and applying anywhere, on volumes. The Python calls and the commands are layers over this."""

from collections import Counter
from dataclasses import dataclass
from math import hypot
from typing import Self

from pksvd_cli.denoising.applying import BlockRunner, apply_model
from pksvd_cli.denoising.model import Analysis, Model, fit_model
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.stopwatch import Stopwatch
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.threads import Progress, Workers, between, no_progress
from pksvd_cli.volume.blocks import is_large
from pksvd_cli.volume.lazy import AnyVolume, empty_result
from pksvd_cli.volume.volume import Region

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Denoised:
    """`timings` has the seconds of each stage, fitting included. `outliers` and `filled` count pixels.

    `pattern_rms` is the part of `removed_rms` that was a fixed pattern.
    """

    volume: AnyVolume
    noise: NoiseModel
    dictionary: Dictionary | None  # None when there was nothing to remove.
    timings: dict[str, float]
    removed_rms: float = 0.0
    outliers: int = 0
    filled: int = 0
    pattern_rms: float = 0.0


@dataclass(frozen=True)
class Fitted:
    """A model, with the analysis of the one volume that `apply` is for. A large volume has none."""

    model: Model
    analysis: Analysis | None
    timings: dict[str, float]

    @classmethod
    def to(cls, volume: AnyVolume, options: DenoiseOptions, progress: Progress = no_progress) -> Self:
        stopwatch = Stopwatch(progress)
        with Workers(options.threads, stopwatch.report) as workers:
            model, analysis = fit_model(volume, options, workers, stopwatch.start)
        return cls(model, analysis, stopwatch.finish())

    def for_other(self, volume: AnyVolume) -> Fitted:
        """The same model, for another volume from the same sensor."""
        model = self.model.for_image(volume)
        if is_large(volume):
            return Fitted(model, None, {})
        whole = volume.read(volume.whole)
        with Workers(model.options.threads) as workers:
            analysis = model.analyse(whole, workers)
            analysis = model.with_all_filled(whole, analysis, workers, no_progress)
        return Fitted(model.extrapolated(), analysis, {})

    def apply(
        self,
        volume: AnyVolume,
        region: Region | None = None,
        out: AnyVolume | None = None,
        progress: Progress = no_progress,
        runner: BlockRunner | None = None,
    ) -> Denoised:
        """`out` has the region's shape and the result's type, and may be `volume`."""
        model = self.model
        region = region or volume.whole
        out = out or empty_result(volume, region, volume.dtype)
        stopwatch = Stopwatch(progress)
        with Workers(model.options.threads, stopwatch.report) as workers:
            counts = apply_model(model, volume, self.analysis, region, out, workers, stopwatch.start, runner)
        timings = Counter(self.timings)
        timings.update(stopwatch.finish())
        noise_rms = (counts.removed / (out.pixels * len(model.noise.channels))) ** 0.5
        correction = model.preparation.correction
        pattern_rms = correction.rms if correction else 0.0
        return Denoised(
            out,
            model.noise,
            model.dictionary,
            dict(timings),
            removed_rms=hypot(noise_rms, pattern_rms),
            outliers=counts.outliers,
            filled=counts.filled,
            pattern_rms=pattern_rms,
        )


def denoise_volume(
    volume: AnyVolume,
    options: DenoiseOptions,
    *,
    region: Region | None = None,
    out: AnyVolume | None = None,
    progress: Progress = no_progress,
) -> Denoised:
    """Fit to the whole volume, and apply to the region."""
    share = share_of_fitting(volume, options)
    fitted = Fitted.to(volume, options, between(progress, 0, share))
    return fitted.apply(volume, region, out, between(progress, share, 1))


def share_of_fitting(volume: AnyVolume, options: DenoiseOptions) -> float:
    """Of the whole work, roughly. Holes are filled while fitting if the stages then learn from the result."""
    fills_first = options.fills and options.sigma != 0 and not is_large(volume)
    return 0.5 if fills_first else 0.03


def region_of(volume: AnyVolume, crop: Box | None) -> Region:
    """`crop` is x, y, width and height."""
    x, y, width, height = crop or (0, 0, volume.width, volume.height)
    return (*volume.whole[:-2], slice(y, y + height), slice(x, x + width))
