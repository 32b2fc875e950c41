"""Noise levels and errors as users type them: in a file's pixel values, or as a share of its full range."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from pksvd_cli.errors import UsageError

if TYPE_CHECKING:
    from pksvd_cli.files.picture import Part

# Rounding to whole numbers alone leaves an error of 0.29.
_LEAST_FOR_INTEGERS = 0.25


@dataclass(frozen=True)
class Amount:
    value: float
    percent: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        percent = text.strip().endswith("%")
        try:
            value = float(text.strip().removesuffix("%"))
        except ValueError:
            raise UsageError(f"'{text}' is neither a number, such as 25, nor a share, such as 10%") from None
        if not (math.isfinite(value) and 0 <= value <= (100 if percent else math.inf)):
            raise UsageError(f"it must be {'0% to 100%' if percent else 'finite, and 0 or more'}, not {text}")
        return cls(value, percent)

    def __str__(self) -> str:
        return f"{self.value:.12g}{'%' if self.percent else ''}"

    def in_pixel_values(self, part: Part, full_range: float, option: str = "--sigma") -> float:
        """Raises UsageError for a value that can only have been meant on another scale."""
        if self.percent:
            return self.value * full_range / 100
        units = f"{option} is in the file's own pixel values, or a share of the full range with %"
        if part.volume.dtype.kind != "f" and 0 < self.value < _LEAST_FOR_INTEGERS:
            raise UsageError(
                f"{option} {self} is finer than these whole-number pixels can hold: {units} "
                f"(on a 0–1 scale, write {self.value * 100:g}%)"
            )
        if self.value > full_range:
            # Parsing options must not load NumPy.
            from pksvd_cli.files.series import finite_extent
            from pksvd_cli.volume.lazy import in_blocks

            low, high = finite_extent(block.values for block in in_blocks(part.volume))
            if low < high and self.value > max(-low, high):
                hint = f" (on a 0–255 scale, write {self.value / 2.55:.3g}%)" if self.value < 255 else ""
                raise UsageError(
                    f"{option} {self} is more than the values vary, from {low:.3g} to {high:.3g}: {units}{hint}"
                )
        return self.value
