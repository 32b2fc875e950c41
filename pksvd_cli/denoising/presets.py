"""The presets: how much is learned, how densely it is applied, and the passes that refine it."""

from dataclasses import dataclass
from typing import NamedTuple


class Pass(NamedTuple):
    """One refinement pass. x is the estimate and y the noisy image."""

    side: int  # of a patch
    group: int  # patches in a group: 16, 32, 48 or 64
    window: int  # side of the search window: 16, 32, 48 or 64
    step: int  # between reference patches
    phase: int  # shifts their grid, so that passes do not repeat each other's groups
    guide: float  # patches are matched on x + guide (y − x),
    pilot: float  # the filter is learned from x + pilot (y − x),
    data: float  # and applied to x + data (y − x)
    log_threshold: float  # relative to the largest eigenvalue of pure noise
    residual_power: float  # the threshold grows with this power of the group's mean (y − x)²,
    contrast_power: float  # and with this power of 1 + its variance
    linear: float  # β₁ of the filter's polynomial
    cubic: float  # β₃
    log_weight_floor: float  # a patch weighs 1 / (floor + the share of noise that it keeps)²
    edge: float  # the weight at a patch's edge, against 1 in its middle
    locality: float  # a match 16 pixels away counts as this much more different
    stride: float  # how far x moves towards the average of the filtered patches
    log_chroma: float  # added to log_threshold in all channels but the first,
    borrow: float  # which also take this share of the first one's Gram matrix


@dataclass(frozen=True)
class Preset:
    atoms: int
    patches: int  # to learn from
    iterations: int
    coding_step: int  # 1 codes every overlapping patch
    passes: tuple[Pass, ...] = ()


# `benchmarks/tune.py` fits and prints the rows.
# fmt: off
_FAST = (
    Pass(8, 16, 32, 8, 0, 0.40, 0.29, 0.97, -2.36, -0.94, 0.53, -0.70, -6.15, 0.05, 0.78, 0.32, 0.93, 0.0, 0.03),
    Pass(6, 16, 16, 6, 3, 0.63, 0.47, 0.10, -2.50, -0.10, 0.56, -0.46, -6.15, 0.05, 0.78, 0.32, 1.01, 0.0, 0.03),
)
_BALANCED = (
    Pass(8, 32, 48, 6, 0, 0.42, 0.24, 0.96, -2.38, -1.50, 0.32, -0.61, -4.70, -0.1, 0.52, 0.34, 0.74, 0.0, 0.03),
    Pass(7, 32, 32, 6, 3, 0.39, 0.18, 0.51, -3.07, -0.37, 0.28, 0.02, -4.70, -0.1, 0.52, 0.34, 1.37, 0.0, 0.03),
    Pass(6, 32, 32, 5, 1, 0.44, 0.46, 0.07, -3.00, 0.18, 0.24, 0.45, -4.70, -0.1, 0.52, 0.34, 1.10, 0.0, 0.03),
)
_BEST = _BALANCED
# fmt: on

PRESETS = {
    "fast": Preset(atoms=64, patches=4_000, iterations=3, coding_step=2, passes=_FAST),
    "balanced": Preset(atoms=128, patches=10_000, iterations=4, coding_step=2, passes=_BALANCED),
    "best": Preset(atoms=256, patches=40_000, iterations=10, coding_step=1, passes=_BEST),
    "paper": Preset(atoms=256, patches=40_000, iterations=10, coding_step=1),
}
DEFAULT_PRESET = "balanced"
