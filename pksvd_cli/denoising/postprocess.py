"""Taking the estimate of one plane from the working space back to the image's values and type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pksvd_cli.denoising.preprocess import Preprocessed
from pksvd_cli.noise.clipping import unclipped
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.space.brightness import conserved, conserved_in_photo, free_of_clipping
from pksvd_cli.space.data_range import within_range
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.stages.stage import Plane
from pksvd_cli.threads import Workers
from pksvd_cli.volume.casting import converted, scale_to, steer_clear
from pksvd_cli.volume.cfa import site_sets
from pksvd_cli.volume.volume import Region


class Estimate(NamedTuple):
    """`stable` is the estimate (C, height, width) of `noisy`, with only the variance stabilisation left to undo."""

    stable: np.ndarray
    noisy: Preprocessed
    maps: ImageMaps


# Gives each channel in pixel values.
Inverse = Callable[[WorkingSpace, Estimate, Workers], list[np.ndarray]]


def algebraic_inverse(space: WorkingSpace, estimate: Estimate, workers: Workers) -> list[np.ndarray]:
    def invert(channel: int) -> np.ndarray:
        return space.stabilising.stabilisers[channel].inverse(estimate.stable[channel])

    return list(workers.map(invert, range(len(estimate.stable))))


def unbiased_inverse(space: WorkingSpace, estimate: Estimate, workers: Workers) -> list[np.ndarray]:
    """With the local mean that the data have, less the bias that clipping gave it."""
    noisy = estimate.noisy

    def invert(channel: int) -> np.ndarray:
        stabiliser = space.stabilising.stabilisers[channel]
        arrays = (estimate.stable, noisy.stable, noisy.pixels, noisy.valid)
        values = np.empty(estimate.stable[channel].shape)
        for sites in site_sets(space.noise.mosaic):
            stable, noisy_stable, pixels, valid = (each[channel][sites] for each in arrays)
            values[sites] = conserved(stabiliser, stable, noisy_stable, pixels, valid, noisy.source.corner)
        clipping = estimate.maps.clipping or space.noise.channels
        return unclipped(values, clipping[space.channels[channel]])

    return list(workers.map(invert, range(len(estimate.stable))))


def photo_inverse(space: WorkingSpace, estimate: Estimate, workers: Workers) -> list[np.ndarray]:
    """With the local mean that the data have, wherever no colour is clipped."""
    noisy = estimate.noisy
    free = free_of_clipping(noisy.stable)

    def invert(channel: int) -> np.ndarray:
        values = space.stabilising.stabilisers[channel].inverse(estimate.stable[channel])
        return conserved_in_photo(values, noisy.pixels[channel], noisy.valid[channel], free, noisy.source.corner)

    return list(workers.map(invert, range(len(estimate.stable))))


@dataclass(frozen=True)
class Postprocessing:
    """`cast` rounds values to a type. `strengths` are for brightness and for colour.

    bounded: the result is held within the range of the data around it.
    """

    space: WorkingSpace
    inverse: Inverse
    cast: Callable[[np.ndarray, np.dtype], np.ndarray]
    strengths: tuple[float, float] = (1.0, 1.0)
    bounded: bool = False

    def apply(
        self,
        plane: Plane,
        noisy: Preprocessed,
        maps: ImageMaps,
        core: Region,
        dtype: np.dtype,
        workers: Workers,
        beside: Sequence[Preprocessed] = (),
    ) -> tuple[np.ndarray, float]:
        """The `core` of the result (height, width, channels) in `dtype`, and the sum of the squares removed from it.

        `beside` are the neighbouring planes, if this one borrowed from them.
        """
        source = noisy.source.read(core)
        stable = self.space.unwhitened(plane.estimate.pixels, workers)
        estimates = self.inverse(self.space, Estimate(stable, noisy, maps), workers)
        if self.bounded:
            self._bound(estimates, noisy, beside, workers)
        estimates = [values[core] for values in estimates]
        valid = noisy.valid[:, *core]
        residuals = [
            np.subtract(source.values[..., channel], values, out=np.zeros_like(values), where=where)
            for channel, values, where in zip(self.space.channels, estimates, valid, strict=True)
        ]
        self._weaken(estimates, residuals, valid)

        out = converted(source, dtype).copy()
        scale = scale_to(dtype, source.dtype)

        def write(row: int) -> float:
            target = out[..., self.space.channels[row]]
            result = self._rounded(estimates[row], valid[row], scale, dtype)
            for value in noisy.reserved[row]:
                steer_clear(result, target, value if value == source.no_data else value * scale)
            np.copyto(target, result, where=valid[row])
            return float(np.einsum("yx,yx->", residuals[row], residuals[row]))

        return out, sum(workers.map(write, range(len(estimates))))

    def _bound(
        self, estimates: list[np.ndarray], noisy: Preprocessed, beside: Sequence[Preprocessed], workers: Workers
    ) -> None:
        """This changes the list's arrays."""

        def bound(channel: int) -> None:
            planes = [self._picture(each, channel) for each in (noisy, *beside)]
            for sites in site_sets(self.space.noise.mosaic):
                values, pixels, valid = (each[channel][sites] for each in (estimates, noisy.pixels, noisy.valid))
                data = [plane[sites] for plane in planes]
                values[...] = within_range(values, pixels, data, valid, noisy.source.corner)

        workers.run(bound, range(len(estimates)))

    def _picture(self, noisy: Preprocessed, channel: int) -> np.ndarray:
        """The channel's valid and protected pixels, with NaN for the others."""
        known = noisy.valid[channel]
        source = noisy.source.channel(self.space.channels[channel])
        if source.protected is not None:
            gaps = source.gaps()
            protected = source.protected if gaps is None else source.protected & ~gaps
            known = known | protected[..., 0]
        return noisy.pixels[channel] if known.all() else np.where(known, noisy.pixels[channel], np.nan)

    def _weaken(self, estimates: list[np.ndarray], residuals: list[np.ndarray], valid: np.ndarray) -> None:
        """A strength below 1 puts a share of the residual back. This changes both lists' arrays."""
        brightness, colour = (min(strength, 1) for strength in self.strengths)
        if brightness == colour == 1:
            return
        in_brightness = 0 if brightness == colour else sum(residuals) / len(residuals)
        for estimate, residual, where in zip(estimates, residuals, valid, strict=True):
            returned = ((1 - colour) * residual + (colour - brightness) * in_brightness) * where
            estimate += returned
            residual -= returned

    def _rounded(self, values: np.ndarray, valid: np.ndarray, scale: int, dtype: np.dtype) -> np.ndarray:
        # The others must not take part in the rounding.
        values[~valid] = 0
        if scale > 1:
            values = values * scale
        result = np.empty(values.shape, dtype)
        for sites in site_sets(self.space.noise.mosaic):
            result[sites] = self.cast(values[sites], dtype)
        return result
