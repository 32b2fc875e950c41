"""Still GIF. Only grey and lookup-table pictures are written, since denoising makes more than 256 colours."""

from typing import BinaryIO

from PIL.GifImagePlugin import GifImageFile

from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.codecs import Codec, InputFile, Opened, pillow
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.series import Series

# How the application extensions start that Pillow does not read.
_EXTENSIONS = {"ICC profile": b"\x21\xff\x0bICCRGBG1", "XMP": b"\x21\xff\x0bXMP Data"}


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    content = stream.read()
    stream.seek(0)
    image = GifImageFile(stream)
    pillow.refuse_animation(image)
    notes = [f"its {name} is left out" for name, start in _EXTENSIONS.items() if start in content]
    opened = pillow.opened_with_palette(image, Metadata(comment=image.info.get("comment")))
    return opened._replace(notes=notes)


def write_image(series: list[Series], stream: BinaryIO) -> None:
    # Optimising would renumber the palette.
    pillow.save(series[0], stream, "GIF", optimize=False, interlace=False, comment=series[0].metadata.comment)


CODEC = Codec(
    open_image,
    write_image,
    Capacity(metadata=("comment",), colours=("grey",), lookup_table=True, longest_side=65535, lossy=True),
)
