"""The pictures of an HTML report, made small enough for one page to hold them."""

from pksvd_cli.files.formats import PNG
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.preview import preview, preview_bytes
from pksvd_cli.files.residual import residual
from pksvd_cli.reports.mosaic import atom_mosaic
from pksvd_cli.reports.records import Pictures, View
from pksvd_cli.sparse.dictionary import Dictionary

_THUMBNAIL_SIDE = 96
_SIDE_ALONE = 1024
_SIDE_AMONG_OTHERS = 512
_MOST_IN_FULL = 12


def view_sizes(count: int) -> list[int]:
    """The longest side to show for each image of a run. Those with 0 get a thumbnail only."""
    in_full = {number * count // _MOST_IN_FULL for number in range(_MOST_IN_FULL)}
    side = _SIDE_ALONE if count == 1 else _SIDE_AMONG_OTHERS
    return [side if number in in_full else 0 for number in range(count)]


def shown_plane(picture: Picture) -> Picture:
    """A view of the one plane that a report shows, so that nothing has to copy a whole stack."""
    series = picture.series[0]
    plane = series.arranged()[0, series.layout.planes // 2]
    return Picture(picture.format, [series.with_pixels(plane, axes="YXS")])


def report_pictures(noisy: Picture | None, result: Picture, dictionary: Dictionary | None, side: int) -> Pictures:
    """`noisy` is a copy of `shown_plane` from before the work.

    An image that is larger than `side` is shown scaled down, and its middle pixel for pixel.
    """
    thumbnail = preview_bytes(preview(result, longest_side=_THUMBNAIL_SIDE), "jpg")
    if noisy is None or not side:
        return Pictures(thumbnail)
    layout = result.series[0].layout
    width, height = layout.displayed_size
    is_stack = layout.planes * layout.parts * len(result.series) > 1
    plane = " This is the middle plane of the first channel." * is_stack
    result = shown_plane(result)
    if max(width, height) <= side:
        views = [_view(noisy, result, None, f"The whole image, {width}×{height}.{plane}")]
    else:
        size = min(width, side), min(height, side * 5 // 8)
        region = ((width - size[0]) // 2, (height - size[1]) // 2, *size)
        middle = "The middle, pixel for pixel: --crop {},{},{},{}.".format(*region)
        views = [
            _view(noisy.cropped(*region), result.cropped(*region), None, middle + plane),
            _view(noisy, result, side, f"The whole image, scaled down from {width}×{height}, which hides noise."),
        ]
    atoms = preview_bytes(atom_mosaic(dictionary)) if dictionary else None
    return Pictures(thumbnail, tuple(views), atoms)


def _view(noisy: Picture, result: Picture, side: int | None, caption: str) -> View:
    shown = [preview(picture, longest_side=side, like=result) for picture in (noisy, result)]
    shown.append(preview(residual(noisy, result, PNG), longest_side=side))
    before, after, removed = (preview_bytes(pixels, "jpg" if side else "png") for pixels in shown)
    height, width = shown[0].shape[:2]
    return View(before, after, removed, width, height, side is None, caption)
