"""The maps of a second image, against the model of a first."""

import numpy as np
import pytest
from pictures import as_uint8, line_art, sample, with_noise

from pksvd_cli.noise.estimate import measure_noise
from pksvd_cli.noise.remeasure import measure_maps
from pksvd_cli.threads import Workers
from pksvd_cli.volume.volume import Volume

CLEAN = sample("camera_clean").astype(float)
RISING = np.linspace(5, 20, 256)


def model_of(image):
    return measure_noise(Volume.from_array(image)).model


def maps_of(image, model):
    return measure_maps(Volume.from_array(image), model, Workers(1))


def test_clipping_limits_are_each_images_own():
    model = model_of(as_uint8(with_noise(CLEAN, 40)))
    second = with_noise(CLEAN, 40, seed=1).round()
    assert model.channels[0].clipping_limits == [0, 255]
    assert maps_of(second, model).clipping[0].clipping_limits == []
    assert maps_of(second.clip(10, 240), model).clipping[0].clipping_limits == [10, 240]


def test_bands_are_each_images_own():
    first_rows, second_rows = np.random.default_rng(1).normal(0, 6, (2, 256, 1))
    model = model_of(with_noise(CLEAN, 10) + first_rows)
    second = with_noise(CLEAN, 10, seed=2) + second_rows
    assert np.corrcoef(maps_of(second, model).bands.rows[0], second_rows[:, 0])[0, 1] > 0.8


def test_graphics_are_each_images_own():
    plain = with_noise(CLEAN, 12)
    captioned = with_noise(CLEAN, 12, seed=1)
    captioned[:64] = line_art(256)[:64]
    model = model_of(captioned)
    assert model.graphics_share > 0.2
    assert maps_of(plain, model).graphics is None
    graphics = maps_of(captioned, model_of(plain)).graphics[0]
    assert graphics[:8].mean() > 0.9
    assert not graphics[10:].any()


def test_the_variance_map_is_each_images_own():
    model = model_of(with_noise(CLEAN, RISING))
    (logs,) = maps_of(with_noise(CLEAN, RISING[::-1], seed=1)[:200], model).variance.logs
    assert logs.shape == (25, 32)
    assert logs[:, :8].mean() > logs[:, -8:].mean() + 1


def test_the_variance_map_stays_within_what_the_model_has_seen():
    model = model_of(with_noise(CLEAN, RISING))
    louder = maps_of(with_noise(CLEAN, 4 * RISING, seed=1), model)
    assert louder.variance.logs.max() == pytest.approx(model.places.logs.max())
    assert maps_of(with_noise(CLEAN, RISING), model_of(with_noise(CLEAN, 15))).variance.logs is None
