"""`Denoiser`: measure and learn once, and then denoise any region of any image from the same sensor."""

import zlib
from typing import Any, NamedTuple, Self

import numpy as np

from pksvd_cli.denoising.arguments import (
    NoiseArgument,
    full_index,
    input_volume,
    masked_like,
    result_type,
    without_channels,
)
from pksvd_cli.denoising.given_models import shifted
from pksvd_cli.denoising.options import ONE_SOURCE_OF_NOISE, DenoiseOptions
from pksvd_cli.denoising.preset_names import DEFAULT_PRESET
from pksvd_cli.denoising.volumes import Fitted
from pksvd_cli.errors import UsageError
from pksvd_cli.noise.model import Detector, NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.volume.blocks import is_large
from pksvd_cli.volume.lazy import AnyVolume, empty_result, in_blocks, view_as_volume
from pksvd_cli.volume.volume import Region, shape_of


class _Known(NamedTuple):
    """An image that has been analysed, by the checksum of its content."""

    checksum: int | None
    fitted: Fitted


class Denoiser:
    """Measure the noise and learn the dictionary once, and then apply them anywhere.

    `Denoiser(**options).fit(image).apply(image)` equals `denoise(image, **options)`. A fitted denoiser can be pickled,
    and several threads may apply it at once.

    Parameters
    ----------
    sigma, preset, method, dictionary, channel_axis, threads, seed, strength, colour_strength, detector, noise, dtype,
    trained, remove_outliers, plane_by_plane, remove_stripes, cfa
        As for `denoise`.
    """

    def __init__(
        self,
        sigma: float | None = None,
        *,
        preset: str = DEFAULT_PRESET,
        method: str = "pksvd",
        dictionary: Any = None,
        channel_axis: int | None = None,
        threads: int | None = None,
        seed: int = 0,
        strength: float = 1.0,
        colour_strength: float | None = None,
        detector: Detector | None = None,
        noise: Any = None,
        dtype: Any = None,
        trained: bool = True,
        remove_outliers: bool = False,
        plane_by_plane: bool = False,
        remove_stripes: bool = False,
        cfa: str | None = None,
    ) -> None:
        given = NoiseArgument.of(noise)
        self._options = DenoiseOptions(
            sigma=sigma,
            detector=detector,
            noise=given.model,
            noise_kind=given.kind,
            preset=preset,
            method=method,
            dictionary=dictionary,
            strength=strength,
            colour_strength=colour_strength,
            threads=threads,
            seed=seed,
            trained=trained,
            remove_outliers=remove_outliers,
            plane_by_plane=plane_by_plane,
            remove_stripes=remove_stripes,
            cfa=cfa,
        )
        if given.sigmas is not None and self._options.has_known_level:
            raise UsageError(ONE_SOURCE_OF_NOISE)
        self._sigmas = given.sigmas
        self._channel_axis = channel_axis
        self._dtype = dtype
        # The fitted image, and then the last other one.
        self._known: tuple[_Known, ...] = ()

    @property
    def noise(self) -> NoiseModel:
        """The noise that `fit` measured or was given."""
        model = self._fitted().model
        return shifted(model.noise, model.preparation.normalisation.base)

    @property
    def dictionary(self) -> Dictionary | None:
        """The dictionary that `fit` learned or was given. None is learned where there is no noise."""
        return self._fitted().model.dictionary

    def fit(self, image: Any) -> Self:
        """Measure the noise and learn the dictionary, from a sample of the whole image or stack.

        Parameters
        ----------
        image : array
            As for `denoise`. A large Zarr, HDF5, Dask or memory-mapped array stays on disk.

        Returns
        -------
        Denoiser
            This one.
        """
        volume = self._volume_of(image)
        self._known = (_Known(_checksum(volume), Fitted.to(volume, self._options)),)
        return self

    def apply(self, image: Any, region: Any = None, *, out: Any = None) -> Any:
        """Denoise the fitted image, or another with the same channels, scale and noise.

        Parameters
        ----------
        image : array
            As for `fit`. Its text, padding, banding and map of the noise are its own, not the fitted image's.
        region : tuple of slices, optional
            The part to denoise, as in `image[region]`. The pixels around it are read for context.
        out : array, optional
            Where to write, with the region's shape. It may be on disk, and it may be `image`. The result takes its
            type.

        Returns
        -------
        array
            The result, or `out` if that is given.
        """
        self._fitted()
        volume = self._volume_of(image)
        index = full_index(region, np.shape(image))
        if out is not None:
            spans = without_channels(index, self._channel_axis)
            self._fitted_for(volume).apply(volume, spans, self._target(out, volume, index))
            return out
        result = self._denoised(self._fitted_for(volume), volume, index, result_type(self._dtype, volume))
        return masked_like(result, image[index]) if np.ma.isMaskedArray(image) else result

    def __call__(self, image: Any) -> np.ndarray:
        """Denoise `image` with a fit of its own, which is not kept. This is `denoise` with these options."""
        volume = self._volume_of(image)
        # A wrong type is refused before the work.
        dtype = result_type(self._dtype, volume)
        fitted = Fitted.to(volume, self._options)
        return masked_like(self._denoised(fitted, volume, full_index(None, np.shape(image)), dtype), image)

    def _volume_of(self, image: Any) -> AnyVolume:
        return input_volume(image, self._channel_axis, self._sigmas)

    def _fitted(self) -> Fitted:
        if not self._known:
            raise UsageError("this denoiser has not been fitted: call fit(image) first")
        return self._known[0].fitted

    def _fitted_for(self, volume: AnyVolume) -> Fitted:
        """Many regions of one image need its analysis only once."""
        checksum = _checksum(volume)
        for known in self._known:
            if checksum is not None and known.checksum == checksum:
                return known.fitted
        fitted = self._fitted().for_other(volume)
        self._known = (self._known[0], _Known(checksum, fitted))
        return fitted

    def _denoised(self, fitted: Fitted, volume: AnyVolume, index: Region, dtype: np.dtype) -> np.ndarray:
        spans = without_channels(index, self._channel_axis)
        out = empty_result(volume, spans, dtype)
        fitted.apply(volume, spans, out)
        if self._channel_axis is None:
            return out.to_array()
        return np.moveaxis(out.values[..., index[self._channel_axis]], -1, self._channel_axis)

    def _target(self, out: Any, volume: AnyVolume, index: Region) -> AnyVolume:
        if not hasattr(out, "__setitem__") or getattr(out, "shape", None) != shape_of(index):
            raise UsageError(f"out must be an array of the region's shape, {shape_of(index)}")
        is_read_only = not out.flags.writeable if isinstance(out, np.ndarray) else getattr(out, "read_only", False)
        if is_read_only:
            raise UsageError("out is read-only")
        target = view_as_volume(out, self._channel_axis)
        if target.channels != volume.channels:
            raise UsageError("with out, the region must have all the channels")
        if self._dtype is not None and result_type(self._dtype, volume) != target.dtype:
            raise UsageError(f"out holds {target.dtype}, which is not the dtype that was asked for")
        if target.dtype != volume.dtype:
            result_type(target.dtype, volume)
        return target


def _checksum(volume: AnyVolume) -> int | None:
    """None for a large volume, whose blocks are analysed as they are read."""
    if is_large(volume):
        return None
    checksum = zlib.crc32(repr((volume.shape, volume.channels, volume.dtype)).encode())
    for block in in_blocks(volume):
        for array in (block.values, *block.masks().values()):
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum
