"""Small 8-bit renderings for reports and plots."""

import io
from contextlib import suppress
from typing import Any, NamedTuple

import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageCms

from pksvd_cli.files.picture import Series

_STRIP_ROWS = 256
_MODES = {"rgb": "RGB", "cmyk": "CMYK"}
_ENCODINGS: dict[str, dict[str, Any]] = {"png": {"compress_level": 3}, "jpg": {"quality": 90, "subsampling": 0}}
# A picture that reaches this share of its depth is shown as it is.
_EXPOSED = 1 / 3
# White lies at least this many σ of the noise above black, so that an empty background does not turn into static.
_LEAST_CONTRAST = 25


class Range(NamedTuple):
    """The values that are shown as black and as white."""

    black: float
    white: float


def display_range(before: np.ndarray, after: np.ndarray, series: Series) -> Range:
    """For planes (N, height, width, samples) of this series, with their noise and without."""
    from scipy.ndimage import median_filter

    layout, step = series.layout, 1 + max(after.shape[1:3]) // 1024
    noisy, clean = (each[:, ::step, ::step, : layout.samples].astype(np.float64) for each in (before, after))
    known = np.isfinite(clean) & (clean != series.no_data)
    if not known.any():
        return Range(0, 1)
    black = float(np.quantile(clean[known], 0.001))
    # A hot pixel is gone from the medians, and a small spot is not.
    medians = median_filter(np.where(known, clean, black).max(axis=-1), 3, axes=(1, 2))
    sigma = float(np.std(np.nan_to_num(noisy - clean)[known]))
    white = float(np.clip(black + _LEAST_CONTRAST * sigma, *np.quantile(medians, [0.999, 1])))
    is_picture = layout.dtype.kind == "u" and (layout.colour != "grey" or layout.dtype.itemsize == 1)
    if layout.limits and is_picture and (white >= _EXPOSED * layout.limits[1] or layout.colour == "cmyk"):
        return Range(*layout.limits)
    black = max(black - sigma, float(np.nanmin(np.where(known, noisy, np.inf), initial=black)))
    return Range(black, max(white, black + 8 * sigma) if white > black or sigma else black + 1)


def preview(plane: np.ndarray, series: Series, shown: Range, longest_side: int | None = None) -> np.ndarray:
    """A plane (height, width, samples) of this series as uint8 sRGB, shrunk to fit. Transparent areas are white."""
    layout, mode = series.layout, _MODES.get(series.layout.colour, "L")
    levels = _levels(plane[..., : len(mode)], *(reversed(shown) if layout.inverted else shown))
    if series.lookup_table is not None:
        table = (series.lookup_table >> 8).astype(np.uint8)
        image = Image.fromarray(table[np.linspace(0, len(table) - 1, 256).round().astype(int)][levels[..., 0]])
    else:
        image = Image.frombuffer(mode, (plane.shape[1], plane.shape[0]), levels, "raw", mode, 0, 1)
    if longest_side is not None:
        image.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    image = _in_srgb(image, series.metadata.icc if layout.profiled else None)
    if layout.alpha is not None:
        opacity = _levels(plane[..., layout.alpha], 0, layout.limits[1] if layout.limits else 1)
        mask = Image.fromarray(opacity).resize(image.size)
        image = Image.composite(image, Image.new("RGB", image.size, "white"), mask)
    return np.array(image)


def preview_bytes(pixels: np.ndarray, extension: str = "png") -> bytes:
    """(H, W) or (H, W, 3) uint8 as the bytes of a PNG or JPEG file."""
    is_grey = pixels.ndim == 3 and (pixels == pixels[..., :1]).all()
    pixels = pixels[..., 0] if is_grey else pixels
    return iio.imwrite("<bytes>", pixels, plugin="pillow", extension=f".{extension}", **_ENCODINGS[extension])


def _levels(values: np.ndarray, black: float, white: float) -> np.ndarray:
    if values.dtype == np.uint8 and (black, white) == (0, 255):
        return np.ascontiguousarray(values)
    levels = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), _STRIP_ROWS):
        strip = (values[top : top + _STRIP_ROWS].astype(np.float64) - black) * (255 / (white - black))
        levels[top : top + _STRIP_ROWS] = np.nan_to_num(strip.clip(0, 255)).round()
    return levels


def _in_srgb(image: Image.Image, icc: bytes | None) -> Image.Image:
    if icc is not None:
        with suppress(ImageCms.PyCMSError):  # Viewers, too, pass over a profile that they cannot use.
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(icc), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            image = converted or image
    return image.convert("RGB")
