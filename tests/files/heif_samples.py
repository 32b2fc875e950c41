"""Small HEIC and AVIF files, and edits that give them the boxes that the encoders do not write."""

import io
import struct

import imagecodecs
import pillow_heif
from file_samples import gradient, pillow_bytes

PICTURE = gradient(48, 64)


def heic_bytes(pixels=PICTURE, count=1, **options):
    mode = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}[pixels[0, 0].size]
    if pixels.itemsize == 2:
        mode += ";16"
    file = pillow_heif.HeifFile()
    for _ in range(count):
        file.add_frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
    stream = io.BytesIO()
    file.save(stream, quality=95, chroma=444, **options)
    return stream.getvalue()


def avif_bytes(pixels=PICTURE, **options):
    if pixels.itemsize == 1:
        return pillow_bytes(pixels, "AVIF", quality=95, subsampling="4:4:4", **options)
    return bytes(imagecodecs.avif_encode(pixels >> 6, 95, bitspersample=10, **options))


def box(kind, content):
    return struct.pack(">I4s", 8 + len(content), kind) + content


def boxes(content):
    found = []
    while content:
        size, kind = struct.unpack_from(">I4s", content)
        found.append((kind, content[8:size]))
        content = content[size:]
    return found


def clap(width, height, shift_right=(0, 1), shift_down=(0, 1)):
    return box(b"clap", struct.pack(">4IiIiI", width, 1, height, 1, *shift_right, *shift_down))


def with_meta(content, edit):
    """`edit` changes a dict of the meta box's children. The new box goes at the end, so that no data moves."""
    meta = dict(boxes(content))[b"meta"]
    children = dict(boxes(meta[4:]))
    edit(children)
    edited = box(b"meta", meta[:4] + b"".join(box(*child) for child in children.items()))
    return content.replace(box(b"meta", meta), box(b"free", bytes(len(meta)))) + edited


def with_properties(content, added=(), unused=()):
    """Each picture gets the `added` ones, as essential. The `unused` ones come first in the file, and are no item's."""

    def edit(children):
        parts = dict(boxes(children[b"iprp"]))
        first_added = len(unused) + len(boxes(parts[b"ipco"])) + 1
        ipma = parts[b"ipma"][:8]
        entries = parts[b"ipma"][8:]
        while entries:
            indices = [index + len(unused) for index in entries[3 : 3 + entries[2]]]
            indices += [0x80 + first_added + number for number in range(len(added))]
            ipma += entries[:2] + bytes([len(indices), *indices])
            entries = entries[3 + entries[2] :]
        children[b"iprp"] = box(b"ipco", b"".join([*unused, parts[b"ipco"], *added])) + box(b"ipma", ipma)

    return with_meta(content, edit)


def as_grid(content):
    """An AVIF of one item and 64×64 pixels becomes the only tile of a grid, which has no av1C of its own."""

    def edit(children):
        parts = dict(boxes(children[b"iprp"]))
        size_index = [kind for kind, _ in boxes(parts[b"ipco"])].index(b"ispe") + 1
        ipma = struct.pack(">4xI", 2) + parts[b"ipma"][8:] + struct.pack(">HBB", 2, 1, size_index)
        tile_extent = children[b"iloc"][-8:]
        locations = struct.pack(">4H", 1, 0, 0, 1) + tile_extent + struct.pack(">4HII", 2, 1, 0, 1, 0, 8)
        grid = box(b"infe", b"\x02\0\0\0\0\x02\0\0grid\0")
        children[b"pitm"] = struct.pack(">4xH", 2)
        children[b"iloc"] = b"\x01\0\0\0\x44\0\0\x02" + locations
        children[b"iinf"] = struct.pack(">4xH", 2) + children[b"iinf"][6:] + grid
        children[b"iprp"] = box(b"ipco", parts[b"ipco"]) + box(b"ipma", ipma)
        children[b"iref"] = bytes(4) + box(b"dimg", struct.pack(">3H", 2, 1, 1))
        children[b"idat"] = struct.pack(">4xHH", 64, 64)

    return with_meta(content, edit)
