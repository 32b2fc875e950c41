"""A run with no options on the kinds of data that instruments give. None may lose brightness or detail."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import as_uint8, beads, gain_in_db, line_art, sample, star_field, through_jpeg, with_noise
from PIL import Image
from scipy import ndimage
from skimage import data

from pksvd_cli import denoise, estimate_noise

BEADS = beads()
SLIDE = 300 + 800 * BEADS
# The scan has grain of its own, which is no part of the truth.
COINS = ndimage.gaussian_filter(data.coins()[40:264, 80:304].astype(float), 0.9)
ROWS, COLUMNS = np.indices(BEADS.shape)


def rng(seed=0):
    return np.random.default_rng(seed)


def photons(peak, scene=BEADS):
    clean = peak * (scene + 0.03)
    return clean, rng().poisson(clean)


def multiplied_photons(peak, scene=BEADS):
    clean, counts = photons(peak, scene)
    return 60 * clean, with_noise(rng(1).gamma(counts + 1e-9, 60), 5)


def smeared_photons(peak):
    return [ndimage.convolve1d(each * 1.0, [0, 0.7, 0.3]) for each in multiplied_photons(peak)]


def speckle(looks, scene=COINS / 255):
    clean = scene**2 + 0.01
    return clean, clean * rng().gamma(looks, 1 / looks, scene.shape)


def proportional(share):
    clean = 10 ** (COINS / 50)
    return clean, with_noise(clean, share * clean)


def mapped(deviation):
    return SLIDE, with_noise(SLIDE, deviation)


def filtered(function):
    return function(SLIDE), function(with_noise(SLIDE, 50))


def added(noise):
    return SLIDE, with_noise(SLIDE, 40, seed=5) + noise


def mosaic():
    light = 3000 * (data.coffee()[50:274, 200:424] / 255) ** 2 * [0.5, 1, 0.7] + 20
    clean = np.choose(ROWS % 2 + COLUMNS % 2, np.moveaxis(light, -1, 0))
    return clean, rng().poisson(clean)


def halftone():
    screen = 0.5 + (np.cos(0.9 * ROWS + 0.5 * COLUMNS) + np.cos(0.9 * COLUMNS - 0.5 * ROWS)) / 4
    clean = ndimage.gaussian_filter(30 + 190.0 * (screen < COINS / 255), 0.7)
    return clean, with_noise(clean, 5)


def cluster():
    sky = np.zeros(BEADS.shape)
    np.add.at(sky, tuple(rng().integers(len(sky), size=(2, 2000))), rng(1).lognormal(6, 1.2, 2000))
    clean = 50 + ndimage.gaussian_filter(sky, 1.4)
    return clean, with_noise(clean, 2)


# Each kind, with the least gain in dB.
KINDS = {
    "sparse photons": (lambda: photons(1), 13),
    "few photons": (lambda: photons(6), 12),
    "multiplied photons": (lambda: multiplied_photons(4), 12),
    "smeared photons": (lambda: smeared_photons(2), 10),
    "one look": (lambda: speckle(1), 11),
    "five looks": (lambda: speckle(5), 7),
    "five decades": (lambda: proportional(0.15), 0.3),
    "stitched": (lambda: mapped(np.where(ROWS < 100, 70, 20)), 13),
    "flat-fielded": (lambda: mapped(20 + np.hypot(ROWS - 90, COLUMNS - 120) ** 2 / 300), 13),
    "registered": (lambda: filtered(lambda image: ndimage.shift(image, (0.4, 0.3), order=1, mode="reflect")), 8),
    "repeated pixels": (lambda: filtered(lambda image: image[:112, :112].repeat(2, 0).repeat(2, 1)), 4),
    "scan lines": (lambda: added(ndimage.gaussian_filter1d(rng().normal(0, 120, BEADS.shape), 2.5)), 8),
    "row bands": (lambda: added(rng().normal(0, 25, (224, 1))), 9),
    "column bands": (lambda: added(rng().normal(0, 25, 224)), 9),
    "mosaic": (mosaic, 0),
    "halftone": (halftone, 0),
    "crowded stars": (cluster, 0),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gains_and_keeps_its_mean(kind):
    make, least = KINDS[kind]
    clean, noisy = make()
    result = denoise(noisy, dtype="float32")
    assert gain_in_db(clean, noisy, result) > least
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.002)


SCENES = {"beads": BEADS[:128, :160], "coins": COINS[:128, :160] / 255, "moon": data.moon()[:144, :120] / 255}
NOISES = {
    "white": lambda scene, level: (scene + 0.2, with_noise(scene + 0.2, 0.3 / level)),
    "photons": lambda scene, level: photons(level**2, scene),
    "multiplied": lambda scene, level: multiplied_photons(level**2, scene),
    "speckle": lambda scene, level: speckle(level, scene),
    "uneven": lambda scene, level: (scene + 0.2, with_noise(scene + 0.2, np.linspace(0.1, 0.4, len(scene[0])) / level)),
    "grain": lambda scene, level: (
        scene + 0.2,
        scene + 0.2 + ndimage.gaussian_filter(with_noise(0 * scene, 0.5 / level), 0.7),
    ),
}


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(list(SCENES)),
    st.sampled_from(list(NOISES)),
    st.floats(1, 12),
    st.sampled_from(["u2", "i4", "f4", "f8"]),
)
def test_the_mean_is_kept_and_the_result_is_never_worse(scene, noise, level, dtype):
    clean, noisy = NOISES[noise](SCENES[scene], level)
    scale = {"f4": 1e-3, "f8": 1e7}.get(dtype, 1 if noise == "photons" else 1000 / clean.max())
    offset = 2000 if dtype == "u2" else 0
    stored = (np.round(noisy * scale, 0 if dtype[0] in "ui" else 12) + offset).astype(dtype)
    result = denoise(stored, preset="fast")
    assert result.mean() - offset == pytest.approx(stored.mean() - offset, rel=0.02)
    assert gain_in_db(clean * scale + offset, stored, result) > 0


@pytest.mark.parametrize("sigma", [None, 0.4])
def test_the_zeros_of_photon_counts_are_not_taken_for_clipping(sigma):
    _, noisy = photons(1)
    assert denoise(noisy, sigma).mean() == pytest.approx(noisy.mean(), rel=0.01)


@pytest.mark.parametrize("sigma", [None, 8])
def test_a_spot_may_be_brighter_than_a_scale_bar(sigma):
    noisy = with_noise(np.tile(200 + 200 * BEADS, (2, 2)), 8).round()
    noisy[420:430, 30:130] = 800
    noisy[201:204, 301:304] = 4000
    result = denoise(noisy, sigma)
    assert (result[420:430, 30:130] == 800).all()
    np.testing.assert_allclose(result[201:204, 301:304], 4000, atol=30)


@pytest.mark.parametrize("sigma", [None, 50])
def test_hot_pixels_stay_and_spoil_nothing(sigma):
    hot = rng(1).random(SLIDE.shape) < 0.01
    noisy = with_noise(SLIDE, 50) + hot * rng(2).uniform(2000, 30_000, SLIDE.shape)
    result = denoise(noisy, sigma)
    assert np.mean(result[hot] == noisy[hot]) > 0.97 and gain_in_db(SLIDE, noisy, result, ~hot) > 13
    assert np.mean(np.abs(denoise(noisy, sigma, remove_outliers=True) - SLIDE)[hot] < 100) > 0.95


def test_the_specks_that_a_dark_frame_leaves_are_noise():
    specks = (rng(1).random(SLIDE.shape) < 0.02) * rng(2).uniform(3, 7, SLIDE.shape)
    result = denoise(with_noise(SLIDE, 50) - 50 * specks)
    assert np.mean((SLIDE - result)[specks > 0] > 100) < 0.02


@pytest.mark.parametrize("share", [0.05, 0.2])
def test_masked_pixels_come_back_masked_and_take_no_part(share):
    gaps = rng(1).random(SLIDE.shape) < share
    noisy = with_noise(SLIDE, 50)
    low, high = (denoise(np.ma.array(np.where(gaps, value, noisy), mask=gaps, fill_value=-1)) for value in (0, 5000))
    assert np.array_equal(low.mask, gaps) and low.fill_value == -1 and (high.data[gaps] == 5000).all()
    assert np.array_equal(low.data[~gaps], high.data[~gaps]) and gain_in_db(SLIDE, noisy, low.data, ~gaps) > 11


@pytest.mark.parametrize("sigma", [None, 4])
@pytest.mark.parametrize("angle", [1, 30])
def test_a_border_comes_back_exactly_and_no_good_pixel_joins_it(angle, sigma):
    inside = ndimage.rotate(np.ones(SLIDE.shape), angle, reshape=False, order=0) > 0
    clean = 12 + 80 * BEADS
    noisy = (with_noise(clean, 4).round().clip(1) * inside).astype(np.uint16)
    result = denoise(noisy, sigma)
    assert np.array_equal(result > 0, inside) and gain_in_db(clean, noisy, result, inside) > 10


def test_each_plane_has_its_own_noise_and_a_quiet_one_hides_none():
    sigmas = np.array([0, 15, 40, 100])[:, None, None]
    noisy = with_noise(np.stack([SLIDE] * 4), sigmas)
    result = denoise(noisy)
    assert np.std(result[0] - SLIDE) < 3
    assert all(gain_in_db(SLIDE, noisy[plane], result[plane]) > 11 for plane in (1, 2, 3))


@pytest.mark.parametrize(
    "beside", [line_art(224, paper=230), (ROWS * 0.7 + COLUMNS * 0.2).round()], ids=["text", "ramp"]
)
def test_graphics_beside_a_noisy_picture_stay(beside):
    noisy = as_uint8(np.hstack([with_noise(COINS[:, :203], 18), beside]))
    result = denoise(noisy)
    assert np.array_equal(result[:, 216:], noisy[:, 216:])
    assert gain_in_db(COINS[:, :203], noisy[:, :203], result[:, :203]) > 4.5


@pytest.mark.parametrize(
    "picture",
    [
        np.asarray(Image.fromarray(as_uint8(COINS)).convert("1")) * np.uint8(255),
        np.digitize(ndimage.gaussian_filter(with_noise(0 * BEADS, 1), 1.3), [-0.25, -0.1, 0.05, 0.2]).astype(np.uint8),
        ndimage.label(BEADS > 0.3)[0],
    ],
    ids=["dither", "classes", "objects"],
)
def test_what_is_no_measurement_stays_as_it_is(picture):
    assert np.array_equal(denoise(picture), picture)


def test_noise_is_found_under_jpeg():
    clean = sample("astronaut_clean")
    noisy = through_jpeg(with_noise(clean, 14), 85)
    assert gain_in_db(clean, noisy, denoise(noisy, channel_axis=-1)) > 2


@pytest.mark.parametrize("width", [0.9, 1.6])
@pytest.mark.parametrize("trained", [True, False])
def test_faint_stars_keep_their_flux(width, trained):
    sky, apertures = star_field([7, 7, 7, 10, 20, 100], width)
    noisy = with_noise(sky, 1)
    before, after = (
        (image.reshape(6, 32, 12, 32).swapaxes(1, 2) * apertures).sum(axis=(2, 3))
        for image in (noisy, denoise(noisy, trained=trained))
    )
    assert after[:3].sum() > 0.9 * before[:3].sum()
    assert (after[3:] > 0.88 * before[3:]).all()
    np.testing.assert_allclose(after[3:].sum(axis=1), before[3:].sum(axis=1), rtol=0.04)


@pytest.mark.parametrize("level", [10.2, 10.5, 10.85])
def test_rounding_keeps_local_means(level):
    noisy = as_uint8(with_noise(np.full((128, 128), level), 3))
    rounded, exact = (
        denoise(noisy, 3, dtype=each).reshape(8, 16, 8, 16).mean(axis=(1, 3)) for each in (None, "float32")
    )
    np.testing.assert_allclose(rounded, exact, atol=0.1)


def test_a_model_serves_its_own_image_and_others():
    (_, first) = photons(20)
    (clean, second) = photons(20, beads(160, seed=1))
    model = estimate_noise(first)
    assert np.array_equal(denoise(first, noise=model), denoise(first))
    assert gain_in_db(clean, second, denoise(second, noise=model, dtype="float32")) > 10


def test_an_array_gives_each_pixel_its_sigma():
    sigmas = np.choose(COLUMNS // 75, [0, 20, 100])
    noisy = with_noise(SLIDE, sigmas)
    result = denoise(noisy, noise=sigmas)
    assert np.array_equal(result[:, :75], noisy[:, :75])
    assert all(gain_in_db(SLIDE, noisy, result, sigmas == each) > 11 for each in (20, 100))
