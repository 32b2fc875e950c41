"""The presets. Each is a list of stages."""

from dataclasses import dataclass
from typing import NamedTuple

from pksvd_cli.stages.residual_correction import ResidualCorrection
from pksvd_cli.stages.dictionary import SparseCoding
from pksvd_cli.stages.non_local import NonLocalFilter, ExtraSmoothing
from pksvd_cli.stages.cfa_cnn import AsGrey, CFARefinement
from pksvd_cli.stages.cnn import CNNRefinement
from pksvd_cli.stages.photo_cnn import Photo
from pksvd_cli.stages.stack import ByRuns, SparseCoding3D, NonLocalFilter3D, Link
from pksvd_cli.stages.stack_cnn import StackRefinement
from pksvd_cli.stages.stage import Stage


@dataclass(frozen=True)
class Preset:
    """`patches` is the size of the sample that the stages are fitted to.

    for_photos: the stages for a developed photo, where a trained network may touch it.
    for_mosaics: the stages for a sensor's mosaic of colour filters.
    for_stacks: the stages for a stack whose planes resemble each other.
    published_only: the noise is taken as white and even, as the papers take it, and nothing guards the result.
    """

    patches: int
    stages: tuple[Stage, ...]
    for_photos: tuple[Stage, ...] = ()
    for_mosaics: tuple[Stage, ...] = ()
    for_stacks: tuple[Stage, ...] = ()
    published_only: bool = False


def _built(name: str, patches: int, coding: SparseCoding, polish: CNNRefinement) -> Preset:
    groups, turns = NonLocalFilter(f"passes_{name}"), polish.turns
    return Preset(
        patches,
        (coding, groups, polish, ResidualCorrection()),
        for_photos=(coding, groups, Photo(turns), ExtraSmoothing(groups)),
        for_mosaics=(coding, groups, CFARefinement(turns), AsGrey(ResidualCorrection())),
        for_stacks=(
            Link(),
            ByRuns(coding, SparseCoding3D(coding)),
            ByRuns(groups, NonLocalFilter3D("passes_stack_fast" if name == "fast" else "passes_stack_balanced")),
            ByRuns(polish, StackRefinement(turns)),
            ResidualCorrection(),
        ),
    )


PRESETS = {
    "fast": _built("fast", 4_000, SparseCoding(atoms=64, iterations=3, step=2), CNNRefinement("cnn_fast", "cnn_fast")),
    "balanced": _built(
        "balanced", 8_000, SparseCoding(atoms=128, iterations=3, step=2), CNNRefinement("cnn_grey", "cnn_colour")
    ),
    "best": _built(
        "best", 40_000, SparseCoding(atoms=256, iterations=10, step=1), CNNRefinement("cnn_grey", "cnn_colour", turns=8)
    ),
    "paper": Preset(40_000, (SparseCoding(atoms=256, iterations=10, step=1),), published_only=True),
}


class Filling(NamedTuple):
    """How holes are filled: by up to so many `turns` of these stages."""

    turns: int
    preset: Preset


def _filling(turns: int, name: str) -> Filling:
    """The fill is no measurement, so nothing checks it against the data."""
    preset = PRESETS[name]
    return Filling(
        turns, Preset(preset.patches, preset.stages[:-1], for_stacks=preset.for_stacks[:-1], published_only=True)
    )


FILLING = {
    "fast": _filling(10, "fast"),
    "balanced": _filling(24, "balanced"),
    "best": _filling(24, "best"),
    "paper": Filling(0, PRESETS["paper"]),
}
