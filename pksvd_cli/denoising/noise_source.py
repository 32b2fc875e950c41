"""The noise as the options have it: given in one of several ways, or measured."""

from dataclasses import replace

from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.errors import UsageError
from pksvd_cli.noise.cfa_detection import cfa_of
from pksvd_cli.noise.estimate import Measurement, measure_noise
from pksvd_cli.noise.given import detector_noise, given_map, known_noise, mapped_noise
from pksvd_cli.noise.maps import ImageMaps
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.noise.remeasure import measure_clipping, measure_maps
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Volume


def fit_noise(sample: Volume, options: DenoiseOptions, base: int, workers: Workers) -> Measurement:
    """`base` is what has been subtracted from the sample's values."""
    maps = ImageMaps()
    if options.sigma is not None:
        model = known_noise(sample, options.sigma)
    elif options.detector is not None:
        model = detector_noise(sample, replace(options.detector, offset=options.detector.offset - base))
    elif sample.sigmas is not None:
        model = mapped_noise(sample)
        maps = ImageMaps(model.places)
    elif options.noise is not None:
        model = _for_image(options.noise, sample)
        maps = fit_maps(sample, model, options, workers)
    else:
        model, maps = measure_noise(sample, workers)
    if not options.built_preset.robust:
        return Measurement(model.white_part(), ImageMaps())
    return Measurement(model, maps)


def fit_maps(
    volume: Volume, model: NoiseModel, options: DenoiseOptions, workers: Workers, *, is_block: bool = False
) -> ImageMaps:
    """The maps of another image or block than the one that `model` was fitted to."""
    if not options.built_preset.robust or not model.sigma:
        return ImageMaps()
    if volume.sigmas is not None:
        return ImageMaps(given_map(volume, model))
    if options.sigma is not None or options.detector is not None:
        return ImageMaps(clipping=measure_clipping(volume, model))
    # A model that the user gave is no sample of these data, and bounds every block's noise.
    return measure_maps(volume, model, workers, is_block=is_block and options.noise is None)


def _for_image(model: NoiseModel, volume: Volume) -> NoiseModel:
    """Where the CFA pattern starts depends on how an image was cropped."""
    if len(model.channels) != volume.channels:
        raise UsageError(f"the noise model is of {len(model.channels)} channel(s), but the image has {volume.channels}")
    return replace(model, mosaic=cfa_of(volume))
