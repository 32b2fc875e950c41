"""The EXIF block of a series that goes into another format, or that is cropped or stripped.

`tiff_tags` is imported only where a block has to be taken apart, since tifffile takes a while to load.
"""

from typing import TYPE_CHECKING

from pksvd_cli.errors import InputError
from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.series import Series
from pksvd_cli.storage.failures import reading

if TYPE_CHECKING:
    from pksvd_cli.files.codecs.tiff_tags import Directory


def converted_exif(series: Series, capacity: Capacity, *, strip_metadata: bool) -> bytes | None:
    """The block as it was, wherever that is still true of the picture, and otherwise a new one."""
    metadata = series.metadata
    orientation = series.layout.orientation
    if not metadata.exif and metadata.tiff is None and orientation == 1:
        return metadata.exif
    must_change = metadata.tiff is not None or strip_metadata or metadata.cropped or capacity.unpacks_exif
    if metadata.exif and not must_change:
        return metadata.exif
    from pksvd_cli.files.codecs import tiff_tags as tags

    directory = _main_directory(metadata, capacity, ignore_damage=strip_metadata)
    if orientation != 1 or tags.ORIENTATION in directory:
        directory[tags.ORIENTATION] = tags.Tag(tags.SHORT, (orientation,))
    if metadata.cropped:
        directory = tags.for_crop(directory)
    if strip_metadata:
        directory = tags.for_display(directory)
    return tags.exif_block(directory)


def _main_directory(metadata: Metadata, capacity: Capacity, *, ignore_damage: bool) -> Directory:
    """The tags of a TIFF's first page, or those of the EXIF block."""
    from pksvd_cli.files.codecs import tiff_tags as tags

    if metadata.tiff is not None:
        # A stack's description is of no use elsewhere, and nor is a resolution that is not in inches.
        dropped: list[int] = []
        if metadata.tiff.kind in ("imagej", "ome", "shaped"):
            dropped.append(tags.DESCRIPTION)
        if not (metadata.dpi and "exif" in capacity.metadata):
            dropped.extend(tags.RESOLUTION)
        return tags.without(metadata.tiff.pages[0], dropped)
    if not metadata.exif:
        return {}
    try:
        with reading("EXIF"):
            return tags.exif_directory(metadata.exif)
    except InputError:
        if ignore_damage:
            return {}
        raise InputError("its EXIF is damaged and cannot be rewritten: use --strip-metadata") from None


def exif_name(metadata: Metadata) -> str:
    """What a note calls the block, which we may have made from a TIFF's own tags. "" if losing it loses nothing."""
    if metadata.tiff is None:
        return "EXIF"
    from pksvd_cli.files.codecs import tiff_tags as tags

    directory = tags.exif_directory(metadata.exif or b"")
    if tags.nested_directories(directory):
        return "EXIF"
    # Nearly every TIFF names the library that wrote it.
    return "TIFF's descriptive tags" if tags.without(directory, (tags.SOFTWARE, tags.ORIENTATION)) else ""


def moves_maker_note(metadata: Metadata, capacity: Capacity) -> bool:
    """Whether the block cannot stay whole, and holds a maker note. Some makers count offsets from the block's start."""
    is_unpacked = capacity.unpacks_exif and metadata.exif is not None
    if "exif" not in capacity.metadata or not (is_unpacked or metadata.tiff):
        return False
    from pksvd_cli.files.codecs import tiff_tags as tags

    directory = metadata.tiff.pages[0] if metadata.tiff else tags.exif_directory(metadata.exif or b"")
    return tags.EXIF in directory and tags.MAKER_NOTE in directory[tags.EXIF].value
