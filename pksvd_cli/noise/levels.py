"""From the level in each cell to a variance map: the log of the variance over what a curve gives."""

import numpy as np

from pksvd_cli.noise import outputs
from pksvd_cli.noise.cells import CellNoise
from pksvd_cli.noise.model import ChannelNoise
from pksvd_cli.volume.smoothing import blurred, gaussian_taps

# The map follows the estimator where that differs from the curve by more than its error, and by more than this.
_LEAST_DEVIATION = 0.1
_NEIGHBOURHOOD = gaussian_taps(5)
# The least that the map may say, as a log. The working space rounds its values to 1/64 σ.
_QUIETEST = -7
# A map is kept if over this share of its cells differ from the curve by more than this log.
_UNEVEN_SHARE = 0.02
_UNEVEN_LOG = 0.2


def grey_map(cells: CellNoise, curve: ChannelNoise) -> np.ndarray:
    """The map of a single channel, against its noise level function."""
    if cells.tails is None:
        return _shrunk(cells.log_variances - np.log(curve.variance_at(cells.means)), cells)
    log_variances = cells.log_variances if cells.indicates(outputs.CONSTANT) else cells.log_variances + cells.tails
    return _shrunk(log_variances - np.log(curve.effective_variance_at(cells.means)), cells)


def white_colour_map(cells: CellNoise, level: float) -> np.ndarray:
    """One map for three colours whose noise is white, with this log variance."""
    return _shrunk(cells.levels.mean(axis=0) - level, cells)


def photo_levels(cells: CellNoise) -> np.ndarray:
    """(3,): the log of each opponent channel's mean variance."""
    measured = cells.measured
    return np.array([np.log(np.mean(np.exp(levels[measured]))) for levels in cells.levels])


def photo_maps(cells: CellNoise, typical_levels: np.ndarray) -> list[np.ndarray]:
    """A photo has no curves, so its maps follow the estimator in every cell."""
    return [
        np.where(cells.measured, levels - typical, 0).clip(_QUIETEST)
        for levels, typical in zip(cells.levels, typical_levels.tolist(), strict=True)
    ]


def if_significant(logs: np.ndarray, cells: CellNoise) -> np.ndarray:
    """The map, or zeros if too little of it differs from the curve."""
    is_uneven = np.mean(np.abs(logs) > _UNEVEN_LOG) > _UNEVEN_SHARE or not cells.indicates(outputs.EVEN)
    return logs if is_uneven else np.zeros_like(logs)


def _shrunk(deviations: np.ndarray, cells: CellNoise) -> np.ndarray:
    """Each cell's deviation from the curve, shrunk by its error: first its neighbourhood's mean, then its own."""
    logs = np.zeros(deviations.shape, np.float32)
    all_weights = cells.weights
    for plane in np.ndindex(deviations.shape[:-2]):
        weights = all_weights[plane]
        precision = blurred(weights, _NEIGHBOURHOOD) + 1e-9
        mean = blurred(weights * deviations[plane], _NEIGHBOURHOOD) / precision
        regional = _garrote(mean, precision**-0.5)
        own = _garrote(deviations[plane] - regional, 2 * cells.errors[plane])
        logs[plane] = regional + np.where(weights > 0, own, 0)
    return logs.clip(_QUIETEST)


def _garrote(deviation: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Non-negative garrote shrinkage (Breiman, 1995): 0 within the error, and nearly unchanged far beyond it."""
    squared_threshold = error**2 + _LEAST_DEVIATION**2
    return deviation * (1 - squared_threshold / np.maximum(deviation**2, 1e-9)).clip(0)
