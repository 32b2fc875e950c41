"""One pass of non-local filtering: block matching, collaborative filtering of each group, and aggregation.

The noise has σ = 1. Three images are mixed from the estimate and the noisy planes: patches are matched on the guide,
and a group's filter is learned from the pilot and applied to the data.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from pksvd_cli.kernels import groups
from pksvd_cli.kernels.buffers import Canvas, aligned_zeros, round_up
from pksvd_cli.kernels.matching import MAX_WINDOW, SCRATCH_SIZE, match_patches
from pksvd_cli.kernels.pixels import mix_region
from pksvd_cli.sparse.patches import grid, taper, weighted_average
from pksvd_cli.stages.passes import Pass
from pksvd_cli.stages.search_paths import ALONE, Links
from pksvd_cli.stages.stage import Plane, mean_variances
from pksvd_cli.threads import Workers, spans

# One job takes the reference patches of a square this wide, so that its buffers stay in the cache.
_BLOCK = 132
_STACK_BLOCK = 66
# The matcher reads this many rows past the last patch.
_SPARE_ROWS = 3


def filter_channels(
    planes: Sequence[Plane],
    settings: Pass,
    guide_weights: np.ndarray | None,
    workers: Workers,
    origin: tuple[int, int],
    links: Links = ALONE,
) -> None:
    """`refine` for all channels together if there are `guide_weights` to mix them by, and else for each by itself."""
    weights = np.ones(1) if guide_weights is None else guide_weights
    for together in spans(len(planes[0].noisy.pixels), len(weights)):
        refine([plane.channels(together) for plane in planes], settings, weights, workers, origin, links)


def refine(
    planes: Sequence[Plane],
    settings: Pass,
    guide_weights: np.ndarray,
    workers: Workers,
    origin: tuple[int, int] = (0, 0),
    links: Links = ALONE,
) -> None:
    """Improve the estimates of `planes` in place. Planes too small to hold a group stay as they are.

    Parameters
    ----------
    planes : sequence of Plane
        They have one shape.
    settings : Pass
        The constants of this pass.
    guide_weights : ndarray
        (C,). Patches are matched on the sum of the channels times these.
    workers : Workers
        They share the blocks of reference patches.
    origin : (int, int)
        The reference patches lie on the grid of an image in which these planes start at this row and column.
    links : Links
        Which of the planes a patch and a search may span.
    """
    channels, height, width = planes[0].noisy.pixels.shape
    side = settings.side
    candidates = min(settings.window, height - side + 1) * min(settings.window, width - side + 1)
    if min(height, width) < side or candidates < settings.group:
        return
    rows = grid(height, side, settings.step, settings.phase - origin[0])
    columns = grid(width, side, settings.step, settings.phase - origin[1])
    per_block = (_BLOCK if len(planes) == 1 else _STACK_BLOCK) // settings.step
    blocks = [
        (rows[down], columns[across])
        for down, across in product(spans(len(rows), per_block), spans(len(columns), per_block))
    ]
    block_filter = _BlockFilter(planes, settings, guide_weights, links)
    sums = aligned_zeros(len(planes), channels, 2, height, planes[0].noisy.pitch)
    for down, across, block_sums in workers.map(block_filter.apply, blocks):
        sums[..., down, across] += block_sums
    estimates = [plane.estimate.buffer for plane in planes]
    weighted_average(sums, block_filter.patch_weights, estimates, workers, relaxation=settings.relaxation)


class _BlockFilter:
    """Matches and filters the groups of one block of reference patches at a time. Threads may share it."""

    def __init__(self, planes: Sequence[Plane], settings: Pass, guide_weights: np.ndarray, links: Links) -> None:
        self._planes = planes
        self._settings = settings
        self._channels, self._height, self._width = planes[0].noisy.pixels.shape
        self._mixing = _mixing_weights(settings, guide_weights)
        self._constants = _filter_constants(settings, self._channels)
        self._bias = _distance_bias(settings.locality)
        self._routes = links.routes(settings)
        self._margin = max(settings.window // 2, links.margin(settings))
        self.patch_weights = taper(settings.side, settings.edge)

    def apply(self, block: tuple[np.ndarray, np.ndarray]) -> tuple[slice, slice, np.ndarray]:
        """For the references at these rows and columns: the region searched, and its sums (planes, C, 2, *region)."""
        rows, columns = block
        settings = self._settings
        side = settings.side
        depth = settings.depth
        down = self._searched(rows, self._height)
        across = self._searched(columns, self._width)
        height = down.stop - down.start
        width = across.stop - across.start
        guide, pilot, data = self._mixed(down.start, across.start, height, width)

        matches = np.empty((len(rows) * len(columns), settings.group), np.int32)
        match_scratch = aligned_zeros(SCRATCH_SIZE).view(np.int32)
        widest = max(settings.group, round_up(depth * side * side, 16))
        scratch = aligned_zeros(groups.SCRATCH_ROWS, settings.group * widest + 48)
        sums = aligned_zeros(self._channels, 2, *guide.shape)
        references = (rows - down.start, columns - across.start)
        last_corner = (height - side, width - side)
        sizes = (side, depth, settings.window, settings.far_rows)
        for route, factors in self._routes:
            match_patches(guide, *references, *last_corner, *sizes, route, factors, self._bias, match_scratch, matches)
            first_plane = route[0, 0]
            variances = mean_variances(self._planes[first_plane : first_plane + depth], rows, columns, side)
            groups.filter_groups(
                pilot, data, variances, matches, side, depth, self.patch_weights, self._constants, scratch, sums
            )
        return down, across, sums[..., :height, :width].transpose(2, 0, 1, 3, 4)

    def _searched(self, corners: np.ndarray, extent: int) -> slice:
        """The pixels along an axis that the searches from these corners can reach. Windows slide in at the borders."""
        side = self._settings.side
        window = self._settings.window
        start = min(int(corners[0]) - self._margin, extent - side + 1 - window)
        stop = max(int(corners[-1]) + self._margin, window) + side
        return slice(max(0, start), min(extent, stop))

    def _mixed(self, top: int, left: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The guide (planes, rows, pitch) of a region, and its pilot and data (C, planes, rows, pitch)."""
        channels = self._channels
        mixed = Canvas.zeros(1 + 2 * channels, len(self._planes), height + _SPARE_ROWS, width).buffer
        for number, plane in enumerate(self._planes):
            mix_region(plane.estimate.buffer, plane.noisy.buffer, top, left, height, width, self._mixing, mixed, number)
        return mixed[0], mixed[1 : 1 + channels], mixed[1 + channels :]


@cache
def _distance_bias(locality: float) -> np.ndarray:
    """Factors on patch distances by displacement. They put the reference first, even among its equals."""
    offsets = np.arange(-MAX_WINDOW, MAX_WINDOW, dtype=np.float32)
    return 1 + np.float32(locality / 16) * np.hypot(offsets[:, None], offsets)


def _mixing_weights(settings: Pass, guide_weights: np.ndarray) -> np.ndarray:
    """(1 + 2C, C, 2): the guide, the pilot and the data as x + share × (y − x), for the estimate x and the noisy y."""

    def blend(channel_weights: np.ndarray, share: float) -> np.ndarray:
        return channel_weights[..., None] * [1 - share, share]

    identity = np.eye(len(guide_weights))
    guide = blend(guide_weights[None], settings.guide_share)
    pilot = blend(identity, settings.pilot_share)
    data = blend(identity, settings.data_share)
    return np.concatenate([guide, pilot, data], dtype=np.float32)


def _filter_constants(settings: Pass, channels: int) -> np.ndarray:
    """(C, 8): each channel's settings, as `filter_groups` takes them."""
    constants = np.zeros((channels, 8), np.float32)
    # The Marchenko–Pastur edge: the largest eigenvalue that pure noise gives a k×n matrix's Gram matrix.
    noise_edge = (settings.group**0.5 + settings.side * settings.depth**0.5) ** 2
    constants[:, groups.SCALE] = np.exp(-settings.log_threshold) / noise_edge
    constants[1:, groups.SCALE] *= np.exp(-settings.log_chroma)
    constants[:, groups.BORROW] = settings.borrow
    constants[:, groups.RESIDUAL_SCALE] = 1 / max(abs(settings.data_share - settings.pilot_share), 1e-3) ** 2
    constants[:, groups.RESIDUAL_POWER] = -settings.residual_power
    constants[:, groups.CONTRAST_POWER] = -settings.contrast_power
    constants[:, groups.LINEAR] = settings.linear
    constants[:, groups.CUBIC] = settings.cubic
    constants[:, groups.WEIGHT_FLOOR] = np.exp(settings.log_weight_floor)
    return constants
