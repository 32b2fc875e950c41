"""Measuring the noise of an image from the image alone: the best evidence for each cell, made into a model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pksvd_cli.noise import outputs
from pksvd_cli.noise.brightness import fit_curve, with_measured_gain, with_offset
from pksvd_cli.noise.cells import CellNoise
from pksvd_cli.noise.cfa_detection import cfa_of
from pksvd_cli.noise.channels import GroupEvidence, VolumeEvidence, gather_evidence
from pksvd_cli.noise.clipping import with_clipping
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.hints import Hints
from pksvd_cli.noise.levels import grey_map, if_significant, photo_levels, photo_maps, white_colour_map
from pksvd_cli.noise.maps import ImageMaps, VarianceMap
from pksvd_cli.noise.model import ChannelNoise, Evidence, NoiseModel
from pksvd_cli.noise.spectrum import all_in_full
from pksvd_cli.threads import Workers
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.volume import Volume

# How far levels may be off from one brightness to another, as a share.
_GUESSED_LEVEL_ERROR = 0.1
_MEASURED_LEVEL_ERROR = 0.02


class Measurement(NamedTuple):
    """What is true of the sensor, and what only of the volume that it was measured on."""

    model: NoiseModel
    maps: ImageMaps


class _ChannelEstimate(NamedTuple):
    """The noise of one channel, or of one opponent channel.

    spectrum, full_spectrum: the relative variance at each frequency.
    logs, graphics: (..., rows, columns), the log of the variance map and the mask of graphics.
    is_plain: it is white, even and Gaussian.
    """

    curve: ChannelNoise
    spectrum: np.ndarray
    full_spectrum: np.ndarray | None
    logs: np.ndarray
    graphics: np.ndarray
    is_plain: bool


def measure_noise(volume: Volume, workers: Workers | None = None, hints: Hints | None = None) -> Measurement:
    """Estimate the noise of a volume blindly.

    Parameters
    ----------
    volume : Volume
        An image or a stack in memory.
    workers : Workers, optional
        By default, one thread does the work.
    hints : Hints, optional
        What the user has said of the noise.

    Returns
    -------
    Measurement
        A channel with nothing to measure has σ = 0.
    """
    hints = hints or Hints()
    return fit_measurement(volume, gather_evidence(volume, cfa_of(volume), hints, workers or Workers(1)), hints)


def fit_measurement(volume: Volume, found: VolumeEvidence, hints: Hints) -> Measurement:
    """The model that explains the evidence, and the maps of what it leaves."""
    estimates: list[_ChannelEstimate | None] = []
    for group in found.groups:
        if group.cells is None or not group.cells.measured.any():
            estimates += [None] * len(group.samples)
        elif found.is_joint:
            estimates += _estimate_colour(group.cells, group.scale.unit)
        else:
            estimates.append(_estimate_grey(group, group.cells, found.cfa, hints))

    all_cells = [group.cells for group in found.groups if group.cells]
    weakest = max((cells.evidence for cells in all_cells), key=list(Evidence).index, default=Evidence.BOUND)
    doubts = tuple(dict.fromkeys([*found.doubts, *(doubt for cells in all_cells for doubt in cells.doubts)]))
    model = NoiseModel(_curves(volume, found, estimates), evidence=weakest, doubts=doubts)
    noisy = [each for each in estimates if each]
    if not noisy:
        return Measurement(model, ImageMaps())

    logs = np.array([each.logs for each in noisy])
    graphics = np.array([each.graphics for each in noisy])
    model = replace(
        model,
        dark_outliers=not found.is_joint and any(cells.indicates(outputs.DARK_OUTLIERS) for cells in all_cells),
        mosaic=found.cfa,
        places=VarianceMap(logs if logs.any() else None),
        bands=found.bands,
        graphics_share=float(graphics.mean()),
    )
    spectra = np.array([each.spectrum for each in noisy])
    # The sites of a sensor are independent, whatever their pattern makes the estimator believe.
    if found.cfa is None and np.ptp(spectra) > 0:
        full_spectra = all_in_full([each.full_spectrum for each in noisy], spectra)
        model = replace(model, spectra=spectra, full_spectra=full_spectra, correlated_channels=found.is_joint)
    return Measurement(
        model, ImageMaps(model.places, graphics if graphics.any() else None, model.bands, model.channels)
    )


def _curves(
    volume: Volume, found: VolumeEvidence, estimates: list[_ChannelEstimate | None]
) -> tuple[ChannelNoise, ...]:
    samples = [values for group in found.groups for values in group.samples]
    curves = [each.curve if each else ChannelNoise(0.0) for each in estimates]
    for channel, each in enumerate(estimates):
        if each and each.is_plain:
            curves[channel] = with_clipping(each.curve, samples[channel], volume.channel(channel))
    return tuple(curves)


def _estimate_colour(cells: CellNoise, unit: float) -> list[_ChannelEstimate]:
    """Three colours with one noise. They get no curves, which would differ and so leak brightness into colour."""
    if cells.indicates(outputs.WHITE):
        level = np.array([np.average(levels, weights=cells.weights) for levels in cells.levels]).mean()
        logs = if_significant(white_colour_map(cells, level), cells)
        curve = ChannelNoise(unit * _rounded_sigma(level))
        return [_ChannelEstimate(curve, np.ones((CELL, CELL)), None, logs, cells.graphics, not logs.any())] * 3
    levels = photo_levels(cells)
    variance = np.mean(cells.spectra * np.exp(levels)[:, None, None])
    curve = ChannelNoise(unit * float(np.sqrt(variance)))
    estimates = []
    for channel, logs in enumerate(photo_maps(cells, levels)):
        share = np.exp(levels[channel]) / variance
        full_spectrum = None if cells.full_spectra is None else share * cells.full_spectra[channel]
        spectrum = share * cells.spectra[channel]
        estimates.append(_ChannelEstimate(curve, spectrum, full_spectrum, logs, cells.graphics, is_plain=False))
    return estimates


def _estimate_grey(group: GroupEvidence, cells: CellNoise, cfa: CFAPattern | None, hints: Hints) -> _ChannelEstimate:
    curve = _grey_curve(group, cells, cfa, hints)
    logs = if_significant(grey_map(cells, curve), cells)
    curve = _calibrated(curve, cells, cfa)
    if cfa and curve.is_constant and group.by_site and hints.kind != "white":
        # An even scene, such as a night sky, shows how noise grows with brightness only from one colour to the next.
        over_colours = _grey_curve(group, replace(group.by_site, properties=frozenset()), None, hints)
        curve = curve if over_colours.is_constant else over_colours

    variances = curve.variance_at(cells.means[cells.measured]) * np.exp(logs[cells.measured])
    sigma = float(np.sqrt(np.mean(variances)))
    is_gaussian = cells.indicates(outputs.CONSTANT) and curve.is_constant
    (spectrum,) = cells.spectra
    return _ChannelEstimate(
        group.scale.in_pixel_values(replace(curve, sigma=sigma)),
        spectrum / spectrum.mean(),
        None if cells.full_spectra is None else cells.full_spectra[0] / spectrum.mean(),
        logs,
        cells.graphics,
        is_plain=is_gaussian and cells.indicates(outputs.WHITE) and not logs.any(),
    )


def _grey_curve(group: GroupEvidence, cells: CellNoise, cfa: CFAPattern | None, hints: Hints) -> ChannelNoise:
    if cells.indicates(outputs.CONSTANT):
        return ChannelNoise(_rounded_sigma(np.average(cells.log_variances, weights=cells.weights)))
    (values,) = group.samples
    # The darkest colour under a CFA lies far below the mean of any cell.
    lowest = group.scale.forward(values[len(values) // 200]) if cfa else np.inf
    return fit_curve(cells.means, cells.log_variances, cells.weights, lowest, is_line=hints.kind == "photon")


def _calibrated(curve: ChannelNoise, cells: CellNoise, cfa: CFAPattern | None) -> ChannelNoise:
    """With what the cells that hold only noise say of the detector."""
    is_guess = cells.tails is not None
    # Taking out a CFA's colour offsets takes some of the finest noise with them.
    is_direct = np.isfinite(cells.third_moments) & (is_guess and cells.indicates(outputs.WHITE) and not cfa)
    energies = np.where(is_direct, cells.finest, np.nan)[cells.measured]
    level_error = _GUESSED_LEVEL_ERROR if is_guess else _MEASURED_LEVEL_ERROR
    curve = with_measured_gain(curve, cells.means[cells.measured], energies, level_error)
    return with_offset(curve, cells.means, cells.third_moments)


def _rounded_sigma(log_variance: float) -> float:
    """σ in steps of a quarter of a percent, so that the rounding of a container cannot change it."""
    return float(np.exp(round(200 * float(log_variance)) / 400))
