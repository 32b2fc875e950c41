"""A sensor's fixed pattern, as dark or flat frames show it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class FixedPattern:
    """Each pixel reads `offset + gain × (brightness − level)` more than the true brightness.

    offsets: (height, width, C), in pixel values. This is the dark signal non-uniformity, if the frames were dark.
    levels: (C,), the mean value of the frames that gave the offsets.
    gains: (height, width, C), the photo response non-uniformity, as a share. None if all frames had one brightness.
    frames: how many it was measured on.

    Neither map holds the black level or smooth shading, such as vignetting.
    """

    offsets: np.ndarray
    levels: np.ndarray
    gains: np.ndarray | None
    frames: int

    def describe(self) -> str:
        """The pattern in plain words."""
        height, width, _ = self.offsets.shape
        text = f"{self.frames} frames of {width}×{height} share a fixed pattern: offsets of {_rms(self.offsets):.3g}"
        if self.gains is not None:
            text += f" and gains of {_rms(self.gains):.2%}"
        return f"{text} RMS."


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))
