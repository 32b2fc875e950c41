"""All that is done to a volume's values and facts before its noise is looked at."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pksvd_cli.denoising.given_models import check_channels, shifted
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.pattern_correction import PatternCorrection
from pksvd_cli.errors import UsageError
from pksvd_cli.volume.blocks import read_regions, sample_regions
from pksvd_cli.volume.casting import cast_like, scale_to
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.lazy import AnyVolume, LazyVolume, cropped
from pksvd_cli.volume.normalisation import Normalisation
from pksvd_cli.volume.volume import Origin, Region, Volume


@dataclass(frozen=True)
class Preparation:
    """It applies to any region of the volume that it was fitted to.

    channels: how many that volume has, before any are found to be copies.
    cfa: the pattern that the user gave, or "none".
    correction: of a given model's fixed pattern, if the volume has that.
    """

    channels: int
    normalisation: Normalisation
    cfa: CFAPattern | str | None = None
    correction: PatternCorrection | None = None

    @classmethod
    def fit(cls, volume: AnyVolume, options: DenoiseOptions) -> tuple[Self, Volume]:
        """The preparation, and the prepared sample of the volume."""
        regions = sample_regions(volume)
        sample = read_regions(volume, regions)
        normalisation = Normalisation.fit(volume, sample)
        if isinstance(options.cfa, CFAPattern) and volume.channels > 1 and not normalisation.is_grey:
            raise UsageError(f"a CFA pattern is for one channel of sensor values, and this image has {volume.channels}")
        preparation = cls(volume.channels, normalisation, options.cfa).for_image(volume, options)
        if preparation.correction is None:
            return preparation, preparation.forward(sample)
        # The blocks of a sample no longer know where they lie in the pattern.
        return preparation, read_regions(preparation.lazily(volume), regions)

    def for_image(self, volume: AnyVolume, options: DenoiseOptions) -> Self:
        """With as much of the given model's fixed pattern as this image has."""
        if options.noise is None or options.noise.fixed_pattern is None:
            return self
        pattern = shifted(options.noise, -self.normalisation.base).fixed_pattern
        assert pattern is not None
        height, width, channels = pattern.offsets.shape
        if (height, width) != (volume.height, volume.width):
            raise UsageError(
                f"the noise model holds the fixed pattern of {width}×{height} frames, and this image is "
                f"{volume.width}×{volume.height}: measure frames of its size, or crop after denoising"
            )
        blocks = [self.normalisation.forward(volume.read(region)) for region in sample_regions(volume)]
        check_channels(channels, blocks[0])
        return replace(self, correction=PatternCorrection.fit(pattern, blocks, min(options.strength, 1)))

    def forward(self, volume: Volume) -> Volume:
        """Of the whole volume, or of a region that was read from it."""
        volume = _with_cfa(self.normalisation.forward(volume), self.cfa)
        return self.correction.apply(volume) if self.correction else volume

    def lazily(self, volume: AnyVolume) -> LazyVolume:
        """The volume, with each region prepared as it is read."""

        def load(region: Region) -> Volume:
            return self.forward(volume.read(region))

        pixel = load(tuple(slice(0, 1) for _ in volume.shape))
        return LazyVolume(volume.shape, pixel.channels, pixel.dtype, volume.axes, load)

    def region_of(self, volume: AnyVolume, region: Region) -> Volume:
        """A prepared region, or a sample of it if it is large."""
        part = cropped(self.lazily(volume), region)
        # The blocks of a sample start at whole periods of any CFA from the region's corner.
        return replace(read_regions(part, sample_regions(part)), corner=(region[-2].start, region[-1].start))

    def restoring(self, out: AnyVolume, dtype: np.dtype) -> AnyVolume:
        """Where to write prepared results, so that they reach `out`. The input had this `dtype`."""
        scale = scale_to(out.dtype, dtype)
        if self.correction is None or scale == 1:
            return self.normalisation.restoring(out, dtype)

        # Corrected values are floats, and no longer show that they are of 8 bits.
        def store(region: Region, values: np.ndarray) -> None:
            out.write(region, cast_like(values * np.float64(scale), out.dtype))

        return LazyVolume(out.shape, out.channels, np.dtype(np.float32), out.axes, out.read, store)


def _with_cfa(volume: Volume, cfa: CFAPattern | str | None) -> Volume:
    """What the user says overrules both the file and detection."""
    if cfa is None:
        return volume
    if isinstance(cfa, CFAPattern):
        return replace(volume, cfa=cfa)
    origin = Origin.UNFILTERED if volume.origin is Origin.UNKNOWN else volume.origin
    return replace(volume, cfa=None, origin=origin)
