"""Small seeded pictures and metadata blocks for the tests of `pksvd_cli.files`."""

import io

import numpy as np
import tifffile
from PIL import Image, ImageCms

from pksvd_cli.files import images

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# A valid profile that is not sRGB: its red and green primaries trade places.
WIDE_GAMUT = (
    SRGB.replace(b"rXYZ", b"----")
    .replace(b"gXYZ", b"rXYZ")
    .replace(b"----", b"gXYZ")
    .replace("sRGB".encode("utf-16-be"), "Wide".encode("utf-16-be"))
)
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><title>secret caption</title></x:xmpmeta>'
IPTC = b"\x1c\x02\x00\x00\x02\x00\x04\x1c\x02\x78\x00\x0csecret place"
GREEN_RAMP = np.outer(np.arange(256), [0, 1, 0]).astype(np.uint8)


def noise(shape, dtype=np.uint8, top=None, seed=0):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return random.standard_normal(shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, top or np.iinfo(dtype).max, shape, dtype, endpoint=True)


def gradient(height=24, width=40):
    rows, columns = np.mgrid[:height, :width]
    return np.dstack([40 + 4 * rows, 30 + 3 * columns, 200 - rows - columns]).astype(np.uint8)


def camera_exif(orientation=6):
    exif = Image.Exif()
    exif.update({271: "secret make", 274: orientation})
    exif[34665] = {34855: 6400, 40961: 65535, 40962: 40, 40965: {1: "R03"}}
    exif[34853] = {1: "N", 2: (48.0, 51.0, 30.0)}
    return exif.tobytes()


def pillow_bytes(image, format, **options):
    stream = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(stream, format, **options)
    return stream.getvalue()


def tiff_bytes(pixels, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, **options)
    return stream.getvalue()


def npy_bytes(pixels):
    stream = io.BytesIO()
    np.save(stream, pixels)
    return stream.getvalue()


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    return image


def encoded(picture, extension=None, **options):
    extension = extension or images.default_format(picture.header).extension
    return images.encode(picture, extension, **options)[0]


def rewritten(content, extension=None, **options):
    return encoded(images.read(content), extension, **options)


def in_pillow(content):
    return Image.open(io.BytesIO(content))


def in_tifffile(content):
    return tifffile.TiffFile(io.BytesIO(content))


def only_part(picture):
    (channel,) = picture.parts()
    return channel


def picture_of(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return images.read(stream.getvalue())
