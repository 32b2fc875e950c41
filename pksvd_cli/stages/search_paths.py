"""Which planes of a tile belong together, and where the predictive search for similar patches goes among them.

As in V-BM3D, the search moves from plane to plane. Each window lies around the best match of the one before.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pksvd_cli.sparse.patches import grid
from pksvd_cli.stages.passes import Pass

# A search follows the planes' common drift for this many pixels, and local motion for this many more.
_MOST_DRIFT = 48
_MOST_LOCAL_MOTION = 14
# Along a second axis it goes this many planes each way.
_SECOND_AXIS_REACH = 2


class _Window(NamedTuple):
    """A search window in a `plane`. It lies `down` and `across` from the best match in the window `previous`."""

    plane: int
    previous: int
    down: int
    across: int


@dataclass(frozen=True, eq=False)
class Links:
    """How the planes of a tile follow each other.

    runs: the numbers of the planes that follow each other with no change of scene.
    drift: (planes, 2), how many pixels the scene has moved down and across. Only differences within a run count.
    stride: the difference between the numbers of neighbours along a second axis, or 0.
    """

    runs: tuple[range, ...]
    drift: np.ndarray
    stride: int = 0

    def routes(self, settings: Pass) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each plane in which reference patches start, the route and the factors that `match_patches` takes."""
        run_of = {plane: run for run in self.runs for plane in run[: len(run) - settings.depth + 1]}
        return [
            self._route(run[first], run_of, settings)
            for run in self.runs
            for first in grid(len(run), settings.depth, settings.plane_step, settings.phase).tolist()
        ]

    def margin(self, settings: Pass) -> int:
        """How many pixels from its reference a search may go."""
        if settings.reach == 0:
            return 0
        speed = max(np.abs(np.diff(self.drift[run], axis=0)).max(initial=0) for run in self.runs)
        return _MOST_LOCAL_MOTION + min(_MOST_DRIFT, settings.reach * int(speed))

    def _route(self, first: int, run_of: dict[int, range], settings: Pass) -> tuple[np.ndarray, np.ndarray]:
        """The windows (N, 4) for references in the plane `first`, and the factor (N,) on the distances in each.

        `run_of` has the run of each plane in which a patch can start.
        """
        windows = [_Window(first, 0, 0, 0)]
        planes_away = [0]
        for step, reach in self._directions(settings):
            # Each direction starts again from the reference's own window.
            previous = 0
            for distance in range(1, reach + 1):
                plane = first + distance * step
                if plane not in run_of:
                    break
                if run_of[plane] is run_of[first]:
                    down, across = self.drift[plane] - self.drift[plane - step]
                elif abs(step) == self.stride:
                    # A neighbour along the second axis is always in another run. Its drift was not measured.
                    down = across = 0
                else:
                    break
                windows.append(_Window(plane, previous, down, across))
                planes_away.append(distance)
                previous = len(windows) - 1
        factors = 1 + np.float32(settings.remoteness) * np.array(planes_away, np.float32)
        return np.array(windows, np.int32), factors

    def _directions(self, settings: Pass) -> list[tuple[int, int]]:
        """Each direction of the search, as a step in the planes' numbers and how many such steps it takes."""
        if not self.stride or not settings.reach:
            return [(1, settings.reach), (-1, settings.reach)]
        # The candidates of all windows must fit the matcher, so a second axis takes from the reach along the first.
        reach = max(settings.reach - _SECOND_AXIS_REACH, 1)
        return [(1, reach), (-1, reach), (self.stride, _SECOND_AXIS_REACH), (-self.stride, _SECOND_AXIS_REACH)]


# The links of a single plane.
ALONE = Links((range(1),), np.zeros((1, 2), int))
