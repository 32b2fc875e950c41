"""One pass over groups of similar patches: match, filter, average. The noise has σ = 1."""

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
_BLOCK, _STACK_BLOCK = 132, 66


def filter_channels(
    planes: Sequence[Plane],
    settings: Pass,
    guide_weights: np.ndarray | None,
    workers: Workers,
    origin: tuple[int, int],
    links: Links = ALONE,
) -> None:
    """Channels share their matches if there are `guide_weights` to mix them by."""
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
    """Improve the estimates of `planes` in place. `links` says which of them a patch and a search may span.

    Patches are matched on the sum of the channels times `guide_weights`. The reference patches lie on the
    grid of an image in which these planes start at `origin`.
    """
    channels, height, width = planes[0].noisy.pixels.shape
    side, depth, size, window = settings.side, settings.depth, settings.group, settings.window
    if min(window, height - side + 1) * min(window, width - side + 1) < size or min(height, width) < side:
        return
    rows = grid(height, side, settings.step, settings.phase - origin[0])
    columns = grid(width, side, settings.step, settings.phase - origin[1])
    weights, bias = taper(side, settings.edge), _distance_bias(settings.locality)
    shares, constants = _shares(settings, guide_weights), _constants(settings, channels)
    routes, margin = links.routes(settings), max(window // 2, links.margin(settings))

    def searched(corners: np.ndarray, extent: int) -> slice:
        start = max(0, min(int(corners[0]) - margin, extent - side + 1 - window))
        return slice(start, min(extent, max(int(corners[-1]) + margin, window) + side))

    def refine_block(block: tuple[slice, ...]) -> tuple[slice, slice, np.ndarray]:
        block_rows, block_columns = rows[block[0]], columns[block[1]]
        down, across = searched(block_rows, height), searched(block_columns, width)
        tall, wide = down.stop - down.start, across.stop - across.start
        mixed = Canvas.zeros(1 + 2 * channels, len(planes), tall + 3, wide).buffer
        for number, each in enumerate(planes):
            mix_region(
                each.estimate.buffer, each.noisy.buffer, down.start, across.start, tall, wide, shares, mixed, number
            )
        guide, pilot, data = mixed[0], mixed[1 : 1 + channels], mixed[1 + channels :]
        matches = np.empty((len(block_rows) * len(block_columns), size), np.int32)
        keys = aligned_zeros(SCRATCH_SIZE).view(np.int32)
        corners = block_rows - down.start, block_columns - across.start, tall - side, wide - side
        block_sums = aligned_zeros(channels, 2, *guide.shape)
        scratch = aligned_zeros(groups.SCRATCH_ROWS, size * max(size, round_up(depth * side * side, 16)) + 48)
        for route, factors in routes:
            match_patches(guide, *corners, side, depth, window, settings.far_rows, route, factors, bias, keys, matches)
            variances = mean_variances(planes[route[0, 0] :][:depth], block_rows, block_columns, side)
            groups.filter_groups(pilot, data, variances, matches, side, depth, weights, constants, scratch, block_sums)
        return down, across, block_sums[..., :tall, :wide].transpose(2, 0, 1, 3, 4)

    sums = aligned_zeros(len(planes), channels, 2, height, planes[0].noisy.pitch)
    block = _BLOCK if len(planes) == 1 else _STACK_BLOCK
    blocks = product(*(spans(len(corners), block // settings.step) for corners in (rows, columns)))
    for down, across, block_sums in workers.map(refine_block, blocks):
        sums[..., down, across] += block_sums
    weighted_average(sums, weights, [each.estimate.buffer for each in planes], workers, relaxation=settings.relaxation)


@cache
def _distance_bias(locality: float) -> np.ndarray:
    """Factors on patch distances by displacement. They put the reference first, even among its equals."""
    offsets = np.arange(-MAX_WINDOW, MAX_WINDOW, dtype=np.float32)
    return 1 + np.float32(locality / 16) * np.hypot(offsets[:, None], offsets)


def _shares(settings: Pass, guide_weights: np.ndarray) -> np.ndarray:
    """How the guide, the pilots and the data are mixed from the estimate x and the noisy y: x + s(y − x)."""
    each = np.eye(len(guide_weights))
    sources = (guide_weights[None], settings.guide_share), (each, settings.pilot_share), (each, settings.data_share)
    return np.concatenate([rows[..., None] * [1 - share, share] for rows, share in sources], dtype=np.float32)


def _constants(settings: Pass, channels: int) -> np.ndarray:
    constants = np.zeros((channels, 8), np.float32)
    # The largest eigenvalue that pure noise gives a k×n matrix's Gram matrix.
    noise_edge = (settings.group**0.5 + settings.side * settings.depth**0.5) ** 2
    constants[:, groups.SCALE] = np.exp(-settings.log_threshold) / noise_edge
    constants[1:, groups.SCALE] *= np.exp(-settings.log_chroma)
    constants[:, groups.BORROW] = settings.borrow
    constants[:, groups.RESIDUAL_SCALE] = 1 / max(abs(settings.data_share - settings.pilot_share), 1e-3) ** 2
    constants[:, groups.RESIDUAL_POWER] = -settings.residual_power
    constants[:, groups.CONTRAST_POWER] = -settings.contrast_power
    constants[:, groups.LINEAR], constants[:, groups.CUBIC] = settings.linear, settings.cubic
    constants[:, groups.WEIGHT_FLOOR] = np.exp(settings.log_weight_floor)
    return constants
