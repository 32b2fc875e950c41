"""Small raw files, made from scikit-image's pictures as a camera would make them."""

import io

import numpy as np
import rawpy
import tifffile
import tifftools
from skimage import data
from threadpoolctl import threadpool_limits

BAYER = np.array([[0, 1], [1, 2]])
X_TRANS = np.array([list(map(int, row)) for row in ("110112", "112110", "201021", "112110", "110112", "021201")])
BLACK, WHITE = 512, 15000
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
    stream, result = io.BytesIO(), io.BytesIO()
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
    return _with_preview(values, main_tags, raw_tags, **options)


def makers_bytes(values, make, model, pattern=BAYER):
    """An uncompressed file of a real camera's name, from which LibRaw knows its colours."""
    main_tags = [(271, 2, 0, make), (272, 2, 0, model), (274, 3, 1, 8), _rationals(50728, NEUTRAL)]
    return _with_preview(values, main_tags, _pattern_tags(pattern))


def sensor_values(content):
    with rawpy.imread(io.BytesIO(content)) as raw:
        return raw.raw_image.copy()


def developed(content, **options):
    # LibRaw's threads race when they halve an X-Trans mosaic, so that one file gives different pictures.
    with threadpool_limits(1, "openmp"), rawpy.imread(io.BytesIO(content)) as raw:
        return raw.postprocess(use_camera_wb=True, no_auto_bright=True, gamma=(2.4, 12.92), **options)
