"""The stage that refines an estimate over groups of similar patches: match, filter, average. The noise has σ = 1."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from pksvd_cli.kernels import groups
from pksvd_cli.kernels.buffers import Canvas, aligned_zeros, round_up
from pksvd_cli.kernels.matching import MAX_WINDOW, match_patches
from pksvd_cli.kernels.pixels import mix_region
from pksvd_cli.sparse.patches import grid, taper, values_at_patches, weighted_average
from pksvd_cli.stages.passes import Pass, PassTable
from pksvd_cli.stages.stage import Halo, Sample, Tile
from pksvd_cli.threads import Workers, spans

# One job takes the reference patches of a square this wide, so that its buffers stay in the cache.
_BLOCK = 132


@dataclass(frozen=True)
class Groups:
    """`table` names the fitted constants of its passes."""

    table: str

    def fit(self, sample: Sample, workers: Workers) -> "Refining":
        table = PassTable.named(self.table)
        passes = table.camera if sample.noise.shared else table.blended(sample.space.signal_power)
        return Refining(passes, sample.space.guide_weights if sample.space.related else None)


@dataclass(frozen=True)
class Refining:
    """Channels share their matches if there are `guide_weights` to mix them by."""

    passes: tuple[Pass, ...]
    guide_weights: np.ndarray | None
    name = "refining"
    # This covers a patch and the widest search window's reach, which is all that visibly matters.
    halo = Halo(28)

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        weights = np.ones(1) if self.guide_weights is None else self.guide_weights
        for plane, settings in product(tile.planes, self.passes):
            for together in spans(len(plane.noisy.pixels), len(weights)):
                own = plane.channels(together)
                refine(own.noisy, own.estimate, settings, weights, workers, tile.origin, own.variance)
        return tile


def refine(
    noisy: Canvas,
    estimate: Canvas,
    settings: Pass,
    guide_weights: np.ndarray,
    workers: Workers,
    origin: tuple[int, int] = (0, 0),
    variance: np.ndarray | None = None,
) -> None:
    """Improve `estimate` (C, height, width) in place.

    Patches are matched on the sum of the channels times `guide_weights`. The reference patches lie on the
    grid of an image in which this tile starts at `origin`. `variance` maps the noise where it is uneven.
    """
    channels, height, width = noisy.pixels.shape
    side, size, window = settings.side, settings.group, settings.window
    if min(window, height - side + 1) * min(window, width - side + 1) < size or min(height, width) < side:
        return
    variance = np.broadcast_to(np.float32(1), noisy.pixels.shape) if variance is None else variance
    rows = grid(height, side, settings.step, settings.phase - origin[0])
    columns = grid(width, side, settings.step, settings.phase - origin[1])
    weights, bias = taper(side, settings.edge), _distance_bias(settings.locality)
    shares, constants = _shares(settings, guide_weights), _constants(settings, channels)

    def searched(corners: np.ndarray, extent: int) -> slice:
        start = max(0, min(int(corners[0]) - window // 2, extent - side + 1 - window))
        return slice(start, min(extent, max(int(corners[-1]) + window // 2, window) + side))

    def refine_block(block: tuple[slice, ...]) -> tuple[slice, slice, np.ndarray]:
        block_rows, block_columns = rows[block[0]], columns[block[1]]
        down, across = searched(block_rows, height), searched(block_columns, width)
        tall, wide = down.stop - down.start, across.stop - across.start
        mixed = Canvas.zeros(1 + 2 * channels, tall + 3, wide).buffer
        mix_region(estimate.buffer, noisy.buffer, down.start, across.start, tall, wide, shares, mixed)
        guide, pilot, data = mixed[0], mixed[1 : 1 + channels], mixed[1 + channels :]
        matches = np.empty((len(block_rows) * len(block_columns), size), np.int32)
        keys = aligned_zeros(MAX_WINDOW**2).view(np.int32)
        corners = block_rows - down.start, block_columns - across.start
        match_patches(guide, *corners, tall - side, wide - side, side, window, bias, keys, matches)
        block_sums = aligned_zeros(channels, 2, *guide.shape)
        scratch = aligned_zeros(groups.SCRATCH_ROWS, size * max(size, round_up(side * side, 16)) + 48)
        variances = values_at_patches(variance, block_rows, block_columns, side)
        groups.filter_groups(pilot, data, variances, matches, side, weights, constants, scratch, block_sums)
        return down, across, block_sums[:, :, :tall, :wide]

    sums = aligned_zeros(channels, 2, height, noisy.pitch)
    blocks = product(*(spans(len(corners), _BLOCK // settings.step) for corners in (rows, columns)))
    for down, across, block_sums in workers.map(refine_block, blocks):
        sums[:, :, down, across] += block_sums
    weighted_average(sums, weights, estimate.buffer, workers, relaxation=settings.relaxation)


@cache
def _distance_bias(locality: float) -> np.ndarray:
    """Factors on patch distances by displacement. The reference itself always comes first."""
    offsets = np.arange(-MAX_WINDOW, MAX_WINDOW, dtype=np.float32)
    bias = 1 + np.float32(locality / 16) * np.hypot(offsets[:, None], offsets)
    bias[MAX_WINDOW, MAX_WINDOW] = 0
    return bias


def _shares(settings: Pass, guide_weights: np.ndarray) -> np.ndarray:
    """How the guide, the pilots and the data are mixed from the estimate x and the noisy y: x + s(y − x)."""
    each = np.eye(len(guide_weights))
    sources = (guide_weights[None], settings.guide_share), (each, settings.pilot_share), (each, settings.data_share)
    return np.concatenate([rows[..., None] * [1 - share, share] for rows, share in sources], dtype=np.float32)


def _constants(settings: Pass, channels: int) -> np.ndarray:
    constants = np.zeros((channels, 8), np.float32)
    # The largest eigenvalue that pure noise gives a k×n matrix's Gram matrix.
    noise_edge = (settings.group**0.5 + settings.side) ** 2
    constants[:, groups.SCALE] = np.exp(-settings.log_threshold) / noise_edge
    constants[1:, groups.SCALE] *= np.exp(-settings.log_chroma)
    constants[:, groups.BORROW] = settings.borrow
    constants[:, groups.RESIDUAL_SCALE] = 1 / max(abs(settings.data_share - settings.pilot_share), 1e-3) ** 2
    constants[:, groups.RESIDUAL_POWER] = -settings.residual_power
    constants[:, groups.CONTRAST_POWER] = -settings.contrast_power
    constants[:, groups.LINEAR], constants[:, groups.CUBIC] = settings.linear, settings.cubic
    constants[:, groups.WEIGHT_FLOOR] = np.exp(settings.log_weight_floor)
    return constants
