"""A sensor's fixed pattern, from dark or flat frames."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class FixedPattern:
    def describe(self) -> str:
        raise NotImplementedError
