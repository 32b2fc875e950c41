"""The trained last stage. The dictionary and the groups use what this image repeats, and it adds what images share."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pksvd_cli.kernels.buffers import aligned_zeros, round_up
from pksvd_cli.networks.network import Network
from pksvd_cli.stages.stage import Halo, Plane, Sample, Step, Tile, Unchanged
from pksvd_cli.threads import Workers, spans
from pksvd_cli.volume.smoothing import blurred, box_taps
from pksvd_cli.volume.tiles import GRID, even_spans, within

FEATURES = 4
_NEAR, _FAR = box_taps(9), box_taps(33)
# The network takes blocks of up to this side at a time, which bounds its memory, with this much context.
_BLOCK, _CONTEXT = 720, 24
# Where the estimate varies by this many σ, the inputs saturate. The network has little to add there, and fades out.
_SATURATING = 7


@dataclass(frozen=True)
class Polish:
    """`weights` names a network. Its answer is averaged over this many of the eight ways to lay the image down."""

    weights: str
    turns: int = 1

    def fit(self, sample: Sample, workers: Workers) -> Step:
        return (
            Polishing(Network.named(self.weights), self.turns, sample.space.related) if sample.trained else Unchanged()
        )


@dataclass(frozen=True)
class Polishing:
    network: Network
    turns: int
    related: bool
    name = "network"
    halo = Halo(44)

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        for plane in tile.planes:
            channels = len(plane.noisy.pixels)
            # It knows a colour picture's three principal axes together, and any other channel by itself.
            joint = 3 * (self.related and channels >= 3)
            for together in [slice(0, 3)] * bool(joint) + spans(channels, 1)[joint:]:
                self._polish(plane.channels(together), workers)
        return tile

    def _polish(self, plane: Plane, workers: Workers) -> None:
        estimate = plane.estimate.pixels
        inputs = np.empty((len(estimate), FEATURES, *estimate.shape[1:]), np.float32)
        scale, bands = np.empty(estimate.shape, np.float32), spans(estimate.shape[1], 128)
        workers.run(lambda rows: np.copyto(inputs[:, :, rows], features(plane, rows)), bands)
        contrast = np.square(inputs[0, 2])

        def weigh(rows: slice) -> None:
            deviation = 1 if plane.variance is None else np.sqrt(plane.variance[:, rows])
            trust = 1 / (1 + np.square(blurred(contrast, _NEAR, rows) / _SATURATING**2))
            scale[:, rows] = deviation * trust / self.turns

        workers.run(weigh, bands)
        blocks = (even_spans(slice(0, size), size, _BLOCK, _CONTEXT, GRID) for size in estimate.shape[1:])
        for down, across in product(*blocks):
            core, read = zip(down, across, strict=True)
            change = np.zeros(estimate[:, *read].shape, np.float32)
            for turn in range(self.turns):
                self._add_answer(_turned(inputs[:, :, *read], turn), _turned(change, turn), workers)
            estimate[:, *core] += change[:, *within(core, read)] * scale[:, *core]

    def _add_answer(self, inputs: np.ndarray, change: np.ndarray, workers: Workers) -> None:
        """The network takes each square of 2×2 pixels as one, and gives one."""
        channels, _, height, width = inputs.shape
        rows, columns = (round_up(size, 2 * self.network.shape.multiple) // 2 for size in (height, width))
        if (2 * rows, 2 * columns) != (height, width):
            inputs = np.pad(inputs, [(0, 0), (0, 0), (0, 2 * rows - height), (0, 2 * columns - width)], "symmetric")
        folded, squares = (
            aligned_zeros(rows, columns, channels, FEATURES, 2, 2),
            inputs.reshape(channels, FEATURES, rows, 2, columns, 2),
        )

        def fold(band: slice) -> None:
            for y, x in np.ndindex(2, 2):
                folded[band, :, :, :, y, x] = squares[:, :, band, y, :, x].transpose(2, 3, 0, 1)

        workers.run(fold, spans(rows, 32))
        (answer,) = self.network.apply(folded.reshape(1, rows, columns, -1), workers)

        def unfold(y: int) -> None:
            for channel, x in np.ndindex(channels, 2):
                target = change[channel, y::2, x::2]
                target += answer[: len(target), : target.shape[1], 4 * channel + 2 * y + x]

        workers.run(unfold, range(2))


def features(plane: Plane, rows: slice) -> np.ndarray:
    """(C, FEATURES, rows, width): differences in units of σ, so that one network serves any σ, offset and depth."""
    estimate = plane.estimate.pixels[:, rows]
    near, far = (np.array([blurred(each, taps, rows) for each in plane.estimate.pixels]) for taps in (_NEAR, _FAR))
    values = np.stack(
        [plane.noisy.pixels[:, rows] - estimate, plane.coded.pixels[:, rows] - estimate, estimate - near, near - far],
        axis=1,
    )
    if plane.variance is not None:
        values /= np.sqrt(plane.variance[:, None, rows])
    # However great the contrast, the network stays within the range that it was trained on.
    return values / (1 + np.abs(values) / 16)


def _turned(images: np.ndarray, turn: int) -> np.ndarray:
    return np.rot90(images[..., ::-1] if turn % 2 else images, [0, 1, 2, 3, 1, 0, 3, 2][turn], (-2, -1))
