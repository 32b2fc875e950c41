"""What a stage is. It is fitted once to a sample of the volume, and then applied to each tile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.sparse.patches import values_at_patches
from pksvd_cli.stages.search_paths import Links
from pksvd_cli.threads import Workers
from pksvd_cli.volume.tiles import Halo as Halo


class Patches3D(NamedTuple):
    """`axes` are leading axes, with −1 for the last. `space` has patches that span planes along the first of them."""

    axes: tuple[int, ...]
    space: WorkingSpace


@dataclass(frozen=True)
class Sample:
    """What is known of a volume before any tile: its working space with patches in it, and the user's choices.

    method, dictionary, seed: how to learn a dictionary, or the one to use.
    sigma_multipliers: how much stronger the noise of brightness and of colour is taken to be, if `space` leaves it out.
    patches_3d: for a stack whose planes are coherent, the axes along which they are, and a sample of 3-D patches.
    """

    space: WorkingSpace
    method: str = "pksvd"
    dictionary: Dictionary | None = None
    seed: int = 0
    sigma_multipliers: tuple[float, float] = (1.0, 1.0)
    patches_3d: Patches3D | None = None

    @property
    def noise(self) -> NoiseModel:
        return self.space.noise


@dataclass(frozen=True)
class Plane:
    """One plane of a tile in the working space, as (C, height, width).

    noisy: the data.
    coded: the dictionary's estimate.
    estimate: the best so far. Before the first stage both are `noisy` itself. Later stages may write into this one.
    variance: a map of the noise where it is uneven. Without one it is 1 everywhere.
    stable: the noisy plane when it was only stabilised.
    """

    noisy: Canvas
    coded: Canvas
    estimate: Canvas
    variance: np.ndarray | None = None
    stable: np.ndarray | None = None

    def channels(self, which: slice) -> Plane:
        """A view of some of them."""
        variance = None if self.variance is None else self.variance[which]
        return Plane(self.noisy[which], self.coded[which], self.estimate[which], variance)


def mean_variances(planes: Sequence[Plane], rows: np.ndarray, columns: np.ndarray, side: int) -> np.ndarray:
    """(C, patches): the noise's variance in a grid of patches that span these planes."""
    if planes[0].variance is None:
        return np.ones((len(planes[0].noisy.pixels), len(rows) * len(columns)), np.float32)
    maps = [plane.variance for plane in planes if plane.variance is not None]
    return np.array([values_at_patches(each, rows, columns, side) for each in maps], np.float32).mean(axis=0)


@dataclass(frozen=True)
class Tile:
    """`planes` fill a grid of this `shape` along the volume's leading axes. Each starts at the row and column `origin`.

    order: in a stack whose planes are filtered together, their numbers run by run.
    links: how the planes follow each other in that order.
    """

    planes: tuple[Plane, ...]
    origin: tuple[int, int] = (0, 0)
    shape: tuple[int, ...] = ()
    order: tuple[int, ...] = ()
    links: Links | None = None


class Step(Protocol):
    """A fitted stage. Several threads may apply it at once."""

    @property
    def name(self) -> str:
        """What it is doing, for progress and timings."""

    @property
    def halo(self) -> Halo:
        """The context that it needs around the pixels that are kept."""

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        """The tile with a better estimate."""


class Unchanged:
    """The step of a stage that has nothing to do."""

    name = "refining"
    halo = Halo()

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        return tile


class Stage(Protocol):
    """An entry of a preset. It holds settings and weights, and nothing of any image."""

    def fit(self, sample: Sample, workers: Workers) -> Step:
        """The step for the volume that `sample` was taken from."""
