"""The presets. Each has a list of stages for every kind of data that it tells apart."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache
from typing import NamedTuple

from pksvd_cli.networks.network import shipped_network
from pksvd_cli.stages.cfa_cnn import AsGrey, CFARefinement
from pksvd_cli.stages.cnn import CNNRefinement
from pksvd_cli.stages.dictionary import SparseCoding
from pksvd_cli.stages.non_local import ExtraSmoothing, NonLocalFilter
from pksvd_cli.stages.passes import shipped_passes
from pksvd_cli.stages.photo_cnn import PhotoRefinement
from pksvd_cli.stages.residual_correction import ResidualCorrection
from pksvd_cli.stages.stack import ByRuns, Link, NonLocalFilter3D, SparseCoding3D
from pksvd_cli.stages.stack_cnn import StackRefinement
from pksvd_cli.stages.stage import Stage


class Kind(Enum):
    """The kinds of data that can have stages of their own."""

    GENERAL = "any other image, and any stack whose planes are unrelated"
    PHOTO = "a developed photo, whose colours share their noise"
    CFA = "a sensor's values under a colour filter array"
    STACK = "a stack whose planes resemble each other"


@dataclass(frozen=True)
class Preset:
    """What is done to each kind of data.

    patches: the size of the sample that the stages are fitted to.
    stages: they run in order. Data of a kind that is left out get the general ones.
    robust: padding and outliers are set aside, the mean brightness is conserved, and the result stays within the range
        of the data. Without it, the noise is taken as white and even, as the papers take it.
    """

    patches: int
    stages: Mapping[Kind, tuple[Stage, ...]]
    robust: bool = True


class _Effort(NamedTuple):
    """How the presets that have all the stages differ. The strings name files in `fitted`."""

    patches: int
    coding: SparseCoding
    passes: str
    stack_passes: str
    grey_network: str
    colour_network: str
    ensemble_size: int = 1


_PUBLISHED_CODING = SparseCoding(atoms=256, iterations=10, step=1)
_PAPER = Preset(40_000, {Kind.GENERAL: (_PUBLISHED_CODING,)}, robust=False)
_EFFORTS = {
    "fast": _Effort(
        patches=4_000,
        coding=SparseCoding(atoms=64, iterations=3, step=2),
        passes="passes_fast",
        stack_passes="passes_stack_fast",
        grey_network="cnn_fast",
        colour_network="cnn_fast",
    ),
    "balanced": _Effort(
        patches=8_000,
        coding=SparseCoding(atoms=128, iterations=3, step=2),
        passes="passes_balanced",
        stack_passes="passes_stack_balanced",
        grey_network="cnn_grey",
        colour_network="cnn_colour",
    ),
    "best": _Effort(
        patches=40_000,
        coding=_PUBLISHED_CODING,
        passes="passes_best",
        stack_passes="passes_stack_balanced",
        grey_network="cnn_grey",
        colour_network="cnn_colour",
        ensemble_size=8,
    ),
}
INPAINTING_ITERATIONS = {"fast": 10, "balanced": 24, "best": 24, "paper": 0}


@cache
def build_preset(name: str, *, trained: bool = True) -> Preset:
    """Unless it is `trained`, no network touches the pixels."""
    if name == "paper":
        return _PAPER
    effort = _EFFORTS[name]
    stages = _estimating_stages(effort, trained)
    stages[Kind.GENERAL] += (ResidualCorrection(),)
    stages[Kind.STACK] += (ResidualCorrection(),)
    stages[Kind.CFA] += (AsGrey(ResidualCorrection()),)
    return Preset(effort.patches, stages)


@cache
def build_inpainting_preset(name: str, *, trained: bool = True) -> Preset:
    """A fill is no measurement, so nothing holds the estimate against it."""
    if name == "paper":
        return _PAPER
    effort = _EFFORTS[name]
    return Preset(effort.patches, _estimating_stages(effort, trained), robust=False)


def _estimating_stages(effort: _Effort, trained: bool) -> dict[Kind, tuple[Stage, ...]]:
    coding = effort.coding
    non_local = NonLocalFilter(shipped_passes(effort.passes))
    non_local_3d = NonLocalFilter3D(shipped_passes(effort.stack_passes))
    stages: dict[Kind, tuple[Stage, ...]] = {
        Kind.GENERAL: (coding, non_local),
        Kind.CFA: (coding, non_local),
        Kind.STACK: (Link(), ByRuns(coding, SparseCoding3D(coding)), ByRuns(non_local, non_local_3d)),
    }
    if not trained:
        return stages

    size = effort.ensemble_size
    cnn = CNNRefinement(shipped_network(effort.grey_network), shipped_network(effort.colour_network), size)
    photo_cnn = PhotoRefinement(shipped_network("cnn_photo"), size)
    stages[Kind.GENERAL] += (cnn,)
    stages[Kind.CFA] += (CFARefinement(shipped_network("cnn_cfa"), size),)
    stages[Kind.STACK] += (ByRuns(cnn, StackRefinement(shipped_network("cnn_stack"), size)),)
    stages[Kind.PHOTO] = (coding, non_local, photo_cnn, ExtraSmoothing(non_local))
    return stages
