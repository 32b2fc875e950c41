"""Pictures that are no measurement and must stay as they are, and fine structure that is not noise."""

import io

import numpy as np
import scenes
from PIL import Image
from scenes import log_uniform, one_of, smooth_field
from scipy import ndimage


def as_bytes(image):
    """From the scale 0–255."""
    return Image.fromarray(image.round().clip(0, 255).astype(np.uint8))


def through_jpeg(rng, image, quality):
    """Half of the time, the blocks do not start at the picture's corner, as after a crop."""
    (top, left), saved = rng.integers(8, size=2) * rng.integers(2), io.BytesIO()
    framed = np.pad(image, [(top, 0), (left, 0), (0, 0)][: image.ndim], "edge")
    as_bytes(framed).save(saved, "JPEG", quality=int(quality), subsampling=int(rng.choice([0, 1, 2, 2])))
    return np.asarray(Image.open(saved), np.float32)[top:, left:]


def _classes(rng, side):
    """A map of classes, or of numbered objects."""
    field = smooth_field(rng, side, log_uniform(rng, 0.6, 8)) + rng.choice([0, 1]) * smooth_field(rng, side, 12)
    if rng.random() < 0.3:
        labels = ndimage.label(field > rng.uniform(0, 1.5))[0]
        return 255 * labels / max(labels.max(), 1)
    count = int(log_uniform(rng, 2, 14))
    edges = np.quantile(field[::4, ::4], np.cumsum(rng.dirichlet(np.full(count, 4)))[:-1])
    values = np.linspace(0, 255, count) if rng.random() < 0.6 else rng.integers(256, size=count)
    return values[np.digitize(field, edges)]


def _dithered(rng, photo):
    levels = int(one_of(rng, {2: 5, 3: 1, 4: 1, 8: 1}))
    if rng.random() < 0.3:
        matrix = np.zeros((1, 1))
        for _ in range(rng.integers(1, 4)):
            matrix = np.block([[4 * matrix, 4 * matrix + 2], [4 * matrix + 3, 4 * matrix + 1]])
        screen = np.resize(np.tile((matrix + 0.5) / matrix.size, len(photo) // len(matrix)), photo.shape[:2])
        return np.floor(photo * (levels - 1) + (screen if photo.ndim == 2 else screen[..., None])) * 255 / (levels - 1)
    picture = as_bytes(255 * photo).convert("RGB")
    if photo.ndim == 3:
        palette = picture.quantize(int(log_uniform(rng, 4, 24)), Image.Quantize.FASTOCTREE)
        return np.asarray(
            (picture.quantize(palette=palette) if rng.random() < 0.6 else picture.convert("P")).convert("RGB")
        )
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.linspace(0, 255, levels).astype(int).repeat(3).tolist())
    return np.asarray(picture.quantize(palette=palette).convert("L"))


def drawing(rng, photos, side, colour, *, part=False):
    """On the scale 0–255. A `part` of a picture may also be blank, or a legend's ramp."""
    kind = one_of(
        rng,
        {
            "page": 4 if part else 8,
            "classes": 1 if part else 3,
            "dither": 0.5 if part else 5,
            "blank": 4 * part,
            "ramp": 2 * part,
        },
    )
    if kind == "dither":
        return _dithered(rng, (photos.colour if colour else photos.grey)(rng, side)).astype(np.float32)
    if kind == "ramp":
        ramp = np.tensordot(
            rng.uniform(-1, 1, 2) * rng.permutation([1, rng.random() < 0.5]), np.indices((side, side)), 1
        )
        grey = (ramp - ramp.min()).round().clip(0, 255)
    elif kind == "blank":
        grey = np.full((side, side), rng.choice([0, 0, 255, rng.integers(256)]))
    else:
        grey = 255 * scenes.page(rng, side, crowded=rng.random() < 0.5) if kind == "page" else _classes(rng, side)
    if colour:
        dark, light = rng.integers(256, size=(2, 3)) if rng.random() < 0.7 else (np.zeros(3), np.full(3, 255))
        grey = (dark + (light - dark) * grey[..., None] / 255).round()
    if kind == "page" and not part and rng.random() < 0.7:
        return through_jpeg(rng, grey, rng.integers(60, 96))
    return grey.astype(np.float32)


def region(rng, side):
    """Where a caption, a legend or a border lies."""
    rows, columns = np.indices((side, side)) - side / 2
    kind = one_of(rng, {"strip": 4, "box": 2, "turned": 2, "round": 1})
    if kind == "strip":
        return scenes.turned(rng, rows > side / 2 - log_uniform(rng, 8, 0.8 * side))
    if kind == "box":
        (y, x), (tall, wide) = rng.uniform(-side / 2, side / 2, 2), rng.uniform(6, side / 3, 2)
        return (np.abs(rows - y) < tall) & (np.abs(columns - x) < wide)
    if kind == "round":
        return np.hypot(rows, columns) > rng.uniform(0.3, 0.6) * side
    turned = (rows + 1j * columns) * np.exp(1j * rng.uniform(0, 2))
    return np.maximum(np.abs(turned.real), np.abs(turned.imag)) > rng.uniform(0.3, 0.55) * side


def halftone(rng, photos, side):
    """A scan of a printed picture, from 0 to 1."""
    turned = np.add.outer(np.arange(side), 1j * np.arange(side)) * np.exp(1j * rng.choice([np.pi / 4, rng.random()]))
    turned *= 2 * np.pi / log_uniform(rng, 3, 10)
    dots = photos.grey(rng, side) > 0.5 + (np.cos(turned.real) + np.cos(turned.imag)) / 4
    return ndimage.gaussian_filter(0.08 + 0.85 * dots, rng.uniform(0.4, 1))


def mosaic(rng, photos, side):
    """The linear values under a sensor's colour filters, from 0 to 1."""
    light = photos.colour(rng, side) ** 2.2 * np.array([rng.uniform(0.35, 0.8), 1, rng.uniform(0.35, 0.8)])
    filters = scenes.turned(rng, np.array([[0, 1], [1, 2]]))
    if rng.random() < 0.25:
        filters = np.kron(filters, np.ones((2, 2), int)) if rng.random() < 0.5 else rng.choice([0, 1, 1, 2], (6, 6))
    sites = np.tile(filters, (side // 2, side // 2))[:side, :side]
    return np.take_along_axis(light, sites[..., None], axis=-1)[..., 0]
