"""Measuring the noise in a region that the user says holds nothing else."""

from dataclasses import replace

import numpy as np

from pksvd_cli.errors import UsageError
from pksvd_cli.noise import outputs
from pksvd_cli.noise.brightness import fit_curve
from pksvd_cli.noise.cells import CellNoise
from pksvd_cli.noise.cfa_detection import cfa_of
from pksvd_cli.noise.channels import GroupEvidence, gather_evidence
from pksvd_cli.noise.estimate import Measurement, fit_measurement
from pksvd_cli.noise.hints import Hints
from pksvd_cli.noise.model import Evidence
from pksvd_cli.noise.quiet import as_in_windows
from pksvd_cli.noise.reader import Reader
from pksvd_cli.noise.spectrum import detrended
from pksvd_cli.threads import Workers
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.sampling import windows
from pksvd_cli.volume.volume import Volume

SMALLEST_REGION = 16
_MOST_PIXELS = 2**18
_LONGEST_SIDE = 256
_LEAST_SHARE = 0.25
# Against what one value in 200 reaches, which is 2.8σ of Gaussian noise.
_OUTLIER_RATIO = 2.5


def measure_region(volume: Volume, region: Volume, workers: Workers, hints: Hints) -> Measurement:
    """The noise of `volume`, from a `region` of it that is at least SMALLEST_REGION pixels wide and high.

    The region gives the level and the spectrum. How white noise changes with brightness comes from the whole volume.
    """
    if np.ptp(region.extent()) == 0 < np.ptp(volume.extent()):
        raise UsageError("the region shows no noise: its values are all the same, or missing")
    cfa = cfa_of(volume)
    found = gather_evidence(volume, cfa, hints, workers, has_bands=hints.remove_stripes)
    groups = []
    for channel, group in enumerate(found.groups):
        if group.cells is not None:
            part = region if found.is_joint else region.channel(channel)
            group = group._replace(cells=_from_region(group, group.cells, part, cfa, hints), by_site=None)
        groups.append(group)
    return fit_measurement(volume, found._replace(groups=groups), hints)


def _from_region(
    group: GroupEvidence, blind: CellNoise, region: Volume, cfa: CFAPattern | None, hints: Hints
) -> CellNoise:
    sample = windows(region, _MOST_PIXELS, _LONGEST_SIDE)
    reader = Reader(sample, group.scale, cfa)
    planes = np.stack([reader.read(index, sample.whole[-2:]).planes for index in sample.plane_indices()], axis=1)
    planes = planes.astype(np.float64)
    noise = detrended(planes)
    # A hot pixel or a cosmic ray is no noise, and would outweigh all the rest.
    is_outlier = np.abs(noise) > _OUTLIER_RATIO * np.quantile(np.abs(noise), 0.995, axis=(1, 2, 3), keepdims=True)
    noise = detrended(planes - noise * is_outlier)
    if hints.remove_stripes:
        noise -= noise.mean(axis=2, keepdims=True)
        noise -= noise.mean(axis=3, keepdims=True)

    # The user's word overrules the estimator's, if that took everything for a drawing.
    graphics = blind.graphics & ~blind.graphics.all()
    everywhere = replace(blind, measured=~graphics, graphics=graphics, doubts=())
    cells = as_in_windows(everywhere, noise, Evidence.REGION, is_white=hints.is_white or cfa is not None)
    if blind.indicates(outputs.CONSTANT) or len(planes) > 1 or not (blind.measured.any() and cells.measured.any()):
        return cells
    # The region sets the level at its own brightness. Any that the blind levels add elsewhere comes on top.
    variances = np.exp(blind.log_variances)
    curve = fit_curve(blind.means, blind.log_variances, blind.weights, planes.mean())
    rises = variances - curve.variance_at(planes.mean())
    in_region = np.exp(cells.log_variances)
    shape = np.log(np.maximum(in_region + rises, _LEAST_SHARE * variances) / in_region)
    properties = cells.properties - {outputs.CONSTANT}
    return replace(
        cells, levels=cells.levels + shape, measured=blind.measured, tails=blind.tails, properties=properties
    )
