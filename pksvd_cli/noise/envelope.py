"""A bound on patchy noise: it is not far stronger in one place than in the quietest places of that brightness."""

from dataclasses import replace

import numpy as np

from pksvd_cli.noise.brightness import fit_curve
from pksvd_cli.noise.cells import CellNoise
from pksvd_cli.noise.model import Doubt

# The quietest places are this share of the cells within a step of each of so many evenly spaced brightnesses.
_QUIET_SHARE = 0.1
_KNOTS = 9
_FEWEST_CELLS = 12
_MOST_CELLS = 2**15
# The user is told if this share of the cells is held to under a quarter of the variance that they showed.
_NOTABLE_SHARE = 0.1
# As logs of the variance: how far noise may rise above the quietest places, and how far those may rise with each unit
# of the logit of brightness. Towards black and white, noise may vanish.
_MARGIN = 2.5
_SLOPE = 1.0


def within_envelope(cells: CellNoise) -> CellNoise:
    """Lower the levels that rise too far above those of the quietest places. Such a rise is texture."""
    chosen = np.flatnonzero(cells.measured)
    chosen = chosen[:: 1 + len(chosen) // _MOST_CELLS]
    means = cells.means.take(chosen)
    darkest, brightest = np.quantile(means, [0.01, 0.99]).tolist()
    knots = np.linspace(darkest, brightest, _KNOTS)
    near = np.abs(means - knots[:, None]) <= knots[1] - knots[0]
    known = near.sum(axis=1) >= _FEWEST_CELLS
    if not known.any():
        return cells

    levels = cells.levels[0]
    if len(cells.levels) == 1:
        # In linear light the noise can grow many times within one step.
        levels = levels - np.log(fit_curve(cells.means, levels, cells.weights, np.inf).variance_at(cells.means))
    quietest = np.array([np.quantile(levels.take(chosen)[each], _QUIET_SHARE) for each in near[known]])
    # A brightness that only texture has takes its bound from the others.
    shares = (np.flatnonzero(known) + 0.25) / (_KNOTS - 0.5)
    logits = np.log(shares / (1 - shares))
    quietest = (quietest + _SLOPE * np.abs(logits - logits[:, None])).min(axis=1)

    rise = levels - np.interp(cells.means, knots[known], quietest)
    excess = (rise - _MARGIN).clip(0)
    # Under what is clearly texture, the noise is like that elsewhere, and not the most that was allowed.
    excess += np.minimum(excess, _MARGIN / 2)
    cells = replace(cells, levels=cells.levels - excess.astype(np.float32))
    is_notable = np.mean(excess.take(chosen) > np.log(4)) > _NOTABLE_SHARE
    return cells.doubting(Doubt.TEXTURE) if is_notable else cells
