"""From a path or bytes to a picture: finding the codec, checking the header, and applying the user's axes."""

import gzip
import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, cast

from pksvd_cli.errors import InputError
from pksvd_cli.files import formats
from pksvd_cli.files.codecs import InputFile, Opened, OtherFormat
from pksvd_cli.files.formats import Format
from pksvd_cli.files.layout import Header, Layout, checked_axes
from pksvd_cli.files.limits import check_memory, check_size
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.series import Series
from pksvd_cli.storage.failures import reading

Source = str | os.PathLike[str] | bytes

# A last axis that is shorter than this may well hold samples, and not columns.
_LEAST_CERTAIN_WIDTH = 8


@dataclass(frozen=True)
class OpenFile:
    """A file whose header has passed the checks. `has_own_axes`: the user has not named its axes."""

    header: Header
    opened: Opened
    has_own_axes: bool

    def loaded(self) -> Picture:
        check_memory(self.header)
        return self._picture(self.opened.load)

    def on_disk(self) -> Picture:
        """For a header that `streams`."""
        assert self.opened.stored is not None
        return self._picture(self.opened.stored)

    def _picture(self, get_series: Callable[[], list[Series]]) -> Picture:
        format = self.header.format
        layouts = self.header.layouts
        with reading(format.name):
            series = [_with_layout(each, layout) for each, layout in zip(get_series(), layouts, strict=True)]
        notes = list(self.opened.notes)
        for layout in layouts:
            if self.has_own_axes and _has_doubtful_axes(layout, format):
                notes.append(_note_on_axes(layout))
            if others := layout.extras - int(layout.alpha is not None):
                notes.append(f"{others} extra channel(s) or mask(s) are copied without denoising")
        return Picture(format, series, list(dict.fromkeys(notes)))


@contextmanager
def open_file(source: Source, axes: str | None, max_pixels: int) -> Iterator[OpenFile]:
    """The parameters and errors are those of `images.read`."""
    with ExitStack() as files:
        with reading("image"):
            format, file = _identified(source, max_pixels, files)
            format, opened = _opened_as(format, file)
        layouts = _with_axes(opened.layouts, axes, format)
        header = Header(format, layouts, streams=opened.stored is not None, shareable=opened.shareable)
        check_size(header, max_pixels)
        if not header.streams:
            check_memory(header)
        yield OpenFile(header, opened, has_own_axes=axes is None)


def _identified(source: Source, max_pixels: int, files: ExitStack) -> tuple[Format, InputFile]:
    """The format that the content suggests, and the input for its codec. `files` closes what is opened."""
    stream: BinaryIO
    if isinstance(source, bytes):
        path = None
        stream = io.BytesIO(source)
    else:
        path = Path(source)
        if format := formats.folder_format(path):
            return format, InputFile(io.BytesIO(), path, gzipped=False, max_pixels=max_pixels)
        stream = files.enter_context(path.open("rb"))
    gzipped = _start_of(stream).startswith(formats.GZIP_SIGNATURE)
    if gzipped:
        stream = cast(BinaryIO, gzip.GzipFile(fileobj=stream))
    format = formats.identify(_start_of(stream), path.name if path else "")
    return format, InputFile(stream, path, gzipped, max_pixels)


def _start_of(stream: BinaryIO) -> bytes:
    start = stream.read(formats.SIGNATURE_LENGTH)
    stream.seek(0)
    return start


def _opened_as(format: Format, file: InputFile) -> tuple[Format, Opened]:
    with reading(format.name):
        try:
            return format, format.codec.open(file)
        except OtherFormat as found:
            file.stream.seek(0)
            return _opened_as(found.format, file)


def _with_axes(layouts: list[Layout], axes: str | None, format: Format) -> tuple[Layout, ...]:
    """The user's letters go to every series that has as many axes."""
    if axes is None:
        return tuple(layouts)
    letters = checked_axes(axes)
    fits = [len(layout.axes) == len(letters) for layout in layouts]
    if not any(fits) or (not format.measures and not letters.startswith("YX")):
        first = layouts[0]
        raise InputError(f"--axes {letters} does not fit this image, which is {_shape_text(first)} ({first.axes})")
    return tuple(layout.with_axes(letters) if fit else layout for layout, fit in zip(layouts, fits, strict=True))


def _with_layout(series: Series, layout: Layout) -> Series:
    """The codec's series under the header's layout, which has the user's axes."""
    if series.pixels.shape != layout.shape:
        raise ValueError("its pixels do not match its header")
    if layout.maximum is not None and any(block.pixels.max() > layout.maximum for block in series.blocks()):
        # The declared depth is wrong, and clipping to it would destroy measurements.
        layout = replace(layout, maximum=None)
    # The step along an axis means nothing once the user has called that axis something else.
    renamed = {old for old, new in zip(series.layout.axes, layout.axes, strict=True) if old != new}
    spacing = {letter: step for letter, step in series.metadata.spacing.items() if letter not in renamed}
    if container := series.metadata.container:
        spacing |= {letter: step for letter, step in container.unnamed_spacing().items() if letter in layout.axes}
    return replace(series, layout=layout, metadata=replace(series.metadata, spacing=spacing))


def _has_doubtful_axes(layout: Layout, format: Format) -> bool:
    """Q stands for an axis that the file does not name."""
    if format.codec.guesses_alpha and layout.length("S") in (2, 4):
        return True
    unnamed = layout.axes.count("Q")
    return unnamed > 1 or (unnamed == 1 and layout.width < _LEAST_CERTAIN_WIDTH)


def _note_on_axes(layout: Layout) -> str:
    guess = layout.axes
    if guess.count("Q") > 1:
        guess = guess.replace("Q", "T", 1)
    guess = guess.replace("Q", "Z")
    if layout.alpha is not None:
        guess += ", the last sample as alpha"
    return f"its axes ({_shape_text(layout)}) are taken as {guess}: use --axes if that is wrong"


def _shape_text(layout: Layout) -> str:
    return "×".join(map(str, layout.shape))
