"""Small raw files, made from scikit-image's pictures as a camera would make them."""

import io
import struct

import imagecodecs
import numpy as np
import rawpy
import tifffile
import tifftools
from skimage import data
from threadpoolctl import threadpool_limits

BAYER = np.array([[0, 1], [1, 2]])
X_TRANS = np.array([list(map(int, row)) for row in ("110112", "112110", "201021", "112110", "110112", "021201")])
QUAD_BAYER = BAYER.repeat(2, axis=0).repeat(2, axis=1)
BLACK = 512
WHITE = 15000
NEUTRAL = np.array([0.5, 1, 0.625])
# From XYZ to linear sRGB (IEC 61966-2-1), which these sensors see but for the white balance.
MATRIX = NEUTRAL[:, None] * [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]]
# One opcode of DNG 1.3 that corrects vignetting, and that readers may skip.
OPCODES = (
    bytes.fromhex("00000001 00000003 01030000 00000001 00000038")
    + np.array([0.2, 0, 0, 0, 0, 0.5, 0.5], ">f8").tobytes()
)


def light(side=240):
    return (data.astronaut()[20 : 20 + side, 130 : 130 + side] / 255) ** 2.2 * NEUTRAL


def sites_of(pattern, shape):
    return np.tile(pattern, shape[:2])[: shape[0], : shape[1]]


def filtered(scene, pattern):
    return scene if pattern is None else np.take_along_axis(scene, sites_of(pattern, scene.shape)[..., None], 2)[..., 0]


def exposed(scene, photons=None, seed=0):
    """With this many photons at white, or with no noise."""
    if photons:
        rng = np.random.default_rng(seed)
        scene = (rng.poisson(scene * photons) + 2 * rng.standard_normal(scene.shape)) / photons
    return (BLACK + scene * (WHITE - BLACK)).round().clip(0, WHITE).astype(np.uint16)


def _rationals(code, values, datatype=5):
    return code, datatype, np.size(values), [n for value in np.ravel(values) for n in (round(value * 10**4), 10**4)]


def _pattern_tags(pattern):
    return [] if pattern is None else [(33421, 3, 2, pattern.shape), (33422, 1, pattern.size, bytes(pattern.flat))]


def _with_preview(values, main_tags, raw_tags, **options):
    """As cameras lay it out: a thumbnail first, with the EXIF, and the raw image below it."""
    stream = io.BytesIO()
    result = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        common = {"metadata": None, "software": False}
        writer.write(np.zeros((8, 8, 3), np.uint8), subfiletype=1, subifds=1, extratags=main_tags, **common)
        kind = {"photometric": 32803} if values.ndim == 2 else {"photometric": 34892, "planarconfig": "contig"}
        writer.write(values, extratags=raw_tags, **kind, **common, **options)
    stream.seek(0)
    structure = tifftools.read_tiff(stream)
    details = {34855: (3, [6400]), 42036: (2, "50 mm lens"), 37500: (7, b"secret maker note")}
    for code, fields in {34665: details, 34853: {1: (2, "N")}}.items():
        nested = {"tags": {key: {"datatype": kind, "data": value} for key, (kind, value) in fields.items()}}
        structure["ifds"][0]["tags"][code] = {"datatype": 13, "ifds": [[nested]]}
    tifftools.write_tiff(structure, result)
    return result.getvalue()


def dng_bytes(values, pattern=BAYER, *, margin=0, orientation=1, more_tags=(), **options):
    """A tag in `more_tags` replaces the usual one of its code."""
    height, width = values.shape[:2]
    values = np.pad(values, [(margin, 0), (margin, 0), (0, 0)][: values.ndim], constant_values=BLACK - 3)
    main_tags = [
        *[(code, 2, 0, text) for code, text in ((271, "Maker"), (272, "One"), (50708, "Maker One"))],
        (274, 3, 1, orientation),
        (50706, 1, 4, bytes([1, 4, 0, 0])),
        _rationals(50721, MATRIX, 10),
        _rationals(50728, NEUTRAL),
        (50778, 3, 1, 21),
        (51111, 1, 16, bytes(16)),
    ]
    samples = 3 if pattern is None else 1
    raw_tags = [
        *_pattern_tags(pattern),
        (50714, 4, samples, [BLACK] * samples),
        (50717, 4, samples, [WHITE] * samples),
        (50719, 4, 2, (6, 6)),
        (50720, 4, 2, (width - 12, height - 12)),
        (50829, 4, 4, (margin, margin, margin + height, margin + width)),
        (51022, 7, len(OPCODES), OPCODES),
        *more_tags,
    ]
    raw_tags = list({tag[0]: tag for tag in raw_tags}.values())
    return _with_preview(values, main_tags, raw_tags, **options)


def _map_opcode(kind, plane, planes, size, data):
    body = struct.pack(">9I", 0, 0, 4096, 4096, plane, planes, 1, 1, size) + data
    return struct.pack(">4I", kind, 0x01030000, 0, len(body)) + body


def polynomial(plane, coefficients):
    return _map_opcode(8, plane, 1, len(coefficients) - 1, np.array(coefficients, ">f8").tobytes())


def table(first_plane, entries):
    return _map_opcode(7, first_plane, 3, len(entries), np.array(entries, ">u2").tobytes())


def lossy_dng_bytes(coded, opcodes=(), *, black=0, white=255, more_tags=(), jpeg_xl=False):
    """As Adobe writes it: one tile of 8-bit JPEG or of JPEG XL, and opcodes that make it linear."""
    more_tags = [(50714, 4, 3, [black] * 3), (50717, 4, 3, [white] * 3), *more_tags]
    if opcodes:
        opcode_list = struct.pack(">I", len(opcodes)) + b"".join(opcodes)
        more_tags.append((51009, 7, len(opcode_list), opcode_list))
    if jpeg_xl:
        return dng_bytes(coded, None, more_tags=more_tags, compression=52546, compressionargs={"lossless": True})
    content = dng_bytes(coded, None, more_tags=more_tags, tile=coded.shape[:2])
    jpeg = imagecodecs.jpeg8_encode(coded, level=100, subsampling="444")
    stream = io.BytesIO(content + jpeg)
    with tifffile.TiffFile(stream) as file:
        for code, value in ((259, 34892), (324, len(content)), (325, len(jpeg))):
            file.pages[0].pages[0].tags[code].overwrite(value)
    return stream.getvalue()


def makers_bytes(values, make, model, pattern=BAYER, more_tags=(), **options):
    """An uncompressed file of a real camera's name, from which LibRaw knows its colours."""
    main_tags = [(271, 2, 0, make), (272, 2, 0, model), (274, 3, 1, 8), _rationals(50728, NEUTRAL), *more_tags]
    return _with_preview(values, main_tags, _pattern_tags(pattern), **options)


def _directory(fields, start=8):
    """A little-endian TIFF directory for the offset `start`. A field is a number, bytes, or another directory."""
    entries = b""
    data = b""
    data_start = start + 6 + 12 * len(fields)
    for code, value in sorted(fields.items()):
        offset = data_start + len(data)
        if isinstance(value, int):
            entries += struct.pack("<HHII", code, 4 if code == 280 else 3, 1, value)
        elif isinstance(value, dict):
            entries += struct.pack("<HHII", code, 4, 1, offset)
            data += _directory(value, offset)
        elif len(value) == 4:
            entries += struct.pack("<HHI4s", code, 7, 4, value)
        else:
            entries += struct.pack("<HHII", code, 2 if value.endswith(b"\0") else 7, len(value), offset)
            data += value
    return struct.pack("<H", len(fields)) + entries + bytes(4) + data


def _tiff(fields):
    return b"II*\0\x08\0\0\0" + _directory(fields)


def _jpeg_with_exif(fields):
    block = b"Exif\0\0" + _tiff(fields)
    jpeg = imagecodecs.jpeg8_encode(np.zeros((8, 8, 3), np.uint8))
    return jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(block) + 2) + block + jpeg[2:]


def rw2_bytes(width=224, height=224):
    """Panasonic has the ISO in a tag of its own, and the maker note in the preview. Any bytes decode to some values."""
    names = {271: b"Panasonic\0", 272: b"DMC-LX3\0"}
    preview = _jpeg_with_exif(names | {34665: {37500: b"Panasonic\0\0\0\0\0secret maker note", 41989: 24}})
    fields = names | {
        1: b"0300",
        2: width,
        3: height,
        9: 1,
        10: 12,
        23: 800,
        36: 500,
        37: 256,
        38: 400,
        46: preview,
        280: 2048,
    }
    blocks = -(-width * height * 8 // 7 // 0x4000)
    return (b"IIU\0\x08\0\0\0" + _directory(fields)).ljust(2048, b"\0") + b"\x11" * 0x4000 * blocks


def iiq_bytes(values, row_black=0):
    """Phase One's uncompressed format. The black level is BLACK and, for each row, `row_black` more."""
    height, width = values.shape
    blocks = {
        0x102: b"AB000001\0\0\0\0",
        0x107: (1 / NEUTRAL).astype("<f4").tobytes(),
        0x223: np.broadcast_to(-np.reshape(row_black, (-1, 1)), (height, 2)).astype("<i2").tobytes(),
        0x301: b"P45".ljust(256, b"\0"),
        0x10F: values.astype("<u2").tobytes(),
    }
    numbers = {0x108: width, 0x109: height, 0x10C: width, 0x10D: height, 0x10E: 0, 0x21D: BLACK}
    entries = [struct.pack("<4I", code, 4, 4, value) for code, value in numbers.items()]
    offset = 20 + 16 * (len(numbers) + len(blocks))
    for code, block in blocks.items():
        entries.append(struct.pack("<4I", code, 1, len(block), offset))
        offset += len(block)
    header = b"IIIICwaR" + struct.pack("<3I", 12, len(entries), 0)
    tiff = b"II*\0" + struct.pack("<I", 8 + offset)
    names = _directory({271: b"Phase One\0", 272: b"P 45\0"}, 8 + offset)
    return tiff + header + b"".join(entries) + b"".join(blocks.values()) + names


def _heap(records):
    table = struct.pack("<H", len(records))
    data = b""
    for kind, record in records.items():
        table += struct.pack("<HII", kind, len(record), len(data))
        data += record
    return data + table + struct.pack("<I", len(data))


def crw_bytes(side=32):
    """An even grey. Like the real camera's files, it leaves the white balance to the developer."""
    # In the first pair of Huffman tables, these are a difference of zero and the end of a block.
    bits = "".join(["11110" + "111111011"] * (side * side // 64))
    stream = int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")
    shot = {
        0x080A: b"Canon\0Canon EOS D30\0".ljust(32, b"\0"),
        0x0810: b"secret owner\0",
        0x180E: struct.pack("<3I", 1_000_000_000, 0, 0),
        0x1031: struct.pack("<17H", 34, side, side, 0, 0, 0, 0, side - 1, side - 1, *[0] * 8),
        0x1835: bytes(16),
    }
    values = b"\xff\x01".rjust(514 + side * side // 4, b"\0") + stream + bytes(16)
    return b"II\x1a\0\0\0HEAPCCDR".ljust(26, b"\0") + _heap({0x2005: values, 0x300A: _heap(shot)})


def cr3_header():
    """The boxes that hold the EXIF, with no raw data."""
    boxes = {
        b"ftyp": b"crx \0\0\0\x01",
        b"CMT1": _tiff({271: b"secret make\0"}),
        b"CMT2": _tiff({34855: 6400}),
        b"CMT3": _tiff({9: b"secret maker note\0"}),
    }
    return b"".join(struct.pack(">I", 8 + len(body)) + name + body for name, body in boxes.items())


def raf_bytes(values, *, diagonal=False):
    preview = _jpeg_with_exif({271: b"FUJIFILM\0", 272: b"FinePix S5Pro\0" if diagonal else b"FinePix X100\0"})
    fields = {
        0x100: struct.pack(">2H", *values.shape),
        0x121: struct.pack(">2H", *values.shape),
        0x130: bytes([0, 0 if diagonal else 8]),
        0x2FF0: struct.pack(">4H", 300, 600, 300, 480),
    }
    records = struct.pack(">I", len(fields))
    records += b"".join(struct.pack(">2H", code, len(value)) + value for code, value in fields.items())
    data = values.astype("<u2").tobytes()
    starts = np.cumsum([148, len(preview), len(records)])
    places = struct.pack(">6I", starts[0], len(preview), starts[1], len(records), starts[2], len(data))
    return (b"FUJIFILMCCD-RAW ".ljust(84, b"\0") + places).ljust(148, b"\0") + preview + records + data


def raw_page(content):
    """The raw image of one of our DNGs, below the preview."""
    return tifffile.TiffFile(io.BytesIO(content)).pages[0].pages[0]


def sensor_values(content):
    with rawpy.imread(io.BytesIO(content)) as raw:
        return raw.raw_image.copy()


def developed(content, **options):
    # LibRaw's threads race when they halve an X-Trans mosaic, so that one file gives different pictures.
    with threadpool_limits(1, "openmp"), rawpy.imread(io.BytesIO(content)) as raw:
        settings = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0, "gamma": (2.4, 12.92)}
        return raw.postprocess(**settings | options)
