"""The fitted constants of the passes of non-local filtering."""

from dataclasses import dataclass
from functools import cache
from math import log2
from typing import NamedTuple

from pksvd_cli.fitted.tables import read_table


class Pass(NamedTuple):
    """One pass. x is the estimate and y the noisy image."""

    side: int  # The side of a patch.
    group: int  # The patches in a group: 16, 32, 48 or 64.
    window: int  # The side of the search window: 16, 32, 48 or 64.
    step: int  # The distance between reference patches.
    phase: int  # A shift of their grid, so that passes do not repeat each other's groups.
    guide_share: float  # Patches are matched on x + guide_share (y − x).
    pilot_share: float  # The filter is learned from x + pilot_share (y − x).
    data_share: float  # The filter is applied to x + data_share (y − x).
    log_threshold: float  # The filter's threshold, against the largest eigenvalue of pure noise.
    residual_power: float  # The threshold grows with this power of the group's mean (y − x)².
    contrast_power: float  # The threshold grows with this power of 1 + the group's variance.
    linear: float  # β₁ of the filter's polynomial.
    cubic: float  # β₃ of the filter's polynomial.
    log_weight_floor: float  # A patch weighs 1 / (floor + the share of noise that it keeps)².
    edge: float  # The weight at a patch's edge, against 1 in its middle.
    locality: float  # A match 16 pixels away counts as this much more different.
    relaxation: float  # How far x moves towards the average of the filtered patches.
    log_chroma: float  # This is added to log_threshold in all channels but the first.
    borrow: float  # The share of the first channel's Gram matrix that the other channels add to theirs.
    depth: int = 1  # The planes that a patch spans.
    plane_step: int = 1  # The distance between the first planes of reference patches.
    reach: int = 0  # How many planes each way are searched.
    far_rows: int = 12  # The rows of the window in another plane, which has 16 columns.
    remoteness: float = 0.01  # A match counts as this much more different for each plane that it lies away.


@dataclass(frozen=True)
class PassTable:
    """A preset's passes with their constants for light noise, for heavy noise, and for what cameras leave."""

    light: tuple[Pass, ...]
    heavy: tuple[Pass, ...]
    camera: tuple[Pass, ...] = ()

    def blended(self, signal_power: float) -> tuple[Pass, ...]:
        """The passes for a picture with this signal-to-noise ratio, interpolated between light and heavy."""
        share = heaviness(signal_power)
        return tuple(_interpolated(light, heavy, share) for light, heavy in zip(self.light, self.heavy, strict=True))


def _interpolated(light: Pass, heavy: Pass, share: float) -> Pass:
    # The sizes are the same in both, and must stay whole numbers.
    pairs = zip(light, heavy, strict=True)
    return Pass._make(low if low == high else low + share * (high - low) for low, high in pairs)


@cache
def shipped_passes(name: str) -> PassTable:
    """The table in this file of `fitted`."""
    table = read_table(name)

    def passes(kind: str) -> tuple[Pass, ...]:
        return tuple(Pass(**row) for row in table.get(kind, ()))

    return PassTable(passes("light"), passes("heavy"), passes("camera"))


def heaviness(signal_power: float) -> float:
    """From 0 where the picture's patches vary by 4σ or more, to 1 where they vary by σ / 4 or less."""
    return min(max(0.5 - log2(signal_power) / 8, 0), 1)
