"""The noise in each cell of 8×8 pixels. Every kind of evidence is put in this form, and one fit makes it a model."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pksvd_cli.noise import outputs
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.model import Doubt, Evidence

# Neighbouring cells err alike by about this much, so that no cell counts for more.
_CORRELATED_ERROR = 0.05


@dataclass(frozen=True)
class CellNoise:
    """Arrays are (..., rows, columns), and values are on a `Scale`. Three channels are the opponent colours.

    levels: (C, ..., rows, columns), the log of the variance that `spectra` are relative to.
    errors: the expected error of the first level.
    measured: the cells whose levels mean something.
    tails: the log of the factor by which skewed noise counts as stronger, or None if it is as for photons.
    graphics: the mask of text, labels, dither and padding.
    means: the brightness of the first channel.
    third_moments: those of the first channel. They are NaN unless the cell holds nothing but noise.
    finest: the first channel's mean energy at the highest third of the frequencies.
    spectra: (C, 8, 8), the variance of each DCT coefficient over the exponential of the level.
    full_spectra: the same for Fourier coefficients, if `spectra` cannot hold the noise's pattern.
    properties: those of `outputs.KINDS` that the noise has, such as `outputs.WHITE`.
    """

    levels: np.ndarray
    errors: np.ndarray
    measured: np.ndarray
    tails: np.ndarray | None
    graphics: np.ndarray
    means: np.ndarray
    third_moments: np.ndarray
    finest: np.ndarray
    spectra: np.ndarray
    properties: frozenset[int]
    full_spectra: np.ndarray | None = None
    evidence: Evidence = Evidence.GUESS
    doubts: tuple[Doubt, ...] = ()

    @property
    def weights(self) -> np.ndarray:
        """The precision of the first level, or 0 where the cell is no measurement."""
        return precision(self.errors, self.measured)

    @property
    def log_variances(self) -> np.ndarray:
        """Of the first channel's noise, over all frequencies."""
        return self.levels[0] + np.float32(np.log(self.spectra[0].mean()))

    def indicates(self, kind: int) -> bool:
        return kind in self.properties

    def as_white(self, log_variances: np.ndarray | float, evidence: Evidence, *properties: int) -> Self:
        """With white noise of these levels in every channel, which has these further properties and no others."""
        return replace(
            self,
            levels=np.broadcast_to(log_variances, self.levels.shape).astype(np.float32),
            tails=None,
            spectra=np.ones((len(self.levels), CELL, CELL)),
            full_spectra=None,
            properties=frozenset({outputs.WHITE, *properties}),
            evidence=evidence,
        )

    def scaled(self, factor: float) -> Self:
        """With this many times the variance in every cell."""
        return replace(self, levels=self.levels + np.float32(np.log(factor)))

    def doubting(self, doubt: Doubt) -> Self:
        return replace(self, doubts=(*self.doubts, doubt))


def precision(errors: np.ndarray, measured: np.ndarray) -> np.ndarray:
    return measured / (errors**2 + _CORRELATED_ERROR**2)
