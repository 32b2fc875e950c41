"""Reading HEIC, through pillow-heif. Its encoder is not used: that is under the GPL, and the codec is patented."""

from dataclasses import replace

import numpy as np
import pillow_heif

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Codec, InputFile, Opened, heif, heif_items, pillow
from pksvd_cli.files.formats import JPEG
from pksvd_cli.files.layout import flat_layout
from pksvd_cli.files.series import Series


def open_image(source: InputFile) -> Opened:
    stream = source.stream
    content = stream.read()
    file = pillow_heif.open_heif(content, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    if "sequence" in file.mimetype:
        raise InputError("animations are not supported: export the frames as PNG or TIFF first (ffmpeg)")
    image = file[file.primary_index]
    info = dict(image.info)
    # The decoder crops the pixels and turns them upright, so the tags must not turn them again.
    pillow_heif.set_orientation(info)
    metadata = replace(pillow.common_metadata(info), quality=heif.LOSSY_QUALITY)
    depth = info["bit_depth"]
    width, height = image.size
    layout = flat_layout(
        height,
        width,
        "rgb" if image.mode.startswith("RGB") else "grey",
        alpha=image.has_alpha,
        dtype=np.uint8 if depth == 8 else np.uint16,
    )
    contents = heif_items.read(content)
    heif.check_margins(contents, layout)
    codes = info.get("nclx_profile", {})
    layout, metadata = heif.with_colour_codes(
        replace(pillow.described(layout, metadata), premultiplied=image.premultiplied_alpha),
        metadata,
        codes.get("color_primaries", heif.UNSPECIFIED),
        codes.get("transfer_characteristics", heif.UNSPECIFIED),
    )

    def load() -> list[Series]:
        return [Series(heif.stretched(np.array(image), depth), layout, metadata)]

    return Opened([layout], load, heif.notes(contents, depth))


CODEC = Codec(open_image, stand_in=lambda header: JPEG)
