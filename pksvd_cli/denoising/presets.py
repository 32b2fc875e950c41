"""The presets: how much is learned, how densely it is applied, and the passes that refine it."""

from dataclasses import dataclass
from math import log2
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
    light: tuple[Pass, ...] = ()  # the passes for light noise,
    heavy: tuple[Pass, ...] = ()  # and the same passes with their constants for heavy noise
    camera: tuple[Pass, ...] = ()  # the passes for noise that a camera has processed

    def passes(self, heaviness: float) -> tuple[Pass, ...]:
        return tuple(
            Pass._make(low if low == high else low + heaviness * (high - low) for low, high in zip(*pair, strict=True))
            for pair in zip(self.light, self.heavy, strict=True)
        )


def heaviness(signal_power: float) -> float:
    """From 0 where the picture's patches vary by 4σ or more, to 1 where they vary by σ / 4 or less."""
    return min(max(0.5 - log2(signal_power) / 8, 0), 1)


# `benchmarks/tune.py` fits and prints the rows.
# fmt: off
_FAST_LIGHT = (
    Pass(8, 16, 32, 8, 0, 0.29, 0.37, 1.2, -1.87, -0.64, 0.22, -0.36, -5.85, -0.86, 0.61, 0.37, 0.64, 0.56, 0.004),
    Pass(6, 16, 16, 6, 3, 0.65, 0.6, 0.14, -2.34, -0.15, 0.18, 0.71, -5.85, -0.86, 0.61, 0.37, 1.01, 0.49, 0.014),
)
_FAST_HEAVY = (
    Pass(8, 16, 32, 8, 0, 0.42, 0.17, 0.66, -2.51, -0.15, 0.63, -0.9, -7.89, 1, 0.96, 0.2, 1.13, 0.47, 0.03),
    Pass(6, 16, 16, 6, 3, 0.66, 0.29, 0.17, -2.88, 0.53, 1, -3, -7.89, 1, 0.96, 0.2, 1, -0.07, 0.004),
)
_BALANCED_LIGHT = (
    Pass(8, 32, 48, 6, 0, 0.23, 0.31, 0.94, -1.96, -0.68, 0.25, -0.62, -7.39, -0.33, 0.49, 0.21, 0.76, 0.39, 0.007),
    Pass(7, 32, 32, 6, 3, 0.47, 0.33, 0.42, -3.18, -0.76, -0.03, 0.53, -7.39, -0.33, 0.49, 0.21, 1, 0.4, 0.004),
    Pass(6, 32, 32, 5, 1, 0.66, 0.51, 0.14, -3.71, 0.71, 0.62, 0.83, -7.39, -0.33, 0.49, 0.21, 1.05, 0.59, 0.092),
)
_BALANCED_HEAVY = (
    Pass(8, 32, 48, 6, 0, 0.35, 0.27, 0.97, -1.94, -0.67, 0.39, -1.11, -8.61, -0.09, 0.71, 0.12, 0.95, 0.43, 0.004),
    Pass(7, 32, 32, 6, 3, 0.48, 0.33, 0.56, -3.18, -0.85, 0.24, 0.37, -8.61, -0.09, 0.71, 0.12, 1.09, 0.04, 0.012),
    Pass(6, 32, 32, 5, 1, 0.63, 0.35, 0.18, -4.29, 2, 0.94, -0.77, -8.61, -0.09, 0.71, 0.12, 0.98, -0.18, 0.004),
)
_BEST_LIGHT = (
    Pass(8, 32, 48, 6, 0, 0.15, 0.43, 0.9, -1.45, -0.79, 0.63, -1.24, -7.97, -0.65, 0.46, 0.12, 0.61, -0.13, 0.004),
    Pass(7, 32, 48, 6, 3, 0.31, 0.31, 0.7, -2.95, -0.57, 0.11, 0.96, -7.97, -0.65, 0.46, 0.12, 1.27, 0.44, 0.004),
    Pass(6, 32, 48, 6, 1, 0.6, 0.44, 0.32, -4.23, -0.1, 0.37, 2.19, -7.97, -0.65, 0.46, 0.12, 1.07, 0.63, 0.025),
    Pass(7, 32, 48, 6, 4, 0.45, 0.14, 0.29, -3.99, 0.02, 0.37, 1.81, -7.97, -0.65, 0.46, 0.12, 0.67, 0.17, 0.006),
    Pass(5, 32, 48, 5, 2, 0.88, 0.29, 0.16, -5.9, -0.74, 0.46, 3.41, -7.97, -0.65, 0.46, 0.12, 0.98, 1.11, 0.043),
)
_BEST_HEAVY = (
    Pass(8, 32, 48, 6, 0, 0.21, 0.43, 0.9, -1.44, -1.01, 0.77, -1.26, -8.3, -0.52, 0.51, 0.12, 0.67, 0.4, 0.035),
    Pass(7, 32, 48, 6, 3, 0.35, 0.32, 0.67, -3.04, -0.21, 0.17, 0.86, -8.3, -0.52, 0.51, 0.12, 1.19, 0.13, 0.028),
    Pass(6, 32, 48, 6, 1, 0.54, 0.4, 0.36, -4.33, -0.11, 0.52, 1.93, -8.3, -0.52, 0.51, 0.12, 1.04, -0.41, 0.004),
    Pass(7, 32, 48, 6, 4, 0.4, 0.12, 0.35, -4.07, 1.21, 0.46, 1.97, -8.3, -0.52, 0.51, 0.12, 0.74, 0.35, 0.004),
    Pass(5, 32, 48, 5, 2, 0.88, 0.28, 0.17, -6.18, 0.23, 0.66, 2.26, -8.3, -0.52, 0.51, 0.12, 0.94, -0.68, 0.036),
)
_FAST_CAMERA = (
    Pass(8, 16, 32, 8, 0, 0.27, 0.05, 0.33, -3.12, 0.13, 1.11, -0.27, -6.87, 1, 1, 0.21, 1.01, 1.59, 0.13),
    Pass(6, 16, 16, 6, 3, 0.9, 0.4, 0.09, -3.28, 1.07, 1.01, -1.91, -6.87, 1, 1, 0.21, 1.32, 1.75, 0.2),
)
_BALANCED_CAMERA = (
    Pass(8, 32, 48, 6, 0, 0.13, 0.14, 0.76, -2.28, -0.29, 0.91, -1.14, -9.94, 1, 1, 0.2, 0.61, 0.76, 0.07),
    Pass(7, 32, 32, 6, 3, 0.36, 0.24, 0.29, -4.25, 0.96, 0.6, -0.77, -9.94, 1, 1, 0.2, 1.02, 2.54, 0.14),
    Pass(7, 32, 32, 6, 1, 1, 0.39, 0.11, -3.84, 1.89, 0.44, -1.45, -9.94, 1, 1, 0.2, 1.26, 1.11, 0.2),
)
# fmt: on


def _denser(passes: tuple[Pass, ...]) -> tuple[Pass, ...]:
    """Constants are fitted on a sparse grid, which is quick. They hold on a dense one."""
    return tuple(each._replace(step=3, window=48) for each in passes)


PRESETS = {
    "fast": Preset(64, 4_000, 3, 2, _FAST_LIGHT, _FAST_HEAVY, _FAST_CAMERA),
    "balanced": Preset(128, 8_000, 3, 2, _BALANCED_LIGHT, _BALANCED_HEAVY, _BALANCED_CAMERA),
    "best": Preset(256, 40_000, 10, 1, _denser(_BEST_LIGHT), _denser(_BEST_HEAVY), _denser(_BALANCED_CAMERA)),
    "paper": Preset(256, 40_000, 10, 1),
}
DEFAULT_PRESET = "balanced"
