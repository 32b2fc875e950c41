"""CNN refinement for runs of planes. It sees each as a grey picture, beside what its neighbours show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.networks.inference import saturated
from pksvd_cli.networks.network import Network
from pksvd_cli.stages import cnn
from pksvd_cli.stages.search_paths import Links
from pksvd_cli.stages.stage import Plane, Sample, Step
from pksvd_cli.threads import Workers, spans

FEATURES = 12
# The network is shown this many planes each way.
_REACH = 6


@dataclass(frozen=True)
class StackRefinement:
    """The prediction is averaged over `ensemble_size` of the 8 rotations and reflections."""

    network: Network
    ensemble_size: int = 1

    def fit(self, sample: Sample, lone: Step, workers: Workers) -> StackRefinement:
        return self

    def apply(self, planes: Sequence[Plane], links: Links, origin: tuple[int, int], workers: Workers) -> list[Plane]:
        def refined(job: tuple[int, range], own_workers: Workers) -> Plane:
            position, run = job
            before = planes[position].estimate.pixels
            # Its neighbours still need the estimate as it was.
            result = replace(planes[position], estimate=Canvas.of(before))
            for channel in spans(len(before), 1):
                features = StackFeatures(planes, links, position, run, channel).features
                cnn.refine_plane(self.network, result.channels(channel), features, self.ensemble_size, own_workers)
            if links.stride:
                # It was trained along one axis, and overcorrects the cleaner estimate that two give.
                result.estimate.pixels[...] = (result.estimate.pixels + before) / 2
            return result

        jobs = [(position, run) for run in links.runs for position in run]
        out = list(planes)
        for (position, _), result in zip(jobs, workers.share(refined, jobs), strict=True):
            out[position] = result
        return out


class StackFeatures:
    """The network's inputs for one channel of the plane at `position`, from the planes of its `run` near it."""

    def __init__(self, planes: Sequence[Plane], links: Links, position: int, run: range, channel: slice) -> None:
        self._plane = planes[position].channels(channel)
        steps = [step for step in range(-_REACH, _REACH + 1) if step and position + step in run]
        self._neighbours = {step: planes[position + step].channels(channel) for step in steps}
        self._drifts = {step: links.drift[position + step] - links.drift[position] for step in steps}

    def features(self, rows: slice) -> np.ndarray:
        """(1, FEATURES, rows, width). The neighbours are aligned by their drift, and count as 0 beyond their borders.

        After those of a grey picture come:

            2  the change of the estimate to the plane before, and to the plane after
            2  the residuals of those two planes
            1  the sum of all the neighbours' residuals, scaled to σ = 1
            1  the square root of how many there are, over 3
            1  the mean change to the planes two steps away
            1  +1 where only the plane after is there, and −1 where only the plane before is
        """
        estimate = self._plane.estimate.pixels[0, rows]
        plane_height = self._plane.estimate.pixels.shape[1]
        top, _, _ = rows.indices(plane_height)
        height, width = estimate.shape
        out = np.zeros((FEATURES - cnn.FEATURES, height, width), np.float32)
        changes = out[:2]
        residuals = out[2:4]
        pooled_residual, counts, far_change, sides = out[4:]

        for step, neighbour in self._neighbours.items():
            down, across = self._drifts[step]
            here, there = zip(_overlap(height, plane_height, top + down), _overlap(width, width, across), strict=True)
            aligned = neighbour.estimate.pixels[0][there]
            residual = neighbour.noisy.pixels[0][there] - aligned
            pooled_residual[here] += residual
            counts[here] += 1
            if abs(step) == 1:
                side = 0 if step < 0 else 1
                changes[side][here] = aligned - estimate[here]
                residuals[side][here] = residual
                sides[here] += step
            elif abs(step) == 2:
                far_change[here] += (aligned - estimate[here]) / 2
        np.sqrt(counts, out=counts)
        pooled_residual /= counts.clip(1)
        counts /= 3

        for differences in (changes, residuals, pooled_residual, far_change):
            if self._plane.variance is not None:
                differences /= np.sqrt(self._plane.variance[0, rows])
            differences[...] = saturated(differences)
        return np.concatenate([cnn.features(self._plane, rows), out[None]], axis=1)


def _overlap(size: int, other_size: int, shift: int) -> tuple[slice, slice]:
    """The indices from 0 to `size` that lie within `other_size` once they are shifted, before and after the shift."""
    start = min(size, max(0, -shift))
    stop = max(start, min(size, other_size - shift))
    return slice(start, stop), slice(start + shift, stop + shift)
