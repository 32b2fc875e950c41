"""The pictures of an HTML report, made small enough for one page to hold them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pksvd_cli.files.conversion import as_shown
from pksvd_cli.files.layout import Colour
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.preview import Range, display_range, preview, preview_bytes
from pksvd_cli.files.series import Series
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.reports.charts import noise_chart
from pksvd_cli.reports.excerpts import Excerpt, PageBudget, choose_excerpts
from pksvd_cli.reports.mosaic import atom_mosaic
from pksvd_cli.reports.records import Frame, NoiseChart, Pictures, View
from pksvd_cli.reports.text import amount
from pksvd_cli.sparse.dictionary import Dictionary
from pksvd_cli.volume.casting import scale_to

_THUMBNAIL_SIDE = 96
# An image that gets only a thumbnail has it chosen among this many excerpts.
_THUMBNAIL_CANDIDATES = 3
_MAX_IMAGES_IN_FULL = 48
# What was removed is shown from this many times its RMS below 0 to as many above.
_REMOVED_LIMIT_IN_RMS = 4


def page_budgets(count: int) -> list[PageBudget]:
    """What the page can spend on each of the `count` images of a run, such that it stays within a few MB.

    In a long run, images from across it are shown in full, and the others get only a thumbnail.
    """
    if count == 1:
        return [PageBudget(side=1024, planes=15, lossless=True)]
    if count <= 4:
        budget = PageBudget(side=512, planes=5)
    elif count <= 16:
        budget = PageBudget(side=256)
    else:
        budget = PageBudget(side=192)
    in_full = {number * count // _MAX_IMAGES_IN_FULL for number in range(_MAX_IMAGES_IN_FULL)}
    return [budget if number in in_full else PageBudget() for number in range(count)]


class Snapshot:
    """A copy of what a report will show of a picture, taken before denoising overwrites it.

    Parameters
    ----------
    picture : Picture
        The noisy image.
    budget : PageBudget
        What the page can spend on it.
    origin : (int, int), optional
        The column and the row at which the picture starts, if it is a crop.
    """

    def __init__(self, picture: Picture, budget: PageBudget, origin: tuple[int, int] | None = None) -> None:
        picture = as_shown(picture)
        self._budget = budget
        self._excerpts = choose_excerpts(picture, budget, origin)
        if not budget.side:
            self._excerpts = self._excerpts[:_THUMBNAIL_CANDIDATES]
        self._pixels = [excerpt.copy_from(picture) for excerpt in self._excerpts]

    def beside(
        self, result: Picture, noises: Sequence[tuple[str, NoiseModel]], dictionary: Dictionary | None
    ) -> Pictures:
        """Encode the excerpts beside the same parts of the result.

        Parameters
        ----------
        result : Picture
            The denoised image.
        noises : sequence of (str, NoiseModel)
            The noise models to chart, each with its heading.
        dictionary : Dictionary or None
            The atoms to draw.

        Returns
        -------
        Pictures
            Only a thumbnail, if the budget allows no more.
        """
        result = as_shown(result)
        display_ranges: dict[str, Range] = {}
        thumbnails = []
        views = []
        for excerpt, before in zip(self._excerpts, self._pixels, strict=True):
            after = excerpt.copy_from(result)
            before = _on_the_scale_of(after, before)
            series = _bands_as_grey(result.series[excerpt.channel.series])

            # All the views of a channel have the display range of its first.
            channel = excerpt.channel.name
            is_first_of_channel = channel not in display_ranges
            if is_first_of_channel:
                display_ranges[channel] = display_range(before, after, series)
            shown = display_ranges[channel]
            if is_first_of_channel or not excerpt.is_full_resolution:
                middle_plane = after[len(after) // 2]
                thumbnails.append(preview(middle_plane, series, shown, _THUMBNAIL_SIDE))
            if self._budget.side:
                views.append(self._view(excerpt, before, after, series, shown))

        thumbnail = preview_bytes(max(thumbnails, key=_contrast), "jpg")
        if not views:
            return Pictures(thumbnail)
        atoms = None if dictionary is None else preview_bytes(atom_mosaic(dictionary, zoom=1))
        return Pictures(thumbnail, tuple(views), atoms, _charts(noises))

    def _view(self, excerpt: Excerpt, before: np.ndarray, after: np.ndarray, series: Series, shown: Range) -> View:
        """`before` and `after` are (pictures, height, width, samples), and `shown` is their display range."""
        removed = _difference(before, after, series)
        removed_series = _as_plain_series(removed, series)
        removed_limit = _display_limit(removed)
        removed_range = Range(-removed_limit, removed_limit)
        longest_side = None if excerpt.is_full_resolution else self._budget.side
        is_lossless = self._budget.lossless and excerpt.is_full_resolution and len(after) == 1
        extension = "png" if is_lossless else "jpg"

        frames = []
        for number, label in enumerate(excerpt.labels):
            before_preview = preview(before[number], series, shown, longest_side)
            after_preview = preview(after[number], series, shown, longest_side)
            removed_preview = preview(removed[number], removed_series, removed_range, longest_side)
            frame = Frame(
                label,
                before=preview_bytes(before_preview, extension),
                after=preview_bytes(after_preview, extension),
                removed=preview_bytes(removed_preview, extension),
            )
            frames.append(frame)

        height, width = after_preview.shape[:2]
        return View(
            channel=excerpt.channel.name,
            frames=tuple(frames),
            width=width,
            height=height,
            is_full_resolution=excerpt.is_full_resolution,
            caption=f"{excerpt.caption} {_range_in_words(series, shown)}",
            removed_limit=amount(removed_limit),
        )


def _on_the_scale_of(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """A result of another type, as from `--dtype uint16`, may have another full range."""
    if before.dtype == after.dtype:
        return before
    return before * np.float32(scale_to(after.dtype, before.dtype))


def _bands_as_grey(series: Series) -> Series:
    """Bands that are no colours are shown one at a time."""
    if series.layout.colour != "bands":
        return series
    return replace(series, layout=replace(series.layout, colour="grey", alpha=None))


def _contrast(pixels: np.ndarray) -> float:
    return float(pixels.std())


def _charts(noises: Sequence[tuple[str, NoiseModel]]) -> tuple[NoiseChart, ...]:
    return tuple(noise_chart(name, noise) for name, noise in noises if noise.sigma)


def _difference(before: np.ndarray, after: np.ndarray, series: Series) -> np.ndarray:
    """What was removed, in float32, with at most three samples. It is 0 where either value is not finite."""
    samples = max(1, min(series.layout.samples, 3, after.shape[-1]))
    with np.errstate(invalid="ignore"):
        removed = np.subtract(before[..., :samples], after[..., :samples], dtype=np.float32)
        return np.nan_to_num(removed, posinf=0, neginf=0)


def _as_plain_series(removed: np.ndarray, series: Series) -> Series:
    """A difference is shown as grey or RGB, without the alpha, the profile or the lookup table of its `series`."""
    colour: Colour = "rgb" if removed.shape[-1] == 3 else "grey"
    return Series(removed, replace(series.layout, colour=colour, alpha=None, inverted=False, profiled=False))


def _display_limit(removed: np.ndarray) -> float:
    """The difference that is shown as white, in pixel values."""
    sample = removed[:, ::2, ::2]
    rms = float(np.sqrt(np.mean(np.square(sample, dtype=np.float64))))
    if rms == 0:
        return 1.0
    return _REMOVED_LIMIT_IN_RMS * rms


def _range_in_words(series: Series, shown: Range) -> str:
    black = amount(shown.black)
    white = amount(shown.white)
    if series.layout.inverted or series.lookup_table is not None:
        return f"The values from {black} to {white} are shown."
    return f"Black is {black} and white is {white}."
