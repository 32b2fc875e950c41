"""Still GIF. Only grey and lookup-table pictures are written, since denoising makes more than 256 colours."""

from typing import BinaryIO

from PIL.GifImagePlugin import GifImageFile

from pksvd_cli.files.codecs import Opened, pillow
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Series


def open_image(stream: BinaryIO) -> Opened:
    image = GifImageFile(stream)
    pillow.refuse_animation(image)
    return pillow.opened_with_palette(image, Metadata(comment=image.info.get("comment")))


def write_image(series: list[Series], stream: BinaryIO) -> None:
    # Optimising would renumber the palette.
    pillow.save(series[0], stream, "GIF", optimize=False, interlace=False, comment=series[0].metadata.comment)
