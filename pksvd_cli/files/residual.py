"""What denoising removed, as a picture that can be written."""

import numpy as np

from pksvd_cli.files.formats import FITS, MRC, Format
from pksvd_cli.files.layout import Header, Layout
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Picture, Series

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
            removed, gain = _amplified(removed)
            picture.notes.append(f"the residual is shown as {_MID_GREY} + {gain:.3g} × (input − result)")
        picture.series.append(Series(removed, layout, _metadata(noisy, format)))
    return picture


def _residual_layout(layout: Layout, format: Format) -> Layout:
    return Layout(
        tuple(layout.samples if axis == "S" else size for size, axis in zip(layout.shape, layout.axes, strict=True)),
        layout.axes,
        np.promote_types(layout.dtype, np.float32) if format.measures else np.dtype(np.uint8),
        layout.colour,
        orientation=layout.orientation,
    )


def _difference(noisy: Series, denoised: Series) -> np.ndarray:
    layout = noisy.layout
    values = tuple(slice(layout.samples if axis == "S" else None) for axis in layout.axes)
    with np.errstate(invalid="ignore"):
        dtype = np.promote_types(layout.dtype, np.float32)
        removed = np.subtract(noisy.pixels[values], denoised.pixels[values], dtype=dtype)
    # Nothing was removed from a pixel that is NaN or infinite.
    removed[~np.isfinite(removed)] = 0
    return removed


def _amplified(removed: np.ndarray) -> tuple[np.ndarray, float]:
    flat = removed.ravel("K")
    rms = np.sqrt(np.einsum("i,i", flat, flat, dtype=np.float64) / flat.size)
    gain = float(f"{_SHOWN_RMS / rms:.2g}") if rms else 1.0
    removed *= gain
    removed += _MID_GREY + 0.5
    return removed.clip(0, 255, out=removed).astype(np.uint8), gain


def _metadata(noisy: Series, format: Format) -> Metadata:
    """What makes the residual lie over the result. A FITS or MRC file's headers decide the order of the rows."""
    container = noisy.metadata.container
    if container and container.format == FITS:
        from pksvd_cli.files.codecs.fits import FitsImage

        assert isinstance(container, FitsImage)
        return Metadata(container=container.for_residual(), cropped=noisy.metadata.cropped)
    if container and container.format == MRC and format == FITS:
        return Metadata(container=container)
    return _calibration(noisy)


def _calibration(series: Series) -> Metadata:
    """A stack's axes and pixel size, so that the residual opens beside it. Differences have no profile."""
    tiff = series.metadata.tiff
    if tiff is None or series.layout.colour != "grey" or series.layout.extras:
        return Metadata(dpi=series.metadata.dpi)
    return Metadata(dpi=series.metadata.dpi, tiff=tiff).without_descriptions()
