"""Gathering the evidence for each channel of a volume, or for its three colours together."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pksvd_cli.noise import outputs
from pksvd_cli.noise.bands import Bands, measure_bands
from pksvd_cli.noise.bounds import under_other_bands, under_site_floor
from pksvd_cli.noise.cells import CellNoise
from pksvd_cli.noise.estimator import guess_noise
from pksvd_cli.noise.evidence import best_evidence, planes_of
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.hints import Hints
from pksvd_cli.noise.model import Doubt, Evidence
from pksvd_cli.noise.planes import FEWEST_PLANES, PlaneNoise
from pksvd_cli.noise.reader import Reader, cell_grid, offsets_of
from pksvd_cli.noise.sample import Sample
from pksvd_cli.noise.scale import Scale
from pksvd_cli.noise.stripes import surely_noise
from pksvd_cli.threads import Workers, serial_blas
from pksvd_cli.volume.cfa import CFAPattern
from pksvd_cli.volume.sampling import sorted_values, windows
from pksvd_cli.volume.volume import Volume

# The side is a multiple of every pattern's, so that it lies alike in each window.
_SITE_SAMPLE_SIDE = 288
_SITE_SAMPLE_PIXELS = 2**18


class GroupEvidence(NamedTuple):
    """For one channel, or for three colours that have one noise.

    samples: the sorted values of each.
    cells: None if there is nothing to measure.
    by_site: under a CFA, the guess from a sample of the planes of its single sites.
    """

    samples: list[np.ndarray]
    scale: Scale
    cells: CellNoise | None = None
    by_site: CellNoise | None = None

    @property
    def variance(self) -> float:
        """That of a typical cell, in pixel values."""
        if self.cells is None or not self.cells.measured.any():
            return 0.0
        levels = np.median(self.cells.levels[:, self.cells.measured], axis=1)
        return float(np.mean(np.exp(levels) * self.cells.spectra.mean(axis=(1, 2))) * self.scale.unit**2)


class VolumeEvidence(NamedTuple):
    """The `groups` cover the channels in order. `bands` are those that are noise, and `doubts` tell of any others."""

    groups: list[GroupEvidence]
    cfa: CFAPattern | None = None
    bands: Bands | None = None
    doubts: tuple[Doubt, ...] = ()

    @property
    def is_joint(self) -> bool:
        return len(self.groups[0].samples) > 1


def is_measurable(volume: Volume, values: np.ndarray) -> bool:
    """Whether a channel varies and holds a whole cell. `values` is its sorted sample."""
    return len(values) > 0 and values[0] < values[-1] and min(volume.height, volume.width) >= CELL


def gather_evidence(
    volume: Volume,
    cfa: CFAPattern | None,
    hints: Hints,
    workers: Workers,
    *,
    joint: bool | None = None,
    has_bands: bool = True,
) -> VolumeEvidence:
    """Find the best evidence of a volume's noise.

    Parameters
    ----------
    volume : Volume
        An image or a stack in memory.
    cfa : CFAPattern or None
        Its pattern of colour filters.
    hints : Hints
        What the user has said of the noise.
    workers : Workers
        They share the tiles.
    joint : bool, optional
        Whether three colours have one noise. By default the estimator says.
    has_bands : bool
        Whether to look for banding.
    """
    samples = sorted_values(volume)
    stripes = None
    if has_bands and not cfa and any(is_measurable(volume, values) for values in samples):
        stripes = measure_bands(volume, forced=hints.remove_stripes)
    # Stripes are left out of the measuring even if they are kept, since they are no noise of single pixels.
    gatherer = _Gatherer(volume, samples, cfa, stripes, hints, workers)
    with serial_blas:
        colours = None if joint is False else gatherer.colours(is_known=bool(joint))
        found = VolumeEvidence([colours] if colours else gatherer.each_channel(), cfa, stripes)
    if stripes is None or hints.remove_stripes:
        return found
    bands = surely_noise(volume, stripes, np.array([each.variance for each in found.groups for _ in each.samples]))
    keeps_some = bands is None or (bands.rows != stripes.rows).any() or (bands.columns != stripes.columns).any()
    return found._replace(bands=bands, doubts=(Doubt.STRIPES,) if keeps_some else ())


@dataclass(frozen=True)
class _Gatherer:
    volume: Volume
    samples: list[np.ndarray]
    cfa: CFAPattern | None
    stripes: Bands | None
    hints: Hints
    workers: Workers

    def colours(self, is_known: bool) -> GroupEvidence | None:
        """None unless there are three channels with one noise."""
        measurable = [is_measurable(self.volume, values) for values in self.samples]
        if len(measurable) != 3 or not (any if is_known else all)(measurable):
            return None
        reader = Reader(self.volume, Scale.of_channels(self.samples), self.stripes)
        guess = guess_noise(reader, self.workers)
        if not is_known and not _has_one_noise(guess, self.hints):
            return None
        return GroupEvidence(self.samples, reader.scale, self._best(reader, guess))

    def each_channel(self) -> list[GroupEvidence]:
        between_channels = self._between_channels()
        groups = []
        for channel, values in enumerate(self.samples):
            group = GroupEvidence([values], Scale.of(values))
            if is_measurable(self.volume, values):
                reader = self._reader(channel)
                guess = guess_noise(reader, self.workers)
                if self.cfa:
                    cells, by_site = self._under_cfa(reader, guess, self.cfa)
                    group = group._replace(cells=cells, by_site=by_site)
                else:
                    planes = between_channels and _of_channel(*between_channels, channel, group.scale)
                    group = group._replace(cells=self._beside_others(self._best(reader, guess, planes), channel))
            groups.append(group)
        return groups

    def _reader(self, channel: int) -> Reader:
        offsets = offsets_of(self.cfa, self.stripes, channel)
        return Reader(self.volume.channel(channel), Scale.of(self.samples[channel]), offsets)

    def _beside_others(self, cells: CellNoise, channel: int) -> CellNoise:
        """Detail that the nearest other channels have too is not this one's noise."""
        nearest = sorted(range(self.volume.channels), key=lambda other: abs(other - channel))[1:3]
        if not (
            nearest and cells.evidence is Evidence.GUESS and cells.indicates(outputs.WHITE) and cells.measured.any()
        ):
            return cells
        return under_other_bands(cells, self._reader(channel), [self._reader(other) for other in nearest])

    def _best(self, reader: Reader, guess: CellNoise, planes: list[PlaneNoise] | None = None) -> CellNoise:
        if not guess.measured.any():
            return guess
        planes = planes or planes_of(reader, guess.measured, self.hints, self.workers)
        return best_evidence(reader, guess, planes, self.hints)

    def _between_channels(self) -> tuple[PlaneNoise, Scale] | None:
        """What the channels measure as the planes of a stack, if they are its longest axis."""
        volume = self.volume
        longest = max((volume.shape[axis] for axis in volume.stack_axes), default=1)
        if volume.channels < max(FEWEST_PLANES, longest + 1) or min(volume.height, volume.width) < CELL:
            return None
        stack = volume.map(lambda array: volume.channels_first(array)[..., None], "Q" + volume.axes)
        reader = Reader(stack, Scale.of_channels(self.samples), self.stripes and self.stripes.channels_first())
        planes = planes_of(reader, np.ones(cell_grid(stack), bool), self.hints, self.workers)
        return (planes[0], reader.scale) if planes else None

    def _under_cfa(self, reader: Reader, guess: CellNoise, cfa: CFAPattern) -> tuple[CellNoise, CellNoise | None]:
        """The guess, held to the floor of the single sites, and the guess for those sites."""
        sample = windows(reader.volume, _SITE_SAMPLE_PIXELS, _SITE_SAMPLE_SIDE)
        height, width = (size // len(cfa.pattern) for size in sample.shape[-2:])
        if min(height, width) < CELL:
            return guess, None

        def by_site(array: np.ndarray) -> np.ndarray:
            return np.array([plane[sites][:height, :width] for plane in array for sites in cfa.sites])

        site_reader = Reader(sample.map(by_site, "Q"), reader.scale)
        site_guess = guess_noise(site_reader, self.workers)
        if not site_guess.measured.any():
            return guess, None
        return under_site_floor(guess, Sample.of(site_reader, site_guess.measured)), site_guess


def _has_one_noise(guess: CellNoise, hints: Hints) -> bool:
    if hints.kind in ("photo", "photon"):
        return hints.kind == "photo"
    return guess.indicates(outputs.CORRELATED_CHANNELS) or guess.indicates(outputs.EQUAL_CHANNELS)


def _of_channel(noise: PlaneNoise, common: Scale, channel: int, own: Scale) -> list[PlaneNoise] | None:
    """One channel's part of what all measured on their `common` scale."""
    variances = noise.variances[channel] * (common.unit / own.unit) ** 2
    means = own.forward(common.centre + common.unit * noise.means[channel].astype(np.float64))
    measured = noise.measured[channel]
    part = noise._replace(variances=variances, means=means, measured=measured, is_of_a_channel=True)
    return [part] if measured.any() else None
