"""What denoising removed, as a picture that can be written."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pksvd_cli.files.formats import Format
from pksvd_cli.files.layout import Header, Layout
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.residual_metadata import residual_metadata
from pksvd_cli.files.series import Series
from pksvd_cli.files.stored import Computed, Region

_MID_GREY = 128
# Four standard deviations fit on either side of mid-grey.
_SHOWN_RMS = 32


def residual_header(header: Header, format: Format) -> Header:
    """The header that `residual` will give, for `check_writable` before any work."""
    return Header(format, tuple(_residual_layout(layout, format) for layout in header.layouts if layout.samples))


def residual(before: Picture, after: Picture, format: Format) -> Picture:
    """`before` minus `after`: signed floats where the format has them, and otherwise 8 bits about mid-grey.

    The 8-bit form is amplified to be seen, and its note gives the scale.
    """
    picture = Picture(format, [])
    for noisy, denoised in zip(before.series, after.series, strict=True):
        if not noisy.layout.samples:
            continue
        layout = _residual_layout(noisy.layout, format)
        removed = _difference(noisy, denoised)
        if layout.dtype == np.uint8:
            gain = _gain(removed)
            removed = _mapped(partial(_amplified, gain=gain), layout.dtype, removed)
            picture.notes.append(f"the residual is shown as {_MID_GREY} + {gain:.3g} × (input − result)")
        picture.series.append(Series(removed.pixels, layout, residual_metadata(noisy, format)))
    return picture


def _residual_layout(layout: Layout, format: Format) -> Layout:
    return Layout(
        tuple(layout.samples if axis == "S" else size for size, axis in zip(layout.shape, layout.axes, strict=True)),
        layout.axes,
        np.promote_types(layout.dtype, np.float32) if format.measures else np.dtype(np.uint8),
        layout.colour,
        orientation=layout.orientation,
    )


def _mapped(function: Callable[..., np.ndarray], dtype: np.dtype, *series: Series) -> Series:
    """A function of each pixel of these series. It stays on disk if the first does."""
    first = series[0]

    def read(region: Region) -> np.ndarray:
        return function(*(each.block(region).pixels for each in series))

    if first.stored is None:
        return first.with_pixels(read(first.whole))
    return first.with_pixels(Computed(first.layout.shape, first.stored.chunks, dtype, read))


def _difference(noisy: Series, denoised: Series) -> Series:
    dtype = np.promote_types(noisy.layout.dtype, np.float32)

    def subtracted(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            removed = np.subtract(before, after, dtype=dtype)
        # Nothing was removed from a pixel that is NaN or infinite.
        removed[~np.isfinite(removed)] = 0
        return removed

    return _mapped(subtracted, dtype, noisy.without_extras(), denoised.without_extras())


def _gain(removed: Series) -> float:
    """To two digits."""
    squares = 0.0
    for block in removed.blocks():
        flat = block.pixels.ravel("K")
        squares += np.einsum("i,i", flat, flat, dtype=np.float64)
    rms = np.sqrt(squares / removed.pixels.size)
    return float(f"{_SHOWN_RMS / rms:.2g}") if rms else 1.0


def _amplified(removed: np.ndarray, gain: float) -> np.ndarray:
    """This overwrites `removed`."""
    removed *= gain
    removed += _MID_GREY + 0.5
    return removed.clip(0, 255, out=removed).astype(np.uint8)
