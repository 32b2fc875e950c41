"""Small 8-bit renderings for reports and plots."""

import io
from contextlib import suppress
from typing import Any

import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageCms

from pksvd_cli.files.picture import Picture, Series, finite_extent

_STRIP_ROWS = 256
_MODES = {"rgb": "RGB", "cmyk": "CMYK"}


def preview(picture: Picture, *, longest_side: int | None = None, like: Picture | None = None) -> np.ndarray:
    """The middle plane of the first series as upright (H, W, 3) uint8 sRGB, shrunk to fit `longest_side`.

    Measurements deeper than 8 bits are stretched to be visible: by the values of `like`, if given, so that
    two previews match. Transparent areas are white.
    """
    series = picture.series[0]
    layout, plane = series.layout, _middle_plane(series)
    if series.lookup_table is not None:
        image = Image.fromarray((series.lookup_table >> 8).astype(np.uint8)[plane[..., 0]])
    else:
        mode = _MODES.get(layout.colour, "L")
        black, white = _display_range((like or picture).series[0])
        if layout.inverted:
            black, white = white, black
        levels = _levels(plane[..., : len(mode)], black, white)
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
    extension = "." + extension.removeprefix(".")
    options: dict[str, Any] = {"compress_level": 3} if extension == ".png" else {"quality": 90, "subsampling": 0}
    return iio.imwrite("<bytes>", pixels, plugin="pillow", extension=extension, **options)


def _middle_plane(series: Series) -> np.ndarray:
    return series.upright()[0, series.layout.planes // 2]


def _display_range(series: Series) -> tuple[float, float]:
    layout = series.layout
    values = _middle_plane(series)[..., : layout.samples]
    low, high = finite_extent(values)
    if layout.limits is not None and layout.dtype.kind == "u":
        # A deep photograph fills much of its range, where a detector's counts may use a sliver of it.
        is_exposed = layout.colour != "grey" and high > layout.limits[1] / 4
        if layout.dtype.itemsize == 1 or is_exposed:
            return layout.limits
    sample = values[:: max(1, len(values) // 512), :: max(1, values.shape[1] // 512)].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    # A few hot pixels must not darken the rest.
    black, white = np.percentile(sample, (0.1, 99.9)) if sample.size else (low, high)
    return (black, white) if black < white else (low, high if high > low else low + 1)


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
