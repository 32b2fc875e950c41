"""Examples for the judge of noise: a simulated or real image as evidence, with the answers that it should give."""

from dataclasses import replace
from typing import NamedTuple

import drawings
import numpy as np
import scenes
from cameras import RealPairs, camera_pair, under_filters
from instruments import Instrument, Shot, position_factor
from scenes import log_uniform, one_of
from scipy import ndimage
from textures import texture

from pksvd_cli.noise import outputs as layout
from pksvd_cli.noise.estimator import COLOUR_OFFSET_WIDTH
from pksvd_cli.noise.features import band_means, cell_features, in_cells, transformed
from pksvd_cli.noise.frequencies import CELL, cosine_basis
from pksvd_cli.volume.masks import filled

SIDE = 256
# A clean photo counts as having white noise of this variance, on the scale 0–255.
_CLEAN_VARIANCE = 0.1
# No frequency counts as weaker than this share of the strongest.
_RANGE = 1 / 400
_STEEP = 0.1


class Exhibit(NamedTuple):
    """`cells` (rows, columns, 6) and `whole` are laid out as the judge's outputs and its summary. NaN is unknown."""

    features: np.ndarray
    cells: np.ndarray
    whole: np.ndarray


def _opponent(image):
    return np.tensordot(cosine_basis(3), image, (1, 2)) if image.ndim == 3 else image[None]


def _level_and_spectrum(noise, variance):
    """Of one plane of noise, as the judge gives them. Without a map of its `variance`, the draw has to show that."""
    energies = np.square(transformed(in_cells(noise.astype(np.float32)))) + 1e-3 * (variance is None)
    if variance is None:
        energies[..., 0] = np.square(
            CELL * (means := in_cells(noise).mean(-1)) - CELL * ndimage.uniform_filter(means, 7)
        )
        cells = ndimage.gaussian_filter(band_means(energies, layout.MIDDLE_BAND[None])[0], 1.1)
    else:
        cells = in_cells(variance).mean(axis=-1)
    # Nearly empty cells would add little but their rounding, or their single photon.
    weights = cells / (cells + 0.3 * cells.mean())
    spectrum = np.einsum("yx,yxf->f", weights / cells, energies) / weights.sum()
    spectrum = np.log(np.maximum(spectrum, _RANGE * spectrum[1:].max()))
    middle = spectrum[layout.MIDDLE_BAND].mean()
    return np.log(cells) + middle, spectrum - middle


class Exhibits:
    def __init__(self, data, validation=False):
        self._photos, self._real = scenes.Photos(data, validation), RealPairs(data, validation)

    def _scene(self, rng):
        """A grey scene, and the scale of its faint detail."""
        photos = self._photos
        kinds = {
            photos.dense: 26,
            photos.grey: 18,
            scenes.specimen: 30,
            scenes.stars: 7,
            scenes.page: 3,
            scenes.pattern: 3,
        }
        kind = one_of(rng, kinds | {drawings.halftone: 3, drawings.mosaic: 1.5, "linear": 9, "steep": 6, "flat": 4})
        if kind == "steep":
            return 10 ** (rng.uniform(1, 5) * (rng.choice([photos.grey, photos.dense])(rng, SIDE) - 1)), _STEEP
        if kind == "linear":
            return rng.choice([photos.grey, photos.dense])(rng, SIDE) ** 2.2, 0.3
        if kind == "flat":
            steps = np.kron(rng.random((4, 4)) ** 2, np.ones((SIDE // 2, SIDE // 2)))
            steps = np.roll(steps, rng.integers(SIDE, size=2), (0, 1))[:SIDE, :SIDE]
            return 0.3 + rng.choice([0, 1]) * (steps - 0.3), 1.0
        if kind in (drawings.halftone, drawings.mosaic):
            return kind(rng, photos, SIDE), 0.4
        return kind(rng, SIDE), log_uniform(rng, 0.003, 0.05) if kind is scenes.stars else 1.0

    def _measured(self, rng):
        """A grey measurement, and sometimes the next plane of its stack."""
        if rng.random() < 0.25:
            # Fine texture under light, white noise is common, and is the easiest to take for correlated noise.
            scene = self._textured(rng, colour=False)
            faintest = log_uniform(rng, 0.25, 0.7)
            return Instrument(rng, SIDE, kind="gaussian", plain=True, faintest=faintest).shoot(scene), None
        if rng.random() < 0.13:
            # Soft specimens under heavy, correlated noise are the opposite mistake.
            scene = 0.3 + scenes.specimen(rng, SIDE) if rng.random() < 0.5 else self._photos.grey(rng, SIDE, 3)
            return Instrument(rng, SIDE, smeared=True, faintest=1.5).shoot(scene), None
        scene, faintest = self._scene(rng)
        # Scenes of many decades come mostly from instruments whose noise is a share of the signal.
        kind = rng.choice(["proportional", "speckle"]) if faintest == _STEEP and rng.random() < 0.5 else None
        instrument = Instrument(rng, SIDE, kind=kind, faintest=faintest)
        shot, neighbour = instrument.shoot(scene), None
        if rng.random() < 0.05 and shot.noise is None:
            specks = rng.exponential(rng.uniform(1, 3), scene.shape) + 2
            specks *= rng.random(scene.shape) < log_uniform(rng, 0.005, 0.06)
            return replace(shot, pixels=shot.pixels - specks * np.sqrt(shot.variance), cold=True), None
        if rng.random() < 0.25:
            moved = np.roll(scene, rng.integers(-3, 4, 2), (0, 1))
            scene = one_of(rng, {0: 5, rng.random(): 3, 1: 2}) * (moved - scene) + scene
            scene = scene[::-1] if rng.random() < 0.15 else scene * rng.lognormal(0, rng.choice([0, 0.1]))
            neighbour = instrument.shoot(scene).pixels
            # Planes may be repeated or interpolated, or share a fixed pattern.
            neighbour += one_of(rng, {0: 8, rng.random(): 2, 1: 0.5}) * (shot.pixels - neighbour)
        return shot, neighbour

    def _stored(self, rng, shot, neighbour):
        """As a file holds it: perhaps rounded, clipped or compressed."""
        sigma, pixels = float(np.sqrt(np.median(shot.variance))), shot.pixels
        kind = one_of(rng, {"float": 9, "bytes": 6, "steps": 2, "floor": 1.5, "jpeg": 1.5})
        if kind == "jpeg" and 2 < sigma < 50 and neighbour is None:
            return self._compressed(rng, shot), None
        step = {"bytes": min(1, 2 * sigma), "steps": sigma * log_uniform(rng, 0.1, 3)}.get(kind, 0)
        low = {"bytes": 0, "floor": np.quantile(pixels, rng.uniform(0.01, 0.4))}.get(kind, -np.inf)
        high = 255 if kind == "bytes" and sigma < 110 and np.mean(pixels > 255) < 0.2 + shot.constant else np.inf

        def store(values):
            return None if values is None else ((values / step).round() * step if step else values).clip(low, high)

        noise = shot.noise if shot.noise is None else shot.noise + step * rng.uniform(-0.5, 0.5, pixels.shape)
        return replace(shot, pixels=store(pixels), noise=noise, variance=shot.variance + step**2 / 12), store(neighbour)

    @staticmethod
    def _compressed(rng, shot):
        """Mild compression leaves noise of another spectrum. What it adds to the picture's edges is not noise."""
        noise = np.sqrt(shot.variance) * rng.standard_normal(shot.pixels.shape) if shot.noise is None else shot.noise
        quality, flat = rng.integers(65, 98), 128 + (shot.pixels - noise - 128) / 4
        left = drawings.through_jpeg(rng, flat + noise, quality) - flat
        return replace(shot, pixels=drawings.through_jpeg(rng, shot.pixels, quality), noise=left)

    def _textured(self, rng, colour):
        """The busiest of a few photos. Some in colour are grey ones that have been tinted, as sand and fur are."""
        if not colour and rng.random() < 0.5:
            return texture(rng, self._photos, SIDE)
        if colour and rng.random() < 0.5:
            tint = self._photos.colour(rng, SIDE, rng.uniform(1, 4))
            return (self._textured(rng, False)[..., None] * (1 + tint - tint.mean(axis=2, keepdims=True))).clip(0, 1)
        photos = [
            self._photos.colour(rng, SIDE, 0.4) if colour else self._photos.dense(rng, SIDE)
            for _ in range(2 if colour else 5)
        ]
        return max(photos, key=lambda photo: np.quantile(np.abs(np.diff(photo[::4], axis=1)), 0.4))

    def _clean_grey(self, rng):
        """Mostly photos, since a measurement always has noise."""
        kind = one_of(rng, {self._photos.dense: 6, self._photos.grey: 3, None: 1})
        return kind(rng, SIDE) if kind else self._scene(rng)[0]

    def _clean(self, rng, colour):
        if rng.random() < 0.55:
            pixels = 255 * self._textured(rng, colour)
        elif colour and rng.random() < 0.25:
            pixels = 255 * self._photos.coloured(rng, SIDE)
        elif colour:
            pixels = 255 * self._photos.colour(rng, SIDE, one_of(rng, {1.0: 1, log_uniform(rng, 0.3, 1): 2}))
        else:
            pixels = 255 * (self._clean_grey(rng))
        if rng.random() < 0.3:
            pixels = pixels + rng.uniform(0, 1.2) * (pixels - ndimage.gaussian_filter(pixels, 0.8, axes=(0, 1)))
        pixels = drawings.through_jpeg(rng, pixels, rng.integers(70, 99)) if rng.random() < 0.4 else pixels.round()
        return Shot(pixels.clip(0, 255), None, np.full(pixels.shape, _CLEAN_VARIANCE), constant=True, even=True)

    def _separate_channels(self, rng, alike):
        scene = self._photos.colour(rng, SIDE) if rng.random() < (0.85 if alike else 0.4) else scenes.stained(rng, SIDE)
        instruments = [Instrument(rng, SIDE, kind="gaussian" if alike else None, plain=alike)] * 3
        if not alike and (instruments[0].kind == "gaussian" or rng.random() < 0.3):
            instruments = [Instrument(rng, SIDE, kind=instruments[0].kind, plain=rng.random() < 0.6) for _ in range(3)]
        shots = [instrument.shoot(scene[..., channel]) for channel, instrument in enumerate(instruments)]
        pixels, variance = (np.dstack([getattr(shot, name) for shot in shots]) for name in ("pixels", "variance"))
        pixels = pixels.round().clip(0, 255) if rng.random() < 0.5 else pixels
        return Shot(pixels, None, variance + 1 / 12, constant=alike, even=alike)

    def _raw(self, rng):
        """A camera's raw data. Some has been brightened towards the corners, and some is cut off at black or white."""
        light, mosaic = under_filters(rng, self._photos, SIDE)
        photons = light * log_uniform(rng, 20, 15_000)
        variance = photons + log_uniform(rng, 1, 6) ** 2
        noise = rng.poisson(photons) - photons + np.sqrt(variance - photons) * rng.standard_normal(photons.shape)
        even = rng.random() < 0.85
        factor = 1 if even else position_factor(rng, SIDE) ** 0.5
        pixels, gain = (photons + noise * factor), log_uniform(rng, 0.7, 30)
        pixels = (pixels * gain).round().clip(0 if rng.random() < 0.2 else None) / gain
        pixels = pixels.clip(max=np.quantile(pixels, rng.uniform(0.93, 1))) if rng.random() < 0.15 else pixels
        pixels = pixels - mosaic.colour_offsets(pixels, (0, 0), COLOUR_OFFSET_WIDTH)
        constant = bool(np.log(variance[::3, ::3]).std() < 0.04)
        return Shot(pixels, None, variance * factor**2, photons / variance**1.5, constant, even)

    def _shot(self, rng, kind):
        """The image, the next plane if it has one, and whether its colours are CORRELATED_CHANNELS and EQUAL_CHANNELS."""
        if kind == "measured":
            return *self._stored(rng, *self._measured(rng)), (np.nan, np.nan)
        if kind == "raw":
            return self._raw(rng), None, (np.nan, np.nan)
        if kind in ("clean", "clean colour", "drawn", "drawn colour"):
            return self._clean(rng, "colour" in kind), None, (1, 0) if "colour" in kind else (np.nan, np.nan)
        if kind in ("camera", "grey camera"):
            noisy, clean = (
                each if kind == "camera" else each @ scenes.LUMA
                for each in camera_pair(rng, self._photos, self._real, SIDE)
            )
            return Shot(noisy.round(), noisy - clean), None, (1, 0) if kind == "camera" else (np.nan, np.nan)
        shot = self._separate_channels(rng, kind != "separate")
        if kind == "compressed":
            return self._compressed(rng, shot), None, (1, 0)
        return shot, None, (0, kind == "alike")

    def make(self, rng):
        kinds = {"measured": 52, "clean": 13, "drawn": 6, "grey camera": 1.5, "camera": 18, "clean colour": 11}
        kind = one_of(rng, kinds | {"raw": 11, "drawn colour": 1.5, "alike": 3.5, "compressed": 2, "separate": 3.5})
        shot, neighbour, colours = self._shot(rng, kind)
        cells, whole = np.full((SIDE // CELL, SIDE // CELL, 6), np.nan), np.full(layout.IN_SUMMARY, np.nan)
        whole[layout.KINDS] = shot.noise is None, shot.constant, shot.even, *colours, shot.cold
        if kind == "separate":
            whole[layout.WHITE : layout.CORRELATED_CHANNELS] = np.nan
        else:
            self._describe(shot, cells, whole)
        pixels, drawn = self._with_blemishes(rng, shot, kind)
        share = in_cells(drawn).mean(axis=-1)
        cells[..., layout.GRAPHICS] = np.where((share > 0.75) & (share < 1), np.nan, share == 1)
        saturated = in_cells(np.atleast_3d((pixels == 255) | (pixels == 0) & shot.constant).all(axis=2)).mean(axis=-1)
        cells[share > 0.75, : layout.GRAPHICS] = cells[(saturated > 0.9) & (share < 1)] = np.nan
        if drawn.all():
            whole[layout.WHITE : layout.CORRELATED_CHANNELS] = whole[layout.SPECTRA] = np.nan
        return self._as_evidence(
            rng, pixels, None if neighbour is None else np.where(drawn, pixels, neighbour), cells, whole
        )

    @staticmethod
    def _describe(shot, cells, whole):
        variance = None if shot.variance is None else np.atleast_3d(shot.variance).mean(axis=2)
        count = 3 if shot.pixels.ndim == 3 else 1
        if shot.noise is None:
            found = [(np.log(in_cells(variance).mean(axis=-1)), np.zeros(CELL**2))] * count
        else:
            found = [_level_and_spectrum(plane, variance) for plane in _opponent(shot.noise)]
        cells[..., :count] = np.dstack([level for level, _ in found])
        spectra = [found[0][1], np.full(CELL**2, np.nan) if count == 1 else (found[1][1] + found[2][1]) / 2]
        whole[layout.SPECTRA], cells[..., layout.LOG_TAIL] = np.concatenate(spectra), 0
        if np.ndim(shot.skew) == 2:
            second, third = in_cells(variance).mean(axis=-1), in_cells(shot.skew * variance**1.5).mean(axis=-1)
            cells[..., layout.LOG_TAIL] = np.log1p(3 / 8 * np.square(third / second.astype(float) ** 1.5)).clip(max=6)

    def _with_blemishes(self, rng, shot, kind):
        """Hot pixels, faint bands and drawn parts, none of which is noise. Also returns where it is drawn."""
        pixels, colour = shot.pixels.astype(np.float64), shot.pixels.ndim == 3
        drawn = np.full((SIDE, SIDE), kind.startswith("drawn"))
        if kind in ("measured", "separate", "alike"):
            sigma = np.sqrt(shot.variance.mean())
            if rng.random() < 0.12:
                hot, height = (
                    rng.random(pixels.shape) < log_uniform(rng, 1e-4, 0.025),
                    sigma * log_uniform(rng, 15, 1000),
                )
                extremes = rng.choice([pixels.min(), pixels.max()], pixels.shape)
                pixels = np.where(
                    hot,
                    extremes if rng.random() < 0.25 else pixels + height * rng.uniform(0.1, 1, pixels.shape),
                    pixels,
                )
            if rng.random() < 0.06 and not colour:
                pixels += np.sqrt(shot.variance.min()) * rng.normal(0, rng.uniform(0, 0.4), rng.permutation([SIDE, 1]))
        if drawn.any() or (rng.random() < 0.14 and "clean" not in kind):
            picture = drawings.drawing(rng, self._photos, SIDE, colour, part=not drawn.any())
            if not drawn.any() and rng.random() < 0.5:
                picture = picture * (np.quantile(pixels, 0.999) * rng.uniform(0.5, 2) / 255)
            drawn = drawn if drawn.any() else drawings.region(rng, SIDE)
            pixels[drawn] = picture[drawn]
        return pixels, drawn

    @staticmethod
    def _as_evidence(rng, pixels, neighbour, cells, whole):
        rows, columns = rng.integers(3, 24, size=2) if rng.random() < 0.1 else cells.shape[:2]
        crop, cells = np.s_[: rows * CELL, : columns * CELL], cells[:rows, :columns]
        origin, unit = np.median(pixels[::4, ::4]), np.ptp(np.quantile(pixels[::4, ::4], [0.01, 0.99])) or 1
        planes, gaps = _opponent((pixels[crop] - origin) / unit).astype(np.float32), None
        change = None if neighbour is None else ((pixels - neighbour)[crop] / unit).astype(np.float32)
        if rng.random() < 0.06:
            scattered = rng.random((SIDE, SIDE)) < log_uniform(rng, 0.005, 0.5)
            gaps = (scattered if rng.random() < 0.7 else drawings.region(rng, SIDE))[crop]
            planes, change = np.array([filled(plane, gaps) for plane in planes]), None
            cells[in_cells(gaps).mean(axis=-1) > 0.9] = np.nan
        features, base = cell_features(planes, gaps, change)
        cells[..., layout.LEVELS] -= (base + 2 * np.log(unit))[..., None]
        frame = [(0, SIDE // CELL - rows), (0, SIDE // CELL - columns), (0, 0)]
        features, cells = np.pad(features, frame, "symmetric"), np.pad(cells, frame, constant_values=np.nan)
        return Exhibit(features.astype(np.float16, order="C"), cells.astype(np.float32), whole.astype(np.float32))
