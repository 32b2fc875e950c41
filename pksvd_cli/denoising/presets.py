"""The presets. Each is a list of stages."""

from dataclasses import dataclass

from pksvd_cli.stages.check import Check
from pksvd_cli.stages.dictionary import SparseCoding
from pksvd_cli.stages.groups import Groups
from pksvd_cli.stages.network import Polish
from pksvd_cli.stages.stage import Stage


@dataclass(frozen=True)
class Preset:
    """`patches` is the size of the sample that the stages are fitted to.

    published_only: the noise is taken as white and even, as the papers take it, and nothing guards the result.
    """

    patches: int
    stages: tuple[Stage, ...]
    published_only: bool = False


PRESETS = {
    "fast": Preset(
        4_000,
        (
            SparseCoding(atoms=64, iterations=3, step=2),
            Groups("passes_fast"),
            Polish("polish_fast"),
            Check(),
        ),
    ),
    "balanced": Preset(
        8_000,
        (
            SparseCoding(atoms=128, iterations=3, step=2),
            Groups("passes_balanced"),
            Polish("polish_balanced"),
            Check(),
        ),
    ),
    "best": Preset(
        40_000,
        (
            SparseCoding(atoms=256, iterations=10, step=1),
            Groups("passes_best"),
            Polish("polish_balanced", turns=8),
            Check(),
        ),
    ),
    "paper": Preset(40_000, (SparseCoding(atoms=256, iterations=10, step=1),), published_only=True),
}
