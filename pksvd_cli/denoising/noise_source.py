"""The noise as the options have it: given in one of several ways, or measured."""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from pksvd_cli.denoising.given_models import for_image, shifted
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.noise.bands import Bands, measure_bands
from pksvd_cli.noise.estimate import Measurement, measure_noise
from pksvd_cli.noise.given import detector_noise, given_map, known_noise, mapped_noise
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.noise.region import measure_region
from pksvd_cli.noise.remeasure import measure_clipping, measure_maps
from pksvd_cli.threads import Workers
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.volume import Volume

# An image has the noise of the frames that gave its model if their σ differ by no more than this factor.
_SAME_SIGMA = 1.1


def fit_noise(
    sample: Volume, options: DenoiseOptions, base: int, workers: Workers, region: Volume | None = None
) -> Measurement:
    """`base` is what has been subtracted from the sample's values. `region` holds nothing but noise, says the user."""
    if options.sigma is not None:
        model = known_noise(sample, options.sigma)
        maps = ImageMaps()
    elif options.detector is not None:
        model = detector_noise(sample, replace(options.detector, offset=options.detector.offset - base))
        maps = ImageMaps()
    elif sample.sigmas is not None:
        model = mapped_noise(sample)
        maps = ImageMaps(model.places)
    elif options.noise is not None:
        model, maps = _from_model(sample, shifted(options.noise, -base), options, workers)
    elif region is not None:
        model, maps = measure_region(sample, region, workers, options.hints)
    else:
        model, maps = measure_noise(sample, workers, options.hints)
    if not options.built_preset.robust:
        return Measurement(model.white_part(), ImageMaps())
    if options.remove_stripes:
        maps = _with_stripes(maps, sample, model, options)
        model = replace(model, bands=maps.bands)
    return Measurement(model, maps)


def fit_maps(
    volume: Volume, model: NoiseModel, options: DenoiseOptions, workers: Workers, *, is_block: bool = False
) -> ImageMaps:
    """The maps of another image or block than the one that `model` was fitted to."""
    if not options.built_preset.robust or not model.sigma:
        return ImageMaps()
    if volume.sigmas is not None:
        maps = ImageMaps(given_map(volume, model))
    elif options.has_known_level:
        maps = ImageMaps(clipping=measure_clipping(volume, model))
    else:
        # A model that the user gave is no sample of these data, and bounds every block's noise.
        maps = measure_maps(volume, model, workers, options.hints, is_block=is_block and options.noise is None)
    return _with_stripes(maps, volume, model, options) if options.remove_stripes else maps


def _from_model(sample: Volume, given: NoiseModel, options: DenoiseOptions, workers: Workers) -> Measurement:
    model = for_image(given, sample)
    if _is_of_one_brightness(given):
        hints = replace(options.hints, kind="photon" if given.is_white else "auto")
        own, maps = measure_noise(sample, workers, hints)
        if not model.sigma / _SAME_SIGMA <= own.sigma <= model.sigma * _SAME_SIGMA:
            return Measurement(replace(own, fixed_pattern=given.fixed_pattern), maps)
    return Measurement(model, fit_maps(sample, model, options, workers))


def _is_of_one_brightness(model: NoiseModel) -> bool:
    """Darks alone, or flats alone, say nothing of the shot noise at any other brightness."""
    pattern = model.fixed_pattern
    if pattern is None or pattern.gains is not None:
        return False
    return all(channel.offset is None for channel in model.channels)


def _with_stripes(maps: ImageMaps, volume: Volume, model: NoiseModel, options: DenoiseOptions) -> ImageMaps:
    """With the offsets of all rows and columns, where measuring the noise has not already found them."""
    if model.mosaic:
        return replace(maps, bands=_bands_under_cfa(volume, model.mosaic))
    if options.has_known_level or volume.sigmas is not None:
        return replace(maps, bands=measure_bands(volume, forced=True))
    return maps


def _bands_under_cfa(volume: Volume, cfa: CFAPattern) -> Bands | None:
    """Lines are compared with those of the same colours, since the CFA itself would pass for stripes."""
    rows = np.zeros((*volume.shape[:-2], 1, volume.height))
    columns = np.zeros((*volume.shape[:-2], 1, volume.width))
    period = len(cfa.pattern)
    for down, across in cfa.sites:
        colour = volume.map(itemgetter(np.s_[..., down, across, :]), volume.axes)
        if bands := measure_bands(colour, forced=True):
            rows[..., down] += bands.rows / period
            columns[..., across] += bands.columns / period
    return Bands(rows, columns) if rows.any() or columns.any() else None
