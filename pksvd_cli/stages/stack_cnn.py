"""The trained last stage for linked planes. It sees each as a grey picture, beside what its neighbours show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.kernels.buffers import Canvas
from pksvd_cli.networks.folding import saturated
from pksvd_cli.networks.network import Network
from pksvd_cli.stages import cnn
from pksvd_cli.stages.search_paths import Links
from pksvd_cli.stages.stage import Plane, Sample, Step
from pksvd_cli.threads import Workers, spans

FEATURES = 12
_REACH = 6


@dataclass(frozen=True)
class StackRefinement:
    network: Network
    ensemble_size: int = 1

    def fit(self, sample: Sample, lone: Step, workers: Workers) -> "StackRefinement":
        return self

    def apply(self, planes: Sequence[Plane], links: Links, origin: tuple[int, int], workers: Workers) -> list[Plane]:
        def polished(job: tuple[int, range], own: Workers) -> Plane:
            # Its neighbours still need the estimate as it was.
            result = replace(planes[job[0]], estimate=Canvas.of(planes[job[0]].estimate.pixels))
            for channel in spans(len(result.noisy.pixels), 1):
                view = StackFeatures(planes, links, *job, channel)
                cnn.refine_plane(self.network, result.channels(channel), view.features, self.ensemble_size, own)
            if links.stride:
                # It was trained along one axis, and overcorrects the cleaner estimate that two give.
                result.estimate.pixels[...] = (result.estimate.pixels + planes[job[0]].estimate.pixels) / 2
            return result

        out, jobs = list(planes), [(place, run) for run in links.runs for place in run]
        for (place, _), result in zip(jobs, workers.share(polished, jobs), strict=True):
            out[place] = result
        return out


class StackFeatures:
    """One channel of the plane at `place`, and of the others of its run near it."""

    def __init__(self, planes: Sequence[Plane], links: Links, place: int, run: range, channel: slice) -> None:
        self._plane = planes[place].channels(channel)
        self._others = {
            step: (planes[place + step].channels(channel), links.drift[place + step] - links.drift[place])
            for step in range(-_REACH, _REACH + 1)
            if step and place + step in run
        }

    def features(self, rows: slice) -> np.ndarray:
        """(1, FEATURES, rows, width). The first are those of a grey picture. What lies beyond the data counts as 0."""
        estimate = self._plane.estimate.pixels[0, rows]
        top, (height, width) = rows.indices(self._plane.estimate.pixels.shape[1])[0], estimate.shape
        out = np.zeros((FEATURES - cnn.FEATURES, height, width), np.float32)
        changes, removals, (all_removed, counts, later_changes, sides) = out[:2], out[2:4], out[4:]
        for step, (other, (down, across)) in self._others.items():
            here, there = zip(
                _overlap(height, other.noisy.pixels.shape[1], top + down), _overlap(width, width, across), strict=True
            )
            removed = other.noisy.pixels[0][there] - other.estimate.pixels[0][there]
            all_removed[here] += removed
            counts[here] += 1
            if abs(step) == 1:
                changes[int(step > 0)][here] = other.estimate.pixels[0][there] - estimate[here]
                removals[int(step > 0)][here] = removed
                sides[here] += step
            elif abs(step) == 2:
                later_changes[here] += (other.estimate.pixels[0][there] - estimate[here]) / 2
        np.sqrt(counts, out=counts)
        all_removed /= counts.clip(1)
        counts /= 3
        for measured in (out[:5], later_changes):
            measured[...] = saturated(
                measured if self._plane.variance is None else measured / np.sqrt(self._plane.variance[0, rows])
            )
        return np.concatenate([cnn.features(self._plane, rows), out[None]], axis=1)


def _overlap(size: int, other_size: int, shift: int) -> tuple[slice, slice]:
    """The places from 0 to `size` that lie within `other_size` once they are shifted, before and after."""
    start = min(size, max(0, -shift))
    stop = max(start, min(size, other_size - shift))
    return slice(start, stop), slice(start + shift, stop + shift)
