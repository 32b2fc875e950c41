"""From the estimator's level in each cell to a variance map: the log of the variance over what a curve gives."""

import numpy as np

from pksvd_cli.noise import outputs
from pksvd_cli.noise.estimator import Prediction
from pksvd_cli.noise.model import ChannelNoise
from pksvd_cli.volume.smoothing import blurred, gaussian_taps

# The map follows the estimator where that differs from the curve by more than its error, and by more than this.
_LEAST_DEVIATION = 0.1
_NEIGHBOURHOOD = gaussian_taps(5)
# The least that the map may say, as a log. The working space rounds its values to 1/64 σ.
_QUIETEST = -7


def cell_log_variances(prediction: Prediction) -> np.ndarray:
    """(..., rows, columns): the log variance of a single channel's noise, over all frequencies."""
    (spectrum,) = prediction.spectra
    log_variances = prediction.levels[0] + np.float32(np.log(spectrum.mean()))
    if prediction.indicates(outputs.WHITE) and not prediction.indicates(outputs.CONSTANT):
        return _capped_by_finest_detail(log_variances, prediction)
    return log_variances


def grey_map(prediction: Prediction, log_variances: np.ndarray, curve: ChannelNoise) -> np.ndarray:
    """The map of a single channel, against its noise level function."""
    if not prediction.indicates(outputs.CONSTANT):
        log_variances = log_variances + prediction.tails
    return _shrunk(log_variances - np.log(curve.effective_variance_at(prediction.means)), prediction)


def white_colour_map(prediction: Prediction, level: float) -> np.ndarray:
    """One map for three colours whose noise is white, with this log variance."""
    return _shrunk(prediction.levels.mean(axis=0) - level, prediction)


def photo_levels(prediction: Prediction) -> np.ndarray:
    """(3,): the log of each opponent channel's mean variance."""
    measured = prediction.weights > 0
    return np.array([np.log(np.mean(np.exp(levels[measured]))) for levels in prediction.levels])


def photo_maps(prediction: Prediction, typical_levels: np.ndarray) -> list[np.ndarray]:
    """A photo has no curves, so its maps follow the estimator in every cell."""
    return [
        np.where(prediction.weights > 0, levels - typical, 0).clip(_QUIETEST)
        for levels, typical in zip(prediction.levels, typical_levels.tolist(), strict=True)
    ]


def _capped_by_finest_detail(log_variances: np.ndarray, prediction: Prediction) -> np.ndarray:
    """White noise is no stronger than a region's finest detail, which is that noise and some of the picture.

    This corrects the estimator's usual error only. Where it says far more, it has seen rare and large values.
    """
    ratios = prediction.finest / np.exp(log_variances)
    capped = log_variances.copy()
    for plane in np.ndindex(ratios.shape[:-2]):
        weights = prediction.weights[plane] + 1e-9
        ratio = blurred(weights * ratios[plane], _NEIGHBOURHOOD) / blurred(weights, _NEIGHBOURHOOD)
        capped[plane] += np.log(ratio.clip(1 - _LEAST_DEVIATION, 1))
    return capped


def _shrunk(deviations: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Each cell's deviation from the curve, shrunk by its error: first its neighbourhood's mean, then its own."""
    logs = np.zeros(deviations.shape, np.float32)
    for plane in np.ndindex(deviations.shape[:-2]):
        weights = prediction.weights[plane]
        precision = blurred(weights, _NEIGHBOURHOOD) + 1e-9
        mean = blurred(weights * deviations[plane], _NEIGHBOURHOOD) / precision
        regional = _garrote(mean, precision**-0.5)
        own = _garrote(deviations[plane] - regional, 2 * prediction.errors[plane])
        logs[plane] = regional + np.where(weights > 0, own, 0)
    return logs.clip(_QUIETEST)


def _garrote(deviation: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Non-negative garrote shrinkage (Breiman, 1995): 0 within the error, and nearly unchanged far beyond it."""
    squared_threshold = error**2 + _LEAST_DEVIATION**2
    return deviation * (1 - squared_threshold / np.maximum(deviation**2, 1e-9)).clip(0)
