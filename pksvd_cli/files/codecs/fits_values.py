"""How FITS stores numbers: value = BZERO + BSCALE × stored, and BLANK for none."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pksvd_cli.volume.casting import steer_clear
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
        blank = header.get("BLANK") if stored_type.kind != "f" else None
        if header.get("BSCALE") == 0:
            raise ValueError("its BSCALE is 0")
        return cls(
            stored_type, header.get("BSCALE", 1), header.get("BZERO", 0), blank if isinstance(blank, int) else None
        )

    @classmethod
    def for_type(cls, dtype: np.dtype, no_data: float | None = None) -> Self:
        if dtype.kind == "f":
            return cls(np.promote_types(dtype, np.float32))
        stored_type = np.dtype(_STORED_TYPES[8 * dtype.itemsize])
        zero = int(np.iinfo(dtype).min) - int(np.iinfo(stored_type).min)
        return cls(stored_type, 1, zero, None if no_data is None else int(no_data) - zero)

    @property
    def dtype(self) -> np.dtype:
        """The type that holds the values exactly. An offset of half the range only changes the sign's meaning."""
        if (self.scale, self.zero) == (1, 0):
            return self.stored_type
        if self.stored_type.kind != "f" and self.scale == 1:
            other = np.dtype(f"{'i' if self.stored_type.kind == 'u' else 'u'}{self.stored_type.itemsize}")
            if self.zero == Scaling.for_type(other).zero:
                return other
        return np.dtype(np.float64)

    @property
    def no_data(self) -> float | None:
        return None if self.blank is None or self.dtype.kind == "f" else self.blank + int(self.zero)

    def values(self, stored: np.ndarray) -> np.ndarray:
        stored = stored.astype(self.stored_type)
        if self.dtype == self.stored_type and (self.scale, self.zero) == (1, 0):
            return stored
        if self.dtype.kind != "f":
            return _with_other_sign(stored, self.dtype)
        values = stored * np.float64(self.scale) + self.zero
        return values if self.blank is None else np.where(stored == self.blank, np.nan, values)

    def stored(self, values: np.ndarray, no_data: float | None) -> np.ndarray:
        if values.dtype.kind != "f":
            return values if values.dtype == self.stored_type else _with_other_sign(values, self.stored_type)
        if no_data is not None:
            values = np.where(values == no_data, np.nan, values)
        if self.stored_type.kind == "f":
            plain = (self.scale, self.zero) == (1, 0)
            return (values if plain else (values - self.zero) / self.scale).astype(self.stored_type, copy=False)
        out = np.empty(values.shape, self.stored_type)
        for index in np.ndindex(values.shape[:-2]):
            # What was a whole step must not look like a fraction because of the division.
            steps = np.nan_to_num((values[index] - self.zero) / self.scale).round(3)
            out[index] = cast_keeping_means(steps, self.stored_type)
            if self.blank is not None:
                steer_clear(out[index], np.zeros_like(steps) + (self.blank == 0), self.blank)
                out[index][np.isnan(values[index])] = self.blank
        return out

    def declare(self, header: Any) -> None:
        for key, value, usual in (("BSCALE", self.scale, 1), ("BZERO", self.zero, 0), ("BLANK", self.blank, None)):
            if value != usual or (key == "BSCALE" and self.zero):
                header[key] = value
            else:
                header.remove(key, ignore_missing=True)


def _with_other_sign(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values.view(f"u{dtype.itemsize}") ^ (1 << 8 * dtype.itemsize - 1)).view(dtype)
