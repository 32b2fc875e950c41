"""Every kind of image that the noise estimator learns from, each with the truth about its noise."""

from dataclasses import replace

import drawings
import numpy as np
import scenes
from cameras import RealPairs, camera_pair, cfa_light
from draws import any_of, log_uniform, one_of
from instruments import Instrument, Shot, position_factor
from numpy.random import Generator
from scatter import scatter
from scenes import Photos, SceneMaker
from scipy import ndimage
from textures import texture

from pksvd_cli.noise.reader import COLOUR_OFFSET_WIDTH

SIDE = 256
# A clean photo counts as having white noise of this variance, on the scale 0–255.
_CLEAN_VARIANCE = 0.1
# The scale of the faint detail in a scene that spans many decades.
_STEEP = 0.1

# A shot, and the pixels of the next plane if it is from a stack.
WithNeighbour = tuple[Shot, np.ndarray | None]


def _any_grey_photo(rng: Generator, photos: Photos) -> np.ndarray:
    makers: list[SceneMaker] = [photos.grey, photos.dense]
    return any_of(rng, *makers)(rng, SIDE)


def _grey_scene(rng: Generator, photos: Photos) -> tuple[np.ndarray, float]:
    """A scene, and the scale of its faint detail."""
    ordinary = {"dense": 26, "grey": 18, "specimen": 30, "stars": 7, "page": 3, "pattern": 3}
    kind = one_of(rng, {**ordinary, "halftone": 3, "cfa": 1.5, "linear": 9, "steep": 6, "flat": 4})
    if kind == "steep":
        decades = rng.uniform(1, 5)
        return 10 ** (decades * (_any_grey_photo(rng, photos) - 1)), _STEEP
    if kind == "linear":
        return _any_grey_photo(rng, photos) ** 2.2, 0.3
    if kind == "flat":
        steps = np.kron(rng.random((4, 4)) ** 2, np.ones((SIDE // 2, SIDE // 2)))
        steps = np.roll(steps, rng.integers(SIDE, size=2), (0, 1))[:SIDE, :SIDE]
        return 0.3 + rng.choice([0, 1]) * (steps - 0.3), 1.0
    if kind == "halftone":
        return drawings.halftone(rng, photos, SIDE), 0.4
    if kind == "cfa":
        return drawings.cfa_image(rng, photos, SIDE), 0.4
    if kind == "stars":
        return scenes.stars(rng, SIDE), log_uniform(rng, 0.003, 0.05)
    makers: dict[str, SceneMaker] = {
        "dense": photos.dense,
        "grey": photos.grey,
        "specimen": scenes.specimen,
        "page": scenes.page,
        "pattern": scenes.pattern,
    }
    return makers[kind](rng, SIDE), 1.0


def _busiest(photos: list[np.ndarray]) -> np.ndarray:
    return max(photos, key=lambda photo: np.quantile(np.abs(np.diff(photo[::4], axis=1)), 0.4))


def _grey_texture(rng: Generator, photos: Photos) -> np.ndarray:
    if rng.random() < 0.5:
        return texture(rng, photos, SIDE)
    return _busiest([photos.dense(rng, SIDE) for _ in range(5)])


def _colour_texture(rng: Generator, photos: Photos) -> np.ndarray:
    """Half are grey ones with smooth colour offsets, as sand and fur are."""
    if rng.random() < 0.5:
        colours = photos.colour(rng, SIDE, rng.uniform(1, 4))
        gains = 1 + colours - colours.mean(axis=2, keepdims=True)
        return (_grey_texture(rng, photos)[..., None] * gains).clip(0, 1)
    return _busiest([photos.colour(rng, SIDE, 0.4) for _ in range(2)])


def _tinted(rng: Generator, grey: np.ndarray) -> np.ndarray:
    """Three bands that show one scene, each with its own contrast and background."""
    return grey[..., None] * rng.uniform(0.2, 1, 3) + rng.uniform(0, 0.3, 3)


def measured(rng: Generator, photos: Photos) -> WithNeighbour:
    """A grey measurement, as a file holds it."""
    return _stored(rng, *_measurement(rng, photos))


def _measurement(rng: Generator, photos: Photos) -> WithNeighbour:
    if rng.random() < 0.1:
        faintest = log_uniform(rng, 0.03, 0.7)
        instrument = Instrument(rng, SIDE, plain=rng.random() < 0.7, faintest=faintest)
        return instrument.shoot(scatter(rng, photos, SIDE)), None
    if rng.random() < 0.25:
        # Fine texture under light, white noise is common, and is the easiest to take for correlated noise.
        scene = _grey_texture(rng, photos)
        faintest = log_uniform(rng, 0.25, 0.7)
        return Instrument(rng, SIDE, kind="gaussian", plain=True, faintest=faintest).shoot(scene), None
    if rng.random() < 0.17:
        # Soft specimens under heavy, correlated noise are the opposite mistake.
        scene = 0.3 + scenes.specimen(rng, SIDE) if rng.random() < 0.5 else photos.grey(rng, SIDE, 3)
        return Instrument(rng, SIDE, correlated=True, faintest=1.5).shoot(scene), None

    scene, faintest = _grey_scene(rng, photos)
    kind = None
    if faintest == _STEEP and rng.random() < 0.5:
        # Scenes of many decades come mostly from instruments whose noise is a share of the signal.
        kind = any_of(rng, "proportional", "speckle")
    instrument = Instrument(rng, SIDE, kind=kind, faintest=faintest)
    shot = instrument.shoot(scene)
    if rng.random() < 0.05 and shot.noise is None:
        return _with_dark_outliers(rng, shot), None
    if rng.random() < 0.25:
        return shot, _next_plane(rng, instrument, scene, shot)
    return shot, None


def _with_dark_outliers(rng: Generator, shot: Shot) -> Shot:
    depths = rng.exponential(rng.uniform(1, 3), shot.pixels.shape) + 2
    depths *= rng.random(shot.pixels.shape) < log_uniform(rng, 0.005, 0.06)
    return replace(shot, pixels=shot.pixels - depths * np.sqrt(shot.known_variance), dark_outliers=True)


def _next_plane(rng: Generator, instrument: Instrument, scene: np.ndarray, shot: Shot) -> np.ndarray:
    moved = np.roll(scene, rng.integers(-3, 4, 2), (0, 1))
    scene = one_of(rng, {0: 5, rng.random(): 3, 1: 2}) * (moved - scene) + scene
    scene = scene[::-1] if rng.random() < 0.15 else scene * rng.lognormal(0, any_of(rng, 0, 0.1))
    pixels = instrument.shoot(scene).pixels
    # Planes may be repeated or interpolated, or share a fixed pattern.
    pixels += one_of(rng, {0: 8, rng.random(): 2, 1: 0.5}) * (shot.pixels - pixels)
    return pixels


def _stored(rng: Generator, shot: Shot, neighbour: np.ndarray | None) -> WithNeighbour:
    """Perhaps quantised, clipped or compressed."""
    sigma = float(np.sqrt(np.median(shot.known_variance)))
    kind = one_of(rng, {"float": 9, "bytes": 6, "steps": 2, "floor": 1.5, "jpeg": 1.5})
    if kind == "jpeg" and 2 < sigma < 50 and neighbour is None:
        return compressed(rng, shot), None
    step = {"bytes": min(1, 2 * sigma), "steps": sigma * log_uniform(rng, 0.1, 3)}.get(kind, 0)
    low = {"bytes": 0, "floor": np.quantile(shot.pixels, rng.uniform(0.01, 0.4))}.get(kind, -np.inf)
    high = np.inf
    if kind == "bytes" and sigma < 110 and (shot.constant or np.mean(shot.pixels > 255) < 0.2):
        high = 255

    def store(values: np.ndarray) -> np.ndarray:
        if step:
            values = (values / step).round() * step
        return values.clip(low, high)

    noise = shot.noise
    if noise is not None:
        noise = noise + step * rng.uniform(-0.5, 0.5, noise.shape)
    shot = replace(shot, pixels=store(shot.pixels), noise=noise, variance=shot.known_variance + step**2 / 12)
    return shot, None if neighbour is None else store(neighbour)


def compressed(rng: Generator, shot: Shot) -> Shot:
    """Mild compression leaves noise of another spectrum. What it adds to the picture's edges is not noise."""
    noise = shot.noise
    if noise is None:
        noise = np.sqrt(shot.known_variance) * rng.standard_normal(shot.pixels.shape)
    quality = rng.integers(65, 98)
    faded = 128 + (shot.pixels - noise - 128) / 4
    remaining = drawings.through_jpeg(rng, faded + noise, quality) - faded
    return replace(shot, pixels=drawings.through_jpeg(rng, shot.pixels, quality), noise=remaining)


def _clean_scene(rng: Generator, photos: Photos, colour: bool) -> np.ndarray:
    """Mostly photos, since a measurement always has noise."""
    if rng.random() < 0.55:
        return _colour_texture(rng, photos) if colour else _grey_texture(rng, photos)
    if colour and rng.random() < 0.25:
        return photos.colourised(rng, SIDE)
    if colour:
        return photos.colour(rng, SIDE, one_of(rng, {1.0: 1, log_uniform(rng, 0.3, 1): 2}))
    kind = one_of(rng, {"dense": 6, "grey": 3, "any": 1})
    if kind == "dense":
        return photos.dense(rng, SIDE)
    if kind == "grey":
        return photos.grey(rng, SIDE)
    return _grey_scene(rng, photos)[0]


def clean(rng: Generator, photos: Photos, colour: bool) -> Shot:
    """A picture without noise, perhaps sharpened or compressed."""
    pixels = 255 * _clean_scene(rng, photos, colour)
    if rng.random() < 0.3:
        pixels = pixels + rng.uniform(0, 1.2) * (pixels - ndimage.gaussian_filter(pixels, 0.8, axes=(0, 1)))
    pixels = drawings.through_jpeg(rng, pixels, rng.integers(70, 99)) if rng.random() < 0.4 else pixels.round()
    return Shot(pixels.clip(0, 255), None, np.full(pixels.shape, _CLEAN_VARIANCE), constant=True, even=True)


def independent_channels(rng: Generator, photos: Photos, equal: bool) -> Shot:
    """Three channels with noise of their own. If they are `equal`, it is white Gaussian noise of one strength."""
    is_photo = rng.random() < (0.85 if equal else 0.4)
    scene = photos.colour(rng, SIDE) if is_photo else scenes.stained(rng, SIDE)
    faintest = 1.0
    if rng.random() < 0.2:
        scene = _colour_texture(rng, photos) if rng.random() < 0.4 else _tinted(rng, scatter(rng, photos, SIDE))
        faintest = log_uniform(rng, 0.03, 0.7)
    first = Instrument(rng, SIDE, kind="gaussian" if equal else None, plain=equal, faintest=faintest)
    instruments = [first] * 3
    if not equal and (first.kind == "gaussian" or rng.random() < 0.3):
        instruments = [
            Instrument(rng, SIDE, kind=first.kind, plain=rng.random() < 0.6, faintest=faintest) for _ in range(3)
        ]
    shots = [instrument.shoot(scene[..., channel]) for channel, instrument in enumerate(instruments)]
    pixels = np.dstack([shot.pixels for shot in shots])
    variance = np.dstack([shot.known_variance for shot in shots])
    if rng.random() < 0.5:
        pixels = pixels.round().clip(0, 255)
    return Shot(pixels, None, variance + 1 / 12, constant=equal, even=equal)


def camera(rng: Generator, photos: Photos, real: RealPairs, colour: bool) -> Shot:
    noisy, reference = camera_pair(rng, photos, real, SIDE)
    if not colour:
        noisy = noisy @ scenes.LUMA
        reference = reference @ scenes.LUMA
    return Shot(noisy.round(), noisy - reference)


def raw(rng: Generator, photos: Photos) -> Shot:
    """A camera's raw data. Some has been brightened towards the corners, and some is cut off at black or white."""
    light, cfa = cfa_light(rng, photos, SIDE)
    photons = light * log_uniform(rng, 20, 15_000)
    variance = photons + log_uniform(rng, 1, 6) ** 2
    noise = rng.poisson(photons) - photons + np.sqrt(variance - photons) * rng.standard_normal(photons.shape)
    even = rng.random() < 0.85
    factor = 1 if even else position_factor(rng, SIDE) ** 0.5
    gain = log_uniform(rng, 0.7, 30)
    pixels = ((photons + noise * factor) * gain).round() / gain
    if rng.random() < 0.2:
        pixels = pixels.clip(0)
    if rng.random() < 0.15:
        pixels = pixels.clip(max=np.quantile(pixels, rng.uniform(0.93, 1)))
    pixels = pixels - cfa.colour_offsets(pixels, (0, 0), COLOUR_OFFSET_WIDTH)
    constant = bool(np.log(variance[::3, ::3]).std() < 0.04)
    return Shot(pixels, None, variance * factor**2, photons / variance**1.5, constant, even)
