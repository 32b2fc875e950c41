"""One multiscale image of a store: its levels, and the factors between them."""

from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from math import ceil
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import ngff
from pksvd_cli.files.codecs.zarr_levels import downsampling
from pksvd_cli.files.codecs.zarr_nodes import Node
from pksvd_cli.files.formats import ZARR, Format
from pksvd_cli.files.metadata import Container


@dataclass(frozen=True)
class Pyramid(Container):
    """`levels` start with the finest. A bare array has no `group`, and is its own only level."""

    group: Node | None
    levels: tuple[Node, ...]
    stripped: bool = False
    format: ClassVar[Format] = ZARR
    content: ClassVar[str] = "OME-Zarr's channel settings, positions and labels"

    @classmethod
    def of(cls, group: Node) -> Self:
        pyramid = cls(group, tuple(group.array(each["path"]) for each in _multiscale(group)["datasets"]))
        for finer, coarser in pairwise(pyramid.shapes):
            if len(finer) != len(coarser) or not all(0 < b <= a for a, b in zip(finer, coarser, strict=True)):
                raise InputError(f"its levels are no pyramid: the shape {coarser} follows {finer}")
        return pyramid

    def without_descriptions(self) -> Self:
        return replace(self, stripped=True)

    def for_residual(self, format: Format) -> Self | None:
        """The residual of a plate, or of another store of several images, must be laid out as that is."""
        is_nested = self.group is not None and self.group.path != self.root
        return self.without_descriptions() if is_nested and format == ZARR else None

    @property
    def root(self) -> Path:
        return self.levels[0].root

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(level.description["shape"]) for level in self.levels]

    @property
    def axis_names(self) -> list[str]:
        """Empty if nothing names them. xarray has an attribute for them in version 2."""
        if self.group:
            return ngff.axis_names(_multiscale(self.group))
        array = self.levels[0]
        names = array.description.get("dimension_names") or array.attributes.get("_ARRAY_DIMENSIONS") or ()
        return [str(name).lower() for name in names]

    @property
    def scale(self) -> list[float] | None:
        """That of the finest level."""
        return ngff.transformation(_multiscale(self.group)["datasets"][0], "scale") if self.group else None

    @property
    def translation(self) -> list[float]:
        """That of the finest level."""
        own = ngff.transformation(_multiscale(self.group)["datasets"][0], "translation") if self.group else None
        return own or [0.0] * len(self.shapes[0])

    @property
    def steps(self) -> list[list[float]]:
        """The factors along each axis from each level to the next."""
        return [downsampling(finer, coarser) for finer, coarser in pairwise(self.shapes)]

    @property
    def factors(self) -> list[np.ndarray]:
        """The factors along each axis from the finest level to each."""
        return list(accumulate(map(np.array, self.steps), np.multiply, initial=np.ones(len(self.shapes[0]))))

    def outside(self) -> set[Path]:
        """The files beyond the store that hold its finest level. Raises InputError if a link leads to none."""
        return {chunk.outside for chunk in self.levels[0].chunk_files() if chunk.outside}

    def shapes_for(self, finest: tuple[int, ...]) -> list[tuple[int, ...]]:
        """Those of the levels of a crop, which keep their factors so that their scales stay true."""
        shapes = [finest]
        for (finer, coarser), factors in zip(pairwise(self.shapes), self.steps, strict=True):
            axes = zip(shapes[-1], finer, coarser, factors, strict=True)
            shapes.append(tuple(reduced_size(*axis) for axis in axes))
        return shapes

    def first_only(self) -> dict[str, Any]:
        """A copy of the group's attributes that names no other pyramid."""
        assert self.group is not None
        attributes = deepcopy(self.group.attributes)
        del ngff.ome(attributes)["multiscales"][1:]
        return attributes

    def other_levels(self) -> set[Path]:
        """The arrays of the group's further pyramids."""
        assert self.group is not None
        others = ngff.ome(self.group.attributes)["multiscales"][1:]
        paths = {self.group.path / dataset["path"] for other in others for dataset in other["datasets"]}
        return paths - {level.path for level in self.levels}


def reduced_size(size: int, fine: int, coarse: int, factor: float) -> int:
    """What `size` of a level's `fine` pixels become in a level that has `coarse` ones."""
    return coarse if size == fine else min(ceil(size / factor - 1e-9), coarse)


def _multiscale(group: Node) -> Any:
    return ngff.multiscale_of(group.attributes)
