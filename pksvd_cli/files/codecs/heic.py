"""Reading HEIC, through pi-heif. It has no encoder, since the free one for HEVC is under the GPL."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pi_heif

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs import Opened, heif, pillow
from pksvd_cli.files.layout import flat_layout
from pksvd_cli.files.picture import Series


def open_image(stream: BinaryIO) -> Opened:
    file = pi_heif.open_heif(stream, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    if "sequence" in file.mimetype:
        raise InputError("animations are not supported: export the frames as PNG or TIFF first (ffmpeg)")
    image = file[file.primary_index]
    info, (width, height) = dict(image.info), image.size
    # The decoder turns the pixels upright, so the tags must not turn them again.
    pi_heif.set_orientation(info)
    depth, codes = info["bit_depth"], info.get("nclx_profile", {})
    metadata = replace(pillow.common_metadata(info | {"exif": info["exif"] or b""}), quality=heif.LOSSY_QUALITY)
    layout = flat_layout(
        height,
        width,
        "rgb" if image.mode.startswith("RGB") else "grey",
        alpha=image.has_alpha,
        dtype=np.uint8 if depth == 8 else np.uint16,
    )
    layout, metadata = heif.with_colour_codes(
        replace(pillow.described(layout, metadata), premultiplied=image.premultiplied_alpha),
        metadata,
        codes.get("color_primaries", 2),
        codes.get("transfer_characteristics", 2),
    )
    others = {
        "depth map": info["depth_images"],
        "HDR gain map": [kind for kind in info.get("aux", {}) if "gainmap" in kind],
        "mattes and other auxiliary images": [kind for kind in info.get("aux", {}) if "gainmap" not in kind],
        f"{len(file) - 1} other picture(s)": len(file) > 1,
    }
    left_out = ", ".join(name for name, present in others.items() if present)
    notes = [f"only the main picture is kept, and not its {left_out}"] * bool(left_out) + heif.depth_notes(depth)
    return Opened([layout], lambda: [Series(heif.stretched(np.array(image), depth), layout, metadata)], notes)
