"""A model from dark or flat frames holds the sensor's fixed pattern, and a model from a scene never does."""

import numpy as np
import pytest
from pictures import beads, sample
from scipy import ndimage
from sensor_frames import BLACK, READ_NOISE, Sensor, rms

from pksvd_cli import Denoiser, PksvdError, denoise, estimate_noise
from pksvd_cli.volume import blocks

SCENE = 20 + 1500 * beads(128)[:96]
NO_PATTERN = {"offsets": 0, "stripes": 0, "gains": 0, "hot_share": 0}


def error_of(image, noise, scene=SCENE):
    return rms(denoise(image, noise=noise, preset="fast", dtype="float32") - BLACK - scene)


def calibrated(sensor):
    return estimate_noise(np.concatenate([sensor.frames(0, 12), sensor.frames(5000, 12)]))


def stars(share, width, peak):
    points = np.random.default_rng(1).random((96, 128)) < share
    return ndimage.gaussian_filter(points * 2 * np.pi * width**2 * peak, width)


def test_darks_and_flats_give_offsets_and_gains():
    sensor = Sensor()
    pattern = calibrated(sensor).fixed_pattern
    assert rms(pattern.offsets[..., 0] - sensor.offsets) < 2.5
    assert rms(pattern.gains[..., 0] - sensor.gains) < 0.006
    assert pattern.levels == pytest.approx([BLACK], abs=2)


def test_darks_and_flats_give_the_detector():
    (channel,) = calibrated(Sensor()).channels
    assert (channel.gain, channel.read_noise, channel.offset) == pytest.approx((1, READ_NOISE, BLACK), rel=0.05)


def test_the_colours_of_a_mosaic_are_no_gains():
    sensor = Sensor()
    light = np.tile([[8000, 5000], [5000, 2500]], (48, 64))
    pattern = estimate_noise(np.concatenate([sensor.frames(0, 12), sensor.frames(light, 12)])).fixed_pattern
    assert rms(pattern.gains[..., 0] - sensor.gains) < 0.008


def test_the_noise_of_the_frames_is_measured_without_their_pattern():
    assert estimate_noise(Sensor().frames(0, 16)).sigma == pytest.approx(READ_NOISE, rel=0.12)


@pytest.mark.parametrize("frames", ["darks", "flats", "both"])
def test_the_result_is_nearly_that_of_a_sensor_with_no_pattern(frames):
    sensor = {"darks": Sensor(gains=0), "flats": Sensor(offsets=0, stripes=0, hot_share=0), "both": Sensor()}[frames]
    model = calibrated(sensor) if frames == "both" else estimate_noise(sensor.frames(5000 * (frames == "flats"), 12))
    ideal = error_of(Sensor(**NO_PATTERN).frame(SCENE), None)
    image = sensor.frame(SCENE)
    assert error_of(image, model) < min(1.15 * ideal, 0.95 * error_of(image, None))


@pytest.mark.parametrize("count", [2, 3, 8])
def test_few_frames_never_add_noise(count):
    sensor = Sensor(offsets=2, stripes=0, hot_share=0)
    pattern = estimate_noise(sensor.frames(0, count)).fixed_pattern
    assert rms(pattern.offsets[..., 0] - sensor.offsets) < 0.9 * rms(sensor.offsets)
    assert estimate_noise(Sensor(**NO_PATTERN).frames(0, count)).fixed_pattern is None


def test_a_cosmic_ray_in_one_dark_is_no_hot_pixel():
    sensor = Sensor()
    darks = sensor.frames(0, 8)
    darks[3, 40, 50] += 9000
    assert abs(estimate_noise(darks).fixed_pattern.offsets[40, 50, 0]) < 30


@pytest.mark.parametrize("pattern", [{}, NO_PATTERN], ids=["with a pattern", "without"])
@pytest.mark.parametrize(
    "scene",
    [
        SCENE,
        sample("camera_clean")[100:196, 100:228] / 4,
        stars(0.2, 0.7, 100),
        stars(0.003, 0.5, 300),
        np.repeat(np.random.default_rng(2).uniform(0, 200, 16), 8),
    ],
    ids=["beads", "faint photo", "crowded stars", "sharp stars", "bars"],
)
def test_frames_of_a_still_scene_give_no_pattern(scene, pattern):
    assert estimate_noise(Sensor(**pattern).frames(scene, 6)).fixed_pattern is None


def test_copies_of_one_frame_give_no_pattern():
    assert estimate_noise(np.stack([Sensor().frame(0)] * 4)).fixed_pattern is None


def test_another_sensor_is_not_given_the_pattern():
    model = estimate_noise(Sensor().frames(0, 12))
    other = Sensor(**NO_PATTERN).frame(0)
    assert error_of(other, model, scene=0) < 1


def test_each_image_loses_as_much_of_the_pattern_as_it_has():
    sensor = Sensor()
    denoiser = Denoiser(noise=estimate_noise(sensor.frames(0, 32)), preset="fast", dtype="float32")
    denoiser.fit(sensor.frame(0))
    sensor.offsets = sensor.offsets / 2
    assert rms(denoiser.apply(sensor.frame(0)) - BLACK) < 1.5


def test_a_region_loses_its_own_part_of_the_pattern():
    sensor = Sensor()
    image = sensor.frame(SCENE)
    denoiser = Denoiser(noise=calibrated(sensor), preset="fast", dtype="float32").fit(image)
    region = np.s_[31:80, 45:111]
    assert rms(denoiser.apply(image, region) - denoiser.apply(image)[region]) < 1


def test_blocks_lose_their_own_parts_of_the_pattern(monkeypatch):
    sensor = Sensor(shape=(96, 384), gains=0)
    model = estimate_noise(sensor.frames(0, 16))
    monkeypatch.setattr(blocks, "MAX_WHOLE_VALUES", 1000)
    assert error_of(sensor.frames(0, 2), model, scene=0) < 2


def test_what_is_no_measurement_stays():
    sensor = Sensor()
    image = sensor.frame(SCENE).astype(np.float32)
    image[:20, :30] = 4095
    image[50, 60] = np.nan
    result = denoise(image, noise=calibrated(sensor), preset="fast")
    assert (result[:20, :30] == 4095).all()
    assert np.array_equal(np.isnan(result), np.isnan(image))


def test_the_type_of_the_result_and_a_strength_of_zero():
    sensor = Sensor(offsets=5, stripes=0, hot_share=0)
    model = estimate_noise(sensor.frames(0, 12).astype(np.uint8))
    image = sensor.frame(0).astype(np.uint8)
    assert rms(denoise(image, noise=model, preset="fast", dtype="uint16") / 257 - BLACK) < 1.5
    assert denoise(image, noise=model, preset="fast").dtype == np.uint8
    assert np.array_equal(denoise(image, noise=model, strength=0), image)


def test_a_long_stack_gives_its_pattern():
    sensor = Sensor(shape=(48, 56))
    model = estimate_noise(sensor.frames(0, 300).reshape(3, 100, 48, 56))
    assert model.fixed_pattern.frames == 256
    assert model.sigma == pytest.approx(READ_NOISE, rel=0.12)


def test_another_size_and_the_published_pipeline_are_refused():
    sensor = Sensor()
    model = estimate_noise(sensor.frames(0, 4))
    with pytest.raises(PksvdError, match=r"128×96 frames, and this image is 100×96"):
        denoise(sensor.frame(0)[:, :100], noise=model)
    with pytest.raises(PksvdError, match="paper preset does not take out a fixed pattern"):
        denoise(sensor.frame(0), noise=model, preset="paper")
