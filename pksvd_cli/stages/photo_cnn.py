"""CNN refinement for developed photos.

Their noise is not Gaussian, reaches far, and shifts the tones where it was clipped. So this network sees plain opponent
colours, their coarse scales, and how far they lie from black.
"""

from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.networks.inference import predict_image, saturated
from pksvd_cli.networks.network import Network
from pksvd_cli.space.brightness import at_limits
from pksvd_cli.space.working import WorkingSpace
from pksvd_cli.stages.cnn import FAR, NEAR, ROWS_PER_JOB, local_means
from pksvd_cli.stages.residual_correction import excess_detail
from pksvd_cli.stages.stage import Halo, Plane, Sample, Tile
from pksvd_cli.threads import Workers, spans
from pksvd_cli.volume.smoothing import blurred, coarsely_blurred

FEATURES = 8
_COARSE_CELL = 8
# The network and the non-local filter err differently on fine detail, so a blend of the two is nearer than either.
_FINE_SHARE = 0.7


@dataclass(frozen=True)
class PhotoRefinement:
    """The prediction is averaged over `ensemble_size` of the 8 rotations and reflections."""

    network: Network
    ensemble_size: int = 1

    def fit(self, sample: Sample, workers: Workers) -> PhotoStep:
        return PhotoStep(self.network, sample.space.without_patches(), self.ensemble_size)


@dataclass(frozen=True)
class PhotoStep:
    network: Network
    space: WorkingSpace
    ensemble_size: int
    name = "network"
    halo = Halo(48)

    def apply(self, tile: Tile, workers: Workers) -> Tile:
        return replace(tile, planes=tuple(self._refined(plane, workers) for plane in tile.planes))

    def _refined(self, plane: Plane, workers: Workers) -> Plane:
        inputs = PhotoFeatures(self.space, plane, workers)
        correction = predict_image(self.network, inputs.features, inputs.estimate.shape, self.ensemble_size, workers)
        correction *= inputs.unit
        coarse_parts = workers.map(lambda channel: blurred(channel, NEAR), correction)
        for channel, coarse in zip(correction, coarse_parts, strict=True):
            channel[...] = coarse + _FINE_SHARE * (channel - coarse)
        estimate = np.add(correction, inputs.estimate, out=correction)
        # The network judges the noise's strength anew, and may take a fine texture for it.
        estimate[0] += excess_detail(inputs.brightness(), estimate[0], inputs.brightness_variance())
        return replace(plane, estimate=Canvas.of(inputs.whitening.forward(estimate, workers)))


class PhotoFeatures:
    """The network's inputs for a plane.

    estimate: (3, height, width), in opponent colours that are not whitened.
    whitening: the transform that takes such planes back into the working space.
    unit: (height, width), the noise's σ over a wide area. The network's inputs and outputs are in this unit.
    """

    def __init__(self, space: WorkingSpace, plane: Plane, workers: Workers) -> None:
        assert plane.stable is not None and space.noise.spectra is not None
        self._plane = plane
        self._stable = plane.stable
        self._basis = space.basis
        self._margin = np.float32(space.margin)
        self._variance = np.ones_like(plane.stable) if plane.variance is None else plane.variance
        self._channel_variances = space.noise.spectra.mean(axis=(1, 2), dtype=np.float32)
        self._black = np.array([each.forward(np.zeros((1, 1))) for each in space.stabilising.stabilisers])
        self._limits = at_limits(plane.stable)
        self.whitening = space.later[-1]
        self.estimate = self.whitening.inverse(plane.estimate.pixels, workers)
        self._widest_means = np.array([coarsely_blurred(channel, _COARSE_CELL) for channel in self.estimate])
        self.unit = self._wide_deviation(workers)

    def _wide_deviation(self, workers: Workers) -> np.ndarray:
        variance = np.einsum("c,cyx->yx", self._channel_variances / 3, self._variance)
        deviation = np.empty(self.estimate.shape[1:], np.float32)

        def compute(rows: slice) -> None:
            np.sqrt(blurred(variance, FAR, rows), out=deviation[rows])

        workers.run(compute, spans(len(variance), ROWS_PER_JOB))
        return deviation

    def opponent(self, stable: np.ndarray) -> np.ndarray:
        """Stabilised colours (3, height, width), in the space of `estimate`."""
        return np.einsum("oc,cyx->oyx", self._basis / self._margin, stable)

    def brightness(self) -> np.ndarray:
        """The noisy plane's first opponent colour, in the space of `estimate`."""
        return np.einsum("c,cyx->yx", self._basis[0] / self._margin, self._stable)

    def brightness_variance(self) -> np.ndarray:
        """That of its noise, as it was measured."""
        return self._variance[0] * (self._channel_variances[0] / self._margin**2)

    def features(self, rows: slice) -> np.ndarray:
        """(3, FEATURES, rows, width). None depends on the values' scale."""
        estimate = self.estimate[:, rows]
        unit = self.unit[rows]
        deviation = np.sqrt(self._variance[:, rows])
        near, far = local_means(self.estimate, rows)
        out = np.empty((3, FEATURES, *unit.shape), np.float32)
        # The residual, the estimate's detail at three scales, and the height of R, G and B above black.
        out[:, 0] = self.opponent(self._stable[:, rows]) - estimate
        out[:, 1] = far - self._widest_means[:, rows]
        out[:, 2] = estimate - near
        out[:, 3] = near - far
        out[:, 4] = np.einsum("oc,oyx->cyx", self._basis, estimate) - self._black / self._margin
        out[:, :5] /= unit
        # The whitened residual.
        out[:, 5] = (self._plane.noisy.pixels[:, rows] - self._plane.estimate.pixels[:, rows]) / deviation
        out[:, :6] = saturated(out[:, :6])
        out[:, 4] = saturated(4 * out[:, 4]) / 6
        # Each channel's local σ, and where R, G and B are clipped.
        out[:, 6] = (deviation * np.sqrt(self._channel_variances)[:, None, None] / unit).clip(max=4)
        out[:, 7] = self._limits[:, rows]
        return out
