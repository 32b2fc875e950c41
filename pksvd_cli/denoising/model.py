"""Everything that is fitted once, and what is then still measured on each image or block."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pksvd_cli.denoising.defects import DEFECT_HALO, with_sharp_marked, with_stuck_marked
from pksvd_cli.denoising.given_models import shifted
from pksvd_cli.denoising.inpainting import INPAINTING_HALO, Inpainter, inpainting_axes
from pksvd_cli.denoising.noise_source import fit_maps, fit_noise
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pipeline import Pipeline
from pksvd_cli.denoising.preparation import Preparation
from pksvd_cli.errors import UsageError
from pksvd_cli.noise.cfa_detection import cfa_of
from pksvd_cli.noise.estimate import Measurement, measure_noise
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.threads import Progress, Workers, between, no_progress
from pksvd_cli.volume.blocks import is_large, sample_of
from pksvd_cli.volume.lazy import AnyVolume
from pksvd_cli.volume.normalisation import has_equal_channels
from pksvd_cli.volume.tiles import Halo
from pksvd_cli.volume.volume import Region, Volume

_SHARE_OF_FILLING = 0.94


class Analysis(NamedTuple):
    """What belongs to one image or block. It holds no view of that image's values.

    holes: the values to fill in, with any defects that were found.
    filled: a normalised copy in which they all are, unless that waits until the region is known.
    """

    maps: ImageMaps
    holes: np.ndarray | None = None
    filled: Volume | None = None


@dataclass(frozen=True)
class Model:
    """It can be pickled, and several threads may use it at once.

    noise: that of the prepared values.
    pipeline: None if there is no noise to remove.
    inpainter: None if the fitted volume had nothing to fill.
    """

    options: DenoiseOptions
    preparation: Preparation
    noise: NoiseModel
    pipeline: Pipeline | None = None
    inpainter: Inpainter | None = None

    @property
    def dictionary(self) -> Dictionary | None:
        if self.pipeline:
            return self.pipeline.dictionary
        return self.inpainter.saved_dictionary if self.inpainter else self.options.dictionary

    @property
    def halo(self) -> Halo:
        """The context that a block needs."""
        halos = [Halo()]
        if self.pipeline:
            halos.append(self.pipeline.halo)
        if self.inpainter:
            halos.append(INPAINTING_HALO)
        if self.options.remove_outliers:
            halos.append(DEFECT_HALO)
        return Halo.covering(halos)

    def spanned_in(self, volume: AnyVolume) -> tuple[int, ...]:
        """The axes along which a block needs the planes beside it."""
        if self.pipeline:
            return self.pipeline.spanned_in(volume)
        return inpainting_axes(volume, self.options) if self.inpainter else ()

    def check_suits(self, volume: AnyVolume) -> None:
        """Refuse a volume that cannot be from the fitted sensor."""
        channels = self.preparation.channels
        normalisation = self.preparation.normalisation
        if volume.channels != channels:
            raise UsageError(f"the denoiser was fitted to {channels} channel(s), and this has {volume.channels}")
        if normalisation.is_grey and not has_equal_channels(volume):
            raise UsageError("the denoiser was fitted to a grey image, and this one has colours")
        sample = sample_of(volume)
        if not normalisation.suits(sample):
            raise UsageError("the denoiser was fitted to values of quite another size")
        if self.pipeline and self.options.built_preset.robust and self.options.cfa is None:
            own = cfa_of(normalisation.forward(sample))
            if own and not (self.noise.mosaic and own.matches(self.noise.mosaic)):
                raise UsageError("this image has a CFA pattern that the fitted one lacked, or that starts elsewhere")

    def for_image(self, volume: AnyVolume) -> Model:
        """For another image, which may have more or less of the fixed pattern."""
        self.check_suits(volume)
        return replace(self, preparation=self.preparation.for_image(volume, self.options))

    def extrapolated(self) -> Model:
        """For other data than the sample, which may be brighter."""
        return replace(self, pipeline=self.pipeline and self.pipeline.extrapolated())

    def analyse(
        self, volume: Volume, workers: Workers, progress: Progress = no_progress, *, is_block: bool = False
    ) -> Analysis:
        """For another volume than the fitted one. Its holes are not yet filled."""
        progress("noise", 0)
        volume = self.preparation.forward(volume)
        if self.options.remove_outliers:
            volume = with_stuck_marked(volume)
        noise = self.noise.extrapolated()
        maps = fit_maps(volume, noise, self.options, workers, is_block=is_block)
        if self.options.remove_outliers:
            volume = _with_defects_marked(volume, Measurement(noise, maps), self.options, workers, progress)
        return Analysis(maps, volume.holes)

    def with_all_filled(self, volume: Volume, analysis: Analysis, workers: Workers, progress: Progress) -> Analysis:
        """The stages look beyond a region, so they give it as in the whole only if all holes are filled."""
        if analysis.holes is None or not self.pipeline:
            return analysis
        return analysis._replace(filled=self.filled(volume, analysis, volume.whole, workers, progress))

    def filled(
        self, volume: Volume, analysis: Analysis, region: Region, workers: Workers, progress: Progress
    ) -> Volume:
        """The normalised volume, with at least the holes of `region` filled."""
        if analysis.filled is not None:
            return analysis.filled
        volume = replace(self.preparation.forward(volume), holes=None)
        if analysis.holes is None or not analysis.holes.any():
            return volume
        volume = replace(volume, holes=analysis.holes)
        inpainter = self.inpainter or Inpainter.fit(volume, self.noise.sigma, self.options, workers)
        return inpainter.fill(volume, region, workers, progress) if inpainter else volume


def fit_model(
    volume: AnyVolume, options: DenoiseOptions, workers: Workers, progress: Progress = no_progress
) -> tuple[Model, Analysis | None]:
    """The model, and the volume's own analysis. A large volume has none, since each block gets its own."""
    progress("noise", 0)
    preparation, sample, noise = sample_noise(volume, options, workers)
    if options.remove_outliers:
        sample = _with_defects_marked(sample, noise, options, workers, progress)
    model = Model(options, preparation, noise.model)
    analysis = Analysis(noise.maps, sample.holes)

    has_holes = sample.holes is not None and sample.holes.any()
    may_have_holes = is_large(volume) and (options.fills or options.remove_outliers)
    if has_holes or may_have_holes:
        progress("learning", 0)
        model = replace(model, inpainter=Inpainter.fit(sample, noise.model.sigma, options, workers))

    if noise.model.sigma > 0 and any(options.strengths[: sample.channels]):
        if has_holes and model.inpainter:
            sample = model.inpainter.fill(sample, sample.whole, workers, between(progress, 0, _SHARE_OF_FILLING))
            analysis = analysis._replace(filled=sample)
        progress("learning", _SHARE_OF_FILLING if has_holes else 0)
        model = replace(model, pipeline=Pipeline.fit(sample, noise, options.built_preset, options, workers))
    return model, None if is_large(volume) else analysis


class SampledNoise(NamedTuple):
    """`sample` is prepared, and any stuck pixels are among its holes."""

    preparation: Preparation
    sample: Volume
    noise: Measurement

    @property
    def model(self) -> NoiseModel:
        """In the volume's own values."""
        return shifted(self.noise.model, self.preparation.normalisation.base)


def sample_noise(volume: AnyVolume, options: DenoiseOptions, workers: Workers) -> SampledNoise:
    """The first half of fitting, which is all that it takes to describe the noise."""
    preparation, sample = Preparation.fit(volume, options)
    region = None
    if options.noise_region:
        region = preparation.region_of(volume, options.noise_region)
    if options.remove_outliers:
        sample = with_stuck_marked(sample)
        region = region and with_stuck_marked(region)
    noise = fit_noise(sample, options, preparation.normalisation.base, workers, region)
    return SampledNoise(preparation, sample, noise)


def _with_defects_marked(
    volume: Volume, noise: Measurement, options: DenoiseOptions, workers: Workers, progress: Progress
) -> Volume:
    progress("finding outliers", 0)
    if not noise.model.sigma:
        # With a σ of 0 the noise is still there, and must not be taken for outliers.
        noise = measure_noise(volume, workers)
    return with_sharp_marked(volume, noise, workers, plane_by_plane=options.plane_by_plane)
