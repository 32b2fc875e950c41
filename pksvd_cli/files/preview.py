"""Small 8-bit renderings for reports and plots."""

import io
from contextlib import suppress
from typing import Any, NamedTuple

import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageCms

from pksvd_cli.files.layout import Layout
from pksvd_cli.files.series import Series

_STRIP_ROWS = 256
_MODES = {"rgb": "RGB", "cmyk": "CMYK"}
_ENCODINGS: dict[str, dict[str, Any]] = {"png": {"compress_level": 3}, "jpg": {"quality": 90, "subsampling": 0}}
# A picture that reaches this share of its depth is shown as it is.
_EXPOSED = 1 / 3
# White lies at least this many σ of the noise above black, so that an empty background does not turn into static.
_LEAST_CONTRAST = 25
# The range is at least this many σ wide, even where the picture has no contrast.
_LEAST_SPAN = 8
# This share of the values may fall outside the range at either end.
_CLIPPED_SHARE = 0.001
# The range is found from about this many pixels a side.
_SAMPLED_SIDE = 1024


class Range(NamedTuple):
    """The values that are shown as black and as white."""

    black: float
    white: float


def display_range(before: np.ndarray, after: np.ndarray, series: Series) -> Range:
    """One range for showing planes with their noise and without it.

    Parameters
    ----------
    before, after
        (planes, H, W, samples) of `series`, in its own units.
    series
        It gives the colour model, the depth and the value for no data.
    """
    layout = series.layout
    step = 1 + max(after.shape[1:3]) // _SAMPLED_SIDE
    sampled = np.s_[:, ::step, ::step, : layout.samples]
    noisy = before[sampled].astype(np.float64)
    clean = after[sampled].astype(np.float64)
    valid = np.isfinite(clean) & (clean != series.no_data)
    if not valid.any():
        return Range(0, 1)
    black = float(np.quantile(clean[valid], _CLIPPED_SHARE))
    sigma = float(np.std(np.nan_to_num(noisy - clean)[valid]))
    white = _white_level(np.where(valid, clean, black), black, sigma)
    if layout.limits and _is_shown_as_it_is(layout, white / layout.limits[1]):
        return Range(*layout.limits)
    # There is room below black for the noise, as far as it reaches.
    darkest = float(np.nanmin(np.where(valid, noisy, np.inf), initial=black))
    black = max(black - sigma, darkest)
    if white > black or sigma:
        return Range(black, max(white, black + _LEAST_SPAN * sigma))
    return Range(black, black + 1)


def _white_level(clean: np.ndarray, black: float, sigma: float) -> float:
    """Among the brightest values of (planes, H, W, samples), the nearest to the least contrast."""
    from scipy.ndimage import median_filter

    # A hot pixel is gone from the medians, and a small spot is not.
    medians = median_filter(clean.max(axis=-1), 3, axes=(1, 2))
    bright, brightest = np.quantile(medians, [1 - _CLIPPED_SHARE, 1])
    return float(np.clip(black + _LEAST_CONTRAST * sigma, bright, brightest))


def _is_shown_as_it_is(layout: Layout, exposure: float) -> bool:
    """Whether it is a picture, rather than measurements, that needs no stretch. `exposure` is a share of its depth."""
    is_picture = layout.dtype.kind == "u" and (layout.colour != "grey" or layout.dtype.itemsize == 1)
    return is_picture and (exposure >= _EXPOSED or layout.colour == "cmyk")


def preview(plane: np.ndarray, series: Series, shown: Range, longest_side: int | None = None) -> np.ndarray:
    """Render one plane for a screen.

    Parameters
    ----------
    plane
        (H, W, samples and extras) of `series`.
    series
        It gives the colour model, the profile and any lookup table.
    shown
        The values that become black and white.
    longest_side
        The plane is shrunk to fit this many pixels, if it is given.

    Returns
    -------
    (h, w, 3) uint8 in sRGB. Transparent areas are white.
    """
    layout = series.layout
    image = _as_image(plane, series, shown)
    if longest_side is not None:
        image.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    image = _in_srgb(image, series.metadata.icc if layout.profiled else None)
    if layout.alpha is not None:
        opaque = layout.limits[1] if layout.limits else 1
        opacity = _levels(plane[..., layout.alpha], 0, opaque)
        mask = Image.fromarray(opacity).resize(image.size)
        image = Image.composite(image, Image.new("RGB", image.size, "white"), mask)
    return np.array(image)


def _as_image(plane: np.ndarray, series: Series, shown: Range) -> Image.Image:
    """In 8 bits, without alpha. Of bands, only the first is shown."""
    mode = _MODES.get(series.layout.colour, "L")
    if series.layout.inverted:
        shown = Range(black=shown.white, white=shown.black)
    levels = _levels(plane[..., : len(mode)], shown.black, shown.white)
    if series.lookup_table is None:
        return Image.frombuffer(mode, (plane.shape[1], plane.shape[0]), levels, "raw", mode, 0, 1)
    table = (series.lookup_table >> 8).astype(np.uint8)
    entry_of_level = np.linspace(0, len(table) - 1, 256).round().astype(int)
    return Image.fromarray(table[entry_of_level][levels[..., 0]])


def preview_bytes(pixels: np.ndarray, extension: str = "png") -> bytes:
    """(H, W) or (H, W, 3) uint8 as the bytes of a PNG or JPEG file."""
    if pixels.ndim == 3 and (pixels == pixels[..., :1]).all():
        pixels = pixels[..., 0]
    return iio.imwrite("<bytes>", pixels, plugin="pillow", extension=f".{extension}", **_ENCODINGS[extension])


def _levels(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """`values` stretched linearly to uint8, in strips so that the floats take little memory."""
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
