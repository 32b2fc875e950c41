"""How FITS stores numbers: value = BZERO + BSCALE × stored, and BLANK for none."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pksvd_cli.volume.casting import cast_like, steer_clear
from pksvd_cli.volume.rounding import cast_keeping_means

_STORED_TYPES = {8: "u1", 16: "i2", 32: "i4", 64: "i8", -32: "f4", -64: "f8"}


@dataclass(frozen=True)
class Scaling:
    stored_type: np.dtype
    scale: float = 1
    zero: float = 0
    blank: int | None = None

    @classmethod
    def of(cls, header: Any) -> Self:
        stored_type = np.dtype(_STORED_TYPES[header["BITPIX"]])
        if header.get("BSCALE") == 0:
            raise ValueError("its BSCALE is 0")
        blank = header.get("BLANK") if stored_type.kind != "f" else None
        if not (isinstance(blank, int) and is_integer_of(stored_type, blank)):
            blank = None
        return cls(stored_type, header.get("BSCALE", 1), header.get("BZERO", 0), blank)

    @classmethod
    def for_type(cls, dtype: np.dtype, no_data: float | None = None) -> Self:
        if dtype.kind == "f":
            return cls(np.promote_types(dtype, np.float32))
        stored_type = np.dtype(_STORED_TYPES[8 * dtype.itemsize])
        zero = int(np.iinfo(dtype).min) - int(np.iinfo(stored_type).min)
        if no_data is None or not is_integer_of(dtype, no_data):
            return cls(stored_type, 1, zero)
        return cls(stored_type, 1, zero, int(no_data) - zero)

    @property
    def is_identity(self) -> bool:
        return self.scale == 1 and self.zero == 0

    @property
    def dtype(self) -> np.dtype:
        """The type that holds the values exactly. An offset of half the range only changes the sign's meaning."""
        if self.is_identity:
            return self.stored_type
        if self.stored_type.kind != "f" and self.scale == 1:
            other = np.dtype(f"{'i' if self.stored_type.kind == 'u' else 'u'}{self.stored_type.itemsize}")
            if self.zero == Scaling.for_type(other).zero:
                return other
        return np.dtype(np.float64)

    @property
    def no_data(self) -> int | None:
        """The value of a BLANK pixel, unless that is NaN."""
        return None if self.blank is None or self.dtype.kind == "f" else self.blank + int(self.zero)

    def values(self, stored: np.ndarray) -> np.ndarray:
        stored = stored.astype(self.stored_type)
        if self.is_identity:
            return stored
        if self.dtype.kind != "f":
            return _with_other_sign(stored, self.dtype)
        values = stored * np.float64(self.scale) + self.zero
        return values if self.blank is None else np.where(stored == self.blank, np.nan, values)

    def stored(self, values: np.ndarray, no_data: float | None) -> np.ndarray:
        """Undo `values`. No other pixel is rounded to BLANK, or to the value `no_data`."""
        if values.dtype.kind != "f":
            return values if values.dtype == self.stored_type else _with_other_sign(values, self.stored_type)
        if self.stored_type.kind == "f":
            unscaled = values if self.is_identity else (values - self.zero) / self.scale
            return unscaled.astype(self.stored_type, copy=False)
        out = np.empty(values.shape, self.stored_type)
        for index in np.ndindex(values.shape[:-2]):
            out[index] = self._quantised(values[index], no_data)
        return out

    def _quantised(self, plane: np.ndarray, no_data: float | None) -> np.ndarray:
        steps = self._steps(plane)
        out = cast_keeping_means(steps, self.stored_type)
        # A pixel that was left as it was takes no share of its neighbours' rounding.
        np.copyto(out, cast_like(steps, self.stored_type), where=steps == np.rint(steps))
        if no_data is not None and is_integer_of(self.stored_type, reserved := float(self._steps(no_data))):
            steer_clear(out, steps, reserved)
        if self.blank is not None:
            move_off(out, self.blank)
            out[np.isnan(plane)] = self.blank
        return out

    def _steps(self, values: np.ndarray | float) -> np.ndarray:
        """What was a whole step must not look like a fraction because of the division."""
        return np.asarray(np.nan_to_num((values - self.zero) / self.scale).round(3))

    def declare(self, header: Any) -> None:
        for key, value, usual in (("BSCALE", self.scale, 1), ("BZERO", self.zero, 0), ("BLANK", self.blank, None)):
            if value != usual or (key == "BSCALE" and self.zero):
                header[key] = value
            else:
                header.remove(key, ignore_missing=True)


def is_integer_of(dtype: np.dtype, value: float) -> bool:
    return bool(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value))


def move_off(values: np.ndarray, reserved: int) -> None:
    """Move, in place, the integers that equal `reserved` by one step."""
    values[values == reserved] = reserved - 1 if reserved > 0 else reserved + 1


def _with_other_sign(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values.view(f"u{dtype.itemsize}") ^ (1 << 8 * dtype.itemsize - 1)).view(dtype)
