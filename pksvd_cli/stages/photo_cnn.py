"""The trained last stage for developed photos.

Their noise is not Gaussian, reaches far, and shifts the tones where it was clipped. So this network sees plain opponent
colours, their coarse scales, and how far they lie from black.
"""

from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.networks.folding import predict_image, saturated
from pksvd_cli.networks.network import Network
from pksvd_cli.space.brightness import at_limits
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.stages.cnn import FAR, NEAR
from pksvd_cli.stages.stage import Halo, Plane, Sample, Tile
from pksvd_cli.threads import Workers, spans
from pksvd_cli.volume.smoothing import blurred, coarsely_blurred

FEATURES = 8
_COARSE_CELL = 8
# The network and the groups err differently on fine detail, so a blend of the two is nearer than either.
_FINE_SHARE = 0.7


@dataclass(frozen=True)
class PhotoRefinement:
    network: Network
    ensemble_size: int = 1

    def fit(self, sample: Sample, workers: Workers) -> "PhotoStep":
        return PhotoStep(self.network, sample.space.without_patches(), self.ensemble_size)


@dataclass(frozen=True)
class PhotoStep:
    network: Network
    space: WorkingSpace
    ensemble_size: int
    name = "network"
    halo = Halo(48)

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        return replace(tile, planes=tuple(self._cleaned(plane, workers) for plane in tile.planes))

    def _cleaned(self, plane: Plane, workers: Workers) -> Plane:
        view = PhotoFeatures(self.space, plane, workers)
        answer = predict_image(self.network, view.features, view.estimate.shape, self.ensemble_size, workers)
        answer *= view.unit
        for channel, coarse in zip(answer, workers.map(lambda each: blurred(each, NEAR), answer), strict=True):
            channel[...] = coarse + _FINE_SHARE * (channel - coarse)
        answer += view.estimate
        return replace(plane, estimate=Canvas.of(view.whitening.forward(answer, workers)))


class PhotoFeatures:
    """A plane in opponent colours that are not whitened. `unit` is the noise's deviation over a wide area."""

    def __init__(self, space: WorkingSpace, plane: Plane, workers: Workers) -> None:
        assert plane.stable is not None and space.noise.spectra is not None
        self._plane, self._stable, self._basis, self.whitening = plane, plane.stable, space.basis, space.later[-1]
        self._variance = np.ones_like(plane.stable) if plane.variance is None else plane.variance
        self._shares = space.noise.spectra.mean(axis=(1, 2), dtype=np.float32)
        self._scale = np.float32(space.margin)
        self._black = np.array([each.forward(np.zeros((1, 1))) for each in space.stabilising.stabilisers])
        self._limits = at_limits(plane.stable)
        self.estimate = self.whitening.inverse(plane.estimate.pixels, workers)
        self._wide = np.array([coarsely_blurred(each, _COARSE_CELL) for each in self.estimate])
        self.unit = np.empty(self.estimate.shape[1:], np.float32)
        total = np.einsum("c,cyx->yx", self._shares / 3, self._variance)
        workers.run(lambda rows: np.sqrt(blurred(total, FAR, rows), out=self.unit[rows]), spans(len(total), 128))

    def opponent(self, stable: np.ndarray) -> np.ndarray:
        return np.einsum("oc,cyx->oyx", self._basis / self._scale, stable)

    def features(self, rows: slice) -> np.ndarray:
        """(3, FEATURES, rows, width). None depends on the values' scale."""
        estimate, unit, deviation = self.estimate[:, rows], self.unit[rows], np.sqrt(self._variance[:, rows])
        near, far = (np.array([blurred(each, taps, rows) for each in self.estimate]) for taps in (NEAR, FAR))
        out = np.empty((3, FEATURES, *unit.shape), np.float32)
        out[:, 0], out[:, 1] = self.opponent(self._stable[:, rows]) - estimate, far - self._wide[:, rows]
        out[:, 2], out[:, 3] = estimate - near, near - far
        out[:, 4] = np.einsum("oc,oyx->cyx", self._basis, estimate) - self._black / self._scale
        out[:, :5] /= unit
        out[:, 5] = (self._plane.noisy.pixels[:, rows] - self._plane.estimate.pixels[:, rows]) / deviation
        out[:, :6] = saturated(out[:, :6])
        out[:, 4] = saturated(4 * out[:, 4]) / 6
        out[:, 6] = (deviation * np.sqrt(self._shares)[:, None, None] / unit).clip(max=4)
        out[:, 7] = self._limits[:, rows]
        return out
