"""Palettes: either a lookup table over measured values, or a list of a picture's colours."""

from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.files.layout import Layout, flat_layout, plain_colour

# The steepest of ImageJ's smooth tables climbs about half as fast. A quantiser's palette jumps far more.
_STEEPEST_RAMP = 24 / 255
_FEWEST_STEPS = 32
# This takes 255 to 65535.
_8_TO_16_BITS = 257


@dataclass(frozen=True)
class Palette:
    """`colours` is (entries, samples), ready to be indexed. `lookup_table` is set if the indices stay."""

    layout: Layout
    colours: np.ndarray | None = None
    lookup_table: np.ndarray | None = None

    def pixels(self, indices: np.ndarray) -> np.ndarray:
        """What is denoised: the colours of these indices, or the indices themselves."""
        if self.colours is None:
            return indices
        return self.colours[indices].reshape(self.layout.shape)


def interpret(
    indices: Layout,
    table: np.ndarray,
    opacity: np.ndarray | None = None,
    *,
    has_profile: bool = False,
    measured: bool = False,
) -> Palette:
    """Decide what the (entries, 3) uint16 `table` makes of an array of indices.

    opacity: uint8, for each of 256 entries.
    has_profile: an ICC profile describes the table's RGB, so it must not be reduced to grey.
    measured: the file says that the indices are measurements, whatever the table looks like.
    """
    entries = 1 << 8 * indices.dtype.itemsize
    is_full = len(table) == entries and opacity is None
    grey = not has_profile and bool((table == table[:, :1]).all())
    colours = _in_fewest_bits(table)
    if is_full and grey and np.array_equal(colours[:, 0], np.arange(entries)):
        return Palette(indices)
    if is_full and (measured or entries > 256 or _is_ramp(table)):
        return Palette(replace(indices, indexed=True), lookup_table=table)
    return _expanded(indices, colours[:, :1] if grey else colours, entries, opacity)


def _expanded(indices: Layout, colours: np.ndarray, entries: int, opacity: np.ndarray | None) -> Palette:
    """For a picture whose indices are replaced by these grey or RGB `colours`. Missing entries are black."""
    colour = plain_colour(colours.shape[1])
    colours = np.pad(colours, ((0, entries - len(colours)), (0, 0)))
    if opacity is not None:
        colours = np.column_stack([colours, opacity])
    pixel = flat_layout(1, 1, colour, alpha=opacity is not None, dtype=colours.dtype)
    shape = indices.shape + pixel.shape[2:]
    axes = indices.axes + pixel.axes[2:]
    return Palette(replace(pixel, shape=shape, axes=axes), colours)


def table_from_bytes(rgb: bytes | list[int]) -> np.ndarray:
    """(entries, 3) uint16, from 8-bit triples."""
    return np.array(list(rgb), np.uint16).reshape(-1, 3) * _8_TO_16_BITS


def table_bytes(table: np.ndarray) -> bytes:
    """Undo `table_from_bytes`."""
    return (table >> 8).astype(np.uint8).tobytes()


def _is_ramp(table: np.ndarray) -> bool:
    # The ends are left out, because tables such as HiLo mark them in contrasting colours.
    steps = np.abs(np.diff(table[1:-1] / 65535, axis=0)).max(axis=1)
    # A few colours padded to 256 entries have no jumps either, but hardly any steps.
    return bool(steps.max() <= _STEEPEST_RAMP and np.count_nonzero(steps) >= _FEWEST_STEPS)


def _in_fewest_bits(table: np.ndarray) -> np.ndarray:
    """TIFF tables have 16 bits, but most are 8-bit colours times 257 or 256."""
    if not (table % _8_TO_16_BITS).any() or not (table % 256).any():
        return (table >> 8).astype(np.uint8)
    return table
