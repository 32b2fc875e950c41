"""Which planes of a tile belong together, and where a search for similar patches goes among them."""

from dataclasses import dataclass

import numpy as np

from pksvd_cli.sparse.patches import grid
from pksvd_cli.stages.passes import Pass

# A search follows motion for this many pixels beyond the planes' common drift, and drift for this many.
_WANDERING, _MOST_DRIFT = 14, 48
# Along a second axis it goes this many planes each way.
_SIDEWAYS = 2


@dataclass(frozen=True, eq=False)
class Links:
    """runs: the numbers of the planes that follow each other with no cut.

    drift: (planes, 2), how far the scene has moved down and across since the start of the run.
    stride: the difference between the numbers of neighbours along a second axis, or 0.
    """

    runs: tuple[range, ...]
    drift: np.ndarray
    stride: int = 0

    def routes(self, settings: Pass) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each plane in which reference patches start, the route and the factors that `match_patches` takes."""
        starts = {plane: run for run in self.runs for plane in run[: len(run) - settings.depth + 1]}
        return [
            self._route(run[first], starts, settings)
            for run in self.runs
            for first in grid(len(run), settings.depth, settings.plane_step, settings.phase).tolist()
        ]

    def margin(self, settings: Pass) -> int:
        """How far from its reference a search may go."""
        if settings.reach == 0:
            return 0
        speed = max(np.abs(np.diff(self.drift[run], axis=0)).max(initial=0) for run in self.runs)
        return _WANDERING + min(_MOST_DRIFT, settings.reach * int(speed))

    def _route(self, first: int, starts: dict[int, range], settings: Pass) -> tuple[np.ndarray, np.ndarray]:
        legs, distances = [(first, 0, 0, 0)], [0]
        sideways = _SIDEWAYS * bool(self.stride and settings.reach)
        # The keys of all windows must fit, so a second axis takes from the reach along the first.
        along = max(settings.reach - sideways, min(settings.reach, 1))
        for step, reach in ((1, along), (-1, along), (self.stride, sideways), (-self.stride, sideways)):
            earlier = 0
            for distance in range(1, reach + 1):
                plane = first + distance * step
                if plane not in starts or (step != self.stride != -step and starts[plane] is not starts[first]):
                    break
                down, across = (self.drift[plane] - self.drift[plane - step]) * (starts[plane] is starts[first])
                legs.append((plane, earlier, down, across))
                distances.append(distance)
                earlier = len(legs) - 1
        return np.array(legs, np.int32), 1 + np.float32(settings.remoteness) * np.array(distances, np.float32)


ALONE = Links((range(1),), np.zeros((1, 2), int))
