"""The maps and masks of an image whose sensor is already known: another image, or one block of a large volume."""

import numpy as np

from pksvd_cli.noise import outputs
from pksvd_cli.noise.cells import CellNoise
from pksvd_cli.noise.channels import gather_evidence
from pksvd_cli.noise.clipping import with_clipping
from pksvd_cli.noise.hints import Hints
from pksvd_cli.noise.levels import grey_map, if_significant, photo_maps, white_colour_map
from pksvd_cli.noise.maps import ImageMaps, VarianceMap
from pksvd_cli.noise.model import ChannelNoise, Evidence, NoiseModel
from pksvd_cli.noise.reader import cell_grid
from pksvd_cli.threads import Workers
from pksvd_cli.volume.sampling import sorted_values
from pksvd_cli.volume.volume import Volume


def measure_maps(
    volume: Volume, model: NoiseModel, workers: Workers, hints: Hints | None = None, *, is_block: bool = False
) -> ImageMaps:
    """Measure a volume's own maps against a model that was fitted to other data.

    Banding, clipping and uneven noise are looked for only if the model has them, and graphics always. The variance map
    is nowhere above the strongest noise that the model has seen, so that texture cannot overrule the model.

    Parameters
    ----------
    volume : Volume
        It has as many channels as the model.
    model : NoiseModel
        The noise of its sensor.
    workers : Workers
        They share the tiles.
    hints : Hints, optional
        What the user has said of the noise.
    is_block : bool
        The model is from a sample of the same data, which may have missed whatever this block holds. Banding and
        uneven noise are then always looked for, and the map has no bound.
    """
    hints = hints or Hints()
    has_bands = bool(model.bands) or is_block or hints.remove_stripes
    joint = _has_joint_colours(model)
    found = gather_evidence(volume, model.mosaic, hints, workers, joint=joint, has_bands=has_bands)

    noisy = [index for index, channel in enumerate(model.channels) if channel.sigma]
    logs = np.zeros((len(noisy), *cell_grid(volume)), np.float32)
    graphics = np.zeros(logs.shape, bool)
    for row, index in enumerate([0] if joint else noisy):
        group = found.groups[index]
        if group.cells is None:
            continue
        rows = slice(None) if joint else row
        graphics[rows] = group.cells.graphics
        if not _may_map(group.cells, model):
            continue
        curve = group.scale.from_pixel_values(model.channels[index])
        if joint:
            logs[rows] = _colour_maps(group.cells, curve.variance[0], model)
        else:
            logs[rows] = if_significant(grey_map(group.cells, curve), group.cells)
    variance = VarianceMap(logs if logs.any() else None) if is_block else _within_the_model(logs, model)
    return ImageMaps(variance, graphics if graphics.any() else None, found.bands, measure_clipping(volume, model))


def _has_joint_colours(model: NoiseModel) -> bool:
    """Whether the model has one noise level for three colours."""
    return len(model.channels) == 3 and model.sigma > 0 and len({each.variance for each in model.channels}) == 1


def _may_map(cells: CellNoise, model: NoiseModel) -> bool:
    """Weaker evidence does not correct stronger, and a floor says nothing of single places."""
    if Evidence.BOUND in (cells.evidence, model.evidence) or not cells.measured.any():
        return False
    if model.evidence is Evidence.PLANES and cells.evidence is Evidence.GUESS:
        return model.is_white and cells.indicates(outputs.WHITE)
    return model.evidence is not Evidence.REGION


def _colour_maps(cells: CellNoise, variance: float, model: NoiseModel) -> np.ndarray:
    """For three colours together, which have this mean `variance` in the model."""
    if model.spectra is None:
        return if_significant(white_colour_map(cells, np.log(variance)), cells)
    ratios = model.spectra.mean(axis=(1, 2)) / cells.spectra.mean(axis=(1, 2))
    return np.array(photo_maps(cells, np.log(variance * ratios).astype(np.float32)))


def _within_the_model(logs: np.ndarray, model: NoiseModel) -> VarianceMap:
    """Cap each channel of `logs`, in place, at the most that the model has seen. An even channel stays even."""
    if model.places.logs is None:
        return VarianceMap()
    for own, seen in zip(logs, model.places.logs, strict=True):
        own[...] = np.minimum(own, seen.max()) if seen.any() else 0
    return VarianceMap(logs)


def measure_clipping(volume: Volume, model: NoiseModel) -> tuple[ChannelNoise, ...]:
    """The model's channels. Those that it has as clipped get this volume's own limits."""
    channels = list(model.channels)
    for index, channel in enumerate(channels):
        if channel.clipping_limits:
            own = volume.channel(index)
            (values,) = sorted_values(own)
            channels[index] = with_clipping(channel, values, own)
    return tuple(channels)
