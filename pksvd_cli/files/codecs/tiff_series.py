"""One series of a TIFF file: what its samples mean, and its pixels and tags."""

from collections.abc import Collection
from dataclasses import replace
from math import prod
from threading import Lock
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffPage, TiffPageSeries

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import palette
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.tiff_pointers import VENDOR_POINTERS, pointed_blocks, without_tags
from pksvd_cli.files.codecs.tiff_spacing import read_spacing
from pksvd_cli.files.codecs.tiff_storage import TiffStorage, description_kind
from pksvd_cli.files.layout import Colour, Layout, native_dtype
from pksvd_cli.files.metadata import Metadata, needs_profile
from pksvd_cli.files.series import Series
from pksvd_cli.files.stored import Pages
from pksvd_cli.storage.failures import reading
from pksvd_cli.volume.volume import Spacing

LAYERS = 37724
# How the old pixels were cut up and compressed, and the tags that Metadata has fields for.
NOT_COPIED = {*tifffile.TIFF.TAG_FILTERED, 255, 288, 289, 292, 293, 347, *range(512, 522), 530, 531, 50674}
NOT_COPIED -= {tags.EXIF, tags.GPS}
NOT_COPIED |= {tags.ICC, LAYERS, *VENDOR_POINTERS}
_UNITS_PER_INCH: dict[int | None, float] = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
# Threads that read stored pages share the file's position.
_FILE_LOCK = Lock()
_YCBCR_TAGS = (529, 532)
_JPEG_COMPRESSIONS = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_COLOURS: dict[int, Colour] = {
    PHOTOMETRIC.MINISWHITE: "grey",
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.PALETTE: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.SEPARATED: "cmyk",
}


class SeriesReader:
    """`layout` is known at once, and `load` decodes the pixels."""

    def __init__(
        self,
        series: TiffPageSeries,
        pages: dict[int, TiffPage],
        ome_xml: bytes | None,
        significant_bits: int,
        channel_names: tuple[str, ...],
        *,
        spacing: Spacing | None = None,
        immovable: Collection[int] = (),
    ) -> None:
        """`spacing` is given if another series' description states it. The `immovable` tags are left out."""
        self._series = series
        self._ome_xml = ome_xml
        self._channel_names = channel_names
        self._spacing = spacing
        self._immovable = immovable
        self._pages = [pages[page.offset] for page in series if page is not None]
        page = series.keyframe
        self._page = page
        if page.dtype is None or not isinstance(page.bitspersample, int):
            raise InputError(f"TIFF samples of {page.bitspersample} bits in this form are not supported")
        self._photometric = int(page.photometric)
        # The models after ITULAB are logarithmic, or not pictures.
        self._base_samples = tifffile.TIFF.PHOTOMETRIC_SAMPLES.get(self._photometric, 0)
        if page.photometric > PHOTOMETRIC.ITULAB or not 0 < self._base_samples <= page.samplesperpixel:
            raise InputError("its TIFF colour model is damaged or not supported: convert it to RGB or grey first")
        decoded_to_rgb = page.compression in _JPEG_COMPRESSIONS and page.axes == "YXS"
        if page.photometric == PHOTOMETRIC.YCBCR and decoded_to_rgb:
            self._photometric = PHOTOMETRIC.RGB
        layout = self._stored_layout(native_dtype(page.dtype), significant_bits)
        self._stored = layout
        self._palette = None
        if page.photometric == PHOTOMETRIC.PALETTE:
            self._palette = self._read_palette()
            layout = self._palette.layout
        orientation = page.tags.valueof(tags.ORIENTATION)
        self.layout = replace(
            self._with_declared_axes(layout),
            orientation=int(orientation) if orientation in range(1, 9) else 1,
            profiled=needs_profile(tags.profile(page)),
        )

    def load(self) -> Series:
        pixels = self._series.asarray(maxworkers=1).astype(self._stored.dtype, copy=False)
        pixels = pixels.reshape(self._stored.shape)
        if self._palette is not None:
            pixels = self._coloured(pixels, self._palette)
        if self._photometric == PHOTOMETRIC.CIELAB:
            toggle_lab_signs(pixels, self._stored.axes.find("S"))
        lookup_table = None if self._palette is None else self._palette.lookup_table
        series = Series(pixels, self.layout, self._metadata(), lookup_table, no_data=self._no_data())
        if self.layout.premultiplied and self.layout.limits is not None:
            samples = series.arranged()
            brightest = samples[..., : self.layout.samples].max(axis=-1)
            series.bounded_by_alpha = bool((brightest <= samples[..., self.layout.alpha]).all())
        return series

    @property
    def streams(self) -> bool:
        """Whether it is a stack whose pages can be read one by one, and need no conversion."""
        is_plain = self.layout.shape == self._stored.shape and self._photometric != PHOTOMETRIC.CIELAB
        is_paged = len(self._pages) * self._page.size == self._series.size or self._series.dataoffset is not None
        return is_plain and is_paged and not self.layout.premultiplied and self._series.size > self._page.size

    def stored(self) -> Series:
        page = self._page
        file = page.parent
        start = self._series.dataoffset

        def read_page(number: int) -> np.ndarray:
            with _FILE_LOCK, reading("TIFF"), tags.quietly():
                if start is None:
                    return self._pages[number].asarray(maxworkers=1)
                file.filehandle.seek(start + number * page.nbytes)
                return file.filehandle.read_array(file.byteorder + self._series.dtype.char, page.size)

        pages = Pages(self._stored.shape, len(page.shape), self._stored.dtype, read_page)
        lookup_table = None if self._palette is None else self._palette.lookup_table
        return Series.on_disk(pages, self.layout, self._metadata(), lookup_table=lookup_table, no_data=self._no_data())

    @property
    def has_dangling_pointer(self) -> bool:
        return any(not tag.value for tag in tags.only(tags.read_directory(self._page), (tags.EXIF, tags.GPS)).values())

    @property
    def loses_no_data(self) -> bool:
        """Whether its value for no data is an index into a palette that becomes colours."""
        return tags.NO_DATA in self._page.tags and self.layout.shape != self._stored.shape

    def _no_data(self) -> float | None:
        declared = self._page.tags.valueof(tags.NO_DATA)
        if not declared or self.loses_no_data:
            return None
        try:
            return float(str(declared).replace(",", "."))
        except ValueError:
            raise InputError(f"its value for no data is {declared!r}, which is not a number") from None

    def _stored_layout(self, dtype: np.dtype, significant_bits: int) -> Layout:
        """The axes that count pages, without those of length 1, then the axes of a page."""
        page = self._page
        shape: list[int] = []
        axes = ""
        for size, axis in zip(self._series.shape, self._series.axes, strict=True):
            if size > 1 and prod(shape) * page.size < self._series.size:
                shape.append(size)
                axes += "Q" if axis in "YXS" else axis
        bits = min(page.bitspersample, significant_bits or 64)
        layout = Layout(
            (*shape, *page.shape),
            axes + page.axes,
            dtype,
            maximum=2**bits - 1 if dtype.kind == "u" and bits < 8 * dtype.itemsize else None,
            inverted=page.photometric == PHOTOMETRIC.MINISWHITE,
        )
        return self._with_colour(layout)

    def _with_colour(self, layout: Layout) -> Layout:
        page = self._page
        if page.is_mask:
            return replace(layout, colour="bands", extras=1)
        colour = _COLOURS.get(self._photometric, "bands")
        extras = self._extrasamples()
        alphas = [index for index, kind in enumerate(extras) if kind != EXTRASAMPLE.UNSPECIFIED]
        count = len(extras)
        if colour == "grey" and extras and alphas[:1] != [0]:
            # Unlabelled samples beside grey are how multispectral measurements are stored.
            colour = "bands"
            count = len(extras) - alphas[0] if alphas else 0
        return replace(
            layout,
            colour=colour,
            extras=count,
            alpha=self._base_samples + alphas[0] if alphas else None,
            premultiplied=bool(alphas) and extras[alphas[0]] == EXTRASAMPLE.ASSOCALPHA,
        )

    def _extrasamples(self) -> tuple[int, ...]:
        count = self._page.samplesperpixel - self._base_samples
        if count == 1 and self._base_samples == 3 and not self._page.extrasamples:
            return (EXTRASAMPLE.UNASSALPHA,)  # OpenCV writes RGBA without saying so.
        declared = [kind if kind in range(3) else EXTRASAMPLE.UNSPECIFIED for kind in self._page.extrasamples]
        return (*declared, *[EXTRASAMPLE.UNSPECIFIED] * count)[:count]

    def _with_declared_axes(self, layout: Layout) -> Layout:
        """A description may call a page's axes something else, such as three channels stored as RGB."""
        named = zip(self._series.shape, self._series.axes, strict=True)
        declared = [(size, axis) for size, axis in named if size > 1 or axis in "YX"]
        shape = tuple(size for size, _ in declared)
        axes = "".join(axis for _, axis in declared)
        if shape == layout.shape and axes.count("Y") == axes.count("X") == 1 and axes.count("S") < 2:
            return layout.with_axes(axes)
        return layout

    def _read_palette(self) -> palette.Palette:
        page = self._page
        stored = self._stored
        has_alpha = stored.alpha == 1 and stored.axes[-1] == "S" and page.bitspersample == 8
        samples = 2 if has_alpha else 1
        if page.colormap is None or page.samplesperpixel > samples or stored.dtype not in (np.uint8, np.uint16):
            raise InputError("this kind of palette TIFF is not supported: convert it to RGB first")
        table = np.array(page.colormap.T[: 2**page.bitspersample], np.uint16)
        if table.max() < 256:
            table *= 257  # Some old writers store 8-bit colours as they are.
        if has_alpha:
            # Opaque for now: `_coloured` puts in each pixel's own alpha.
            indices = Layout(stored.shape[:-1], stored.axes[:-1], stored.dtype)
            return palette.interpret(indices, table, np.full(256, 255, np.uint8), has_profile=True)
        is_stack = self._series.kind == "imagej" and self._series.size > page.size
        measured = is_stack or self._series.kind == "ome"
        return palette.interpret(stored, table, has_profile=bool(tags.profile(page)), measured=measured)

    def _coloured(self, stored: np.ndarray, meaning: palette.Palette) -> np.ndarray:
        if self._stored.alpha is None:
            return meaning.pixels(stored)
        pixels = meaning.pixels(stored[..., 0])
        pixels[..., -1] = stored[..., 1]
        pixels[..., -1] *= np.iinfo(pixels.dtype).max // 255
        return pixels

    def _metadata(self) -> Metadata:
        storage = self._storage()
        first = storage.pages[0]
        return Metadata(
            icc=tags.profile(self._page),
            xmp=tags.text(first, tags.XMP) or None,
            iptc=first[tags.IPTC].value if tags.IPTC in first else None,
            dpi=_dots_per_inch(first),
            spacing=read_spacing(storage) if self._spacing is None else self._spacing,
            tiff=storage,
            channel_names=self._channel_names,
        )

    def _directory(self, page: TiffPage) -> tags.Directory:
        """The tags that are still true of the page once it is written again."""
        dropped = set(NOT_COPIED)
        if self._photometric != PHOTOMETRIC.YCBCR:
            dropped.update(_YCBCR_TAGS)
        if self._palette is not None:
            dropped.add(tags.COLOUR_MAP)
        if self.loses_no_data:
            dropped.add(tags.NO_DATA)
        directory = tags.read_directory(page) | pointed_blocks(page)
        if _is_stale(tags.text(directory, tags.DESCRIPTION), self._series):
            dropped.add(tags.DESCRIPTION)
        return without_tags(tags.without(directory, dropped), self._immovable)

    def _storage(self) -> TiffStorage:
        page = self._page
        file = page.parent
        gained_samples = len(self.layout.shape) > len(self._stored.shape)
        expanded = self._palette is not None and self._palette.colours is not None
        photometric = self._photometric
        if self._palette is not None:
            photometric = PHOTOMETRIC.RGB if self.layout.colour == "rgb" else PHOTOMETRIC.MINISBLACK
        dtype = self._stored.dtype
        is_packed = not expanded and dtype.kind == "u" and page.bitspersample < 8 * dtype.itemsize
        storage = TiffStorage(
            page_axes=page.axes + "S" if gained_samples else page.axes,
            photometric=photometric,
            extrasamples=self._extrasamples(),
            kind=self._series.kind,
            pages=tuple(map(self._directory, self._pages)),
            packed_bits=page.bitspersample if is_packed else None,
            compressed=page.compression != COMPRESSION.NONE,
            tile=page.tile,
            byteorder=file.byteorder,
            bigtiff=file.is_bigtiff,
            imagej_colours=_imagej_colours(file) if self._series.kind == "imagej" else None,
        )
        return storage.with_description(self._ome_xml) if self._ome_xml else storage


def toggle_lab_signs(pixels: np.ndarray, sample_axis: int) -> None:
    """CIELAB's a and b are signed inside unsigned samples, so neutral grey lies where the values wrap."""
    if pixels.dtype.kind == "u" and sample_axis != -1:
        np.moveaxis(pixels, sample_axis, 0)[1:3] ^= 1 << 8 * pixels.itemsize - 1


def _is_stale(description: bytes, series: TiffPageSeries) -> bool:
    """Whether the description lays out a stack that is not the one being read. OME-XML is written anew."""
    kind = description_kind(description)
    return kind == "ome" or kind not in ("", series.kind)


def _dots_per_inch(directory: tags.Directory) -> tuple[float, float] | None:
    units_per_inch = _UNITS_PER_INCH.get(tags.resolution_unit(directory))
    across = tags.positive_ratio(directory, tags.X_RESOLUTION)
    down = tags.positive_ratio(directory, tags.Y_RESOLUTION)
    if not (units_per_inch and across and down):
        return None
    return units_per_inch * across[0] / across[1], units_per_inch * down[0] / down[1]


def _imagej_colours(file: tifffile.TiffFile) -> tags.Directory:
    fields: dict[str, Any] = file.imagej_metadata or {}
    colours: dict[str, Any] = {name: fields[name] for name in ("LUTs", "Ranges") if name in fields}
    return tags.imagej_block(colours, file.byteorder)
