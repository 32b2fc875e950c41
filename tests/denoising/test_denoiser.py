"""Fitting once and applying anywhere."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from scipy import ndimage
from skimage import data

from pksvd_cli import Denoiser, PksvdError, denoise, estimate_noise, inpaint

SIGMA = 15
GREY = data.camera()[60:260, 150:390].astype(np.float32)
COLOUR = data.astronaut()[20:220, 130:370].astype(np.float32)
PAN = np.array([data.camera()[100 + 2 * step :, 200 + step :][:160, :176] for step in range(12)], np.float32)
BAYER = np.take_along_axis(COLOUR * [0.5, 1, 0.6], np.tile([[0, 1], [1, 2]], (100, 120))[..., None], 2)[..., 0]


def noisy(clean, seed=0):
    return np.random.default_rng(seed).normal(clean, SIGMA).astype(np.float32)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def with_text(image):
    captioned = image.copy()
    captioned[:48] = 255 * (data.page()[20:68, :240] > 110)
    return captioned


def with_specks(image):
    return np.where(np.random.default_rng(1).random(image.shape) < 0.01, 400, image)


KINDS = {
    "grey": (noisy(GREY), {}),
    "colour": (noisy(COLOUR), {"channel_axis": -1}),
    "photo": (COLOUR + ndimage.gaussian_filter(5 * (noisy(COLOUR) - COLOUR), (0.8, 0.8, 0.6)), {"channel_axis": -1}),
    "mosaic": (noisy(BAYER), {}),
    "uneven": (GREY + (noisy(GREY) - GREY) * np.linspace(0.4, 1.4, 240), {}),
    "specks": (with_specks(noisy(GREY)), {"remove_outliers": True}),
    "stack": (noisy(PAN), {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_fit_and_apply_is_denoise_and_a_region_is_that_part_of_it(kind):
    image, options = KINDS[kind]
    denoiser = Denoiser(preset="fast", **options).fit(image)
    whole = denoiser.apply(image.copy())
    assert np.array_equal(whole, denoise(image, preset="fast", **options))
    region = np.s_[3:8, 71:130, 83:150] if kind == "stack" else np.s_[71:130, 83:150]
    assert rms(denoiser.apply(image, region) - whole[region]) < 0.03 * denoiser.noise.sigma


@pytest.mark.parametrize("region", [np.s_[-20:], np.s_[..., 1:], np.s_[:9, ..., :2], np.s_[5:900, :-200], np.s_[...]])
@pytest.mark.parametrize("channel_axis", [0, -1])
def test_a_region_is_read_as_numpy_reads_it(region, channel_axis):
    image = np.moveaxis(noisy(COLOUR), -1, channel_axis)[..., :230]
    denoiser = Denoiser(0, channel_axis=channel_axis).fit(image)
    if image[region].size:
        assert np.array_equal(denoiser.apply(image, region), image[region])
    else:
        with pytest.raises(PksvdError, match="holds no pixel"):
            denoiser.apply(image, region)


@pytest.mark.parametrize("region", [np.s_[::2], np.s_[3], np.s_[:, :, :], np.s_[..., ...], np.s_[1.5:], "all"])
def test_other_regions_are_refused(region):
    with pytest.raises(PksvdError, match="region"):
        Denoiser(0).fit(GREY).apply(GREY, region)


@pytest.mark.parametrize("reuse", ["denoiser", "model"])
def test_one_images_text_is_not_kept_for_the_next(reuse):
    first = with_text(noisy(GREY))
    second = noisy(GREY[::-1], 1)
    if reuse == "denoiser":
        denoised = Denoiser(preset="fast").fit(first).apply
    else:
        denoised = Denoiser(preset="fast", noise=estimate_noise(first))
    assert np.array_equal(denoised(first)[:40], first[:40])
    assert rms((denoised(second) - GREY[::-1])[:48]) < SIGMA / 2


def test_another_images_text_is_kept():
    captioned = with_text(noisy(GREY, 1))
    result = Denoiser(preset="fast").fit(noisy(GREY)).apply(captioned)
    assert np.array_equal(result[:40], captioned[:40])
    assert rms((result - GREY)[60:]) < SIGMA / 2


def test_an_image_that_has_changed_since_fitting_is_seen_as_it_is_now():
    image = with_specks(noisy(GREY))
    original = image.copy()
    denoiser = Denoiser(preset="fast", remove_outliers=True).fit(image)
    expected = denoiser.apply(image)
    image[101, 77:99] = image[100, 77:99] = image[102, 77:99] = np.nan
    assert np.isnan(denoiser.apply(image)[101, 77:99]).all()
    assert np.array_equal(denoiser.apply(original), expected)


def test_a_stack_and_a_single_frame_can_use_each_others_fit():
    stack = noisy(PAN[:5])
    assert rms(Denoiser(preset="fast").fit(stack).apply(stack[0]) - PAN[0]) < SIGMA / 2
    assert rms(Denoiser(preset="fast").fit(stack[0]).apply(stack) - PAN[:5]) < SIGMA / 2


def test_it_can_be_pickled_and_shared_by_threads():
    images = [noisy(GREY, seed) for seed in range(3)]
    denoiser = Denoiser(preset="fast").fit(images[0])
    copy = pickle.loads(pickle.dumps(denoiser))
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(list(pool.map(copy.apply, images)), [denoiser.apply(image) for image in images])


@pytest.mark.parametrize(
    ("fitted", "other", "cause"),
    [
        (noisy(COLOUR), noisy(COLOUR)[..., :2], "3 channel"),
        (np.dstack([noisy(GREY)] * 3), noisy(COLOUR), "has colours"),
        (noisy(BAYER)[..., None], noisy(BAYER)[1:, :, None], "CFA"),
        (noisy(GREY)[..., None], noisy(BAYER)[..., None], "CFA"),
        (noisy(GREY)[..., None], noisy(GREY).astype(np.int64)[..., None] + 2**60, "another size"),
    ],
)
def test_an_image_from_another_sensor_is_refused(fitted, other, cause):
    with pytest.raises(PksvdError, match=cause):
        Denoiser(SIGMA, preset="fast", channel_axis=-1).fit(fitted).apply(other)


def test_it_must_be_fitted_first():
    with pytest.raises(PksvdError, match="fit"):
        Denoiser().apply(GREY)


@pytest.mark.parametrize("out", [np.empty((9, 9)), [0], np.broadcast_to(0.0, GREY.shape), np.empty(GREY.shape, "i1")])
def test_an_unfit_out_is_refused(out):
    with pytest.raises(PksvdError):
        Denoiser(0).fit(GREY).apply(GREY, out=out)


def on_disk(array, path):
    stored = zarr.create_array(path, shape=array.shape, dtype=array.dtype, chunks=(3, 50, 70))
    stored[...] = array
    return stored


@pytest.mark.parametrize("options", [{}, {"plane_by_plane": True, "sigma": SIGMA}, {"remove_outliers": True}])
def test_a_large_stack_is_the_same_on_disk_and_in_memory_and_in_place(options, small_blocks, tmp_path):
    stack = noisy(PAN)
    expected = denoise(stack, preset="fast", **options)
    assert rms(expected - PAN) < SIGMA / 2
    stored = on_disk(stack, tmp_path / "a.zarr")
    denoiser = Denoiser(preset="fast", **options).fit(stored)
    region = np.s_[3:8, 71:130, 83:150]
    assert rms(denoiser.apply(stored, region) - expected[region]) < 0.03 * SIGMA
    assert denoiser.apply(stored, out=stored) is stored
    assert np.array_equal(stored[...], expected)


def test_the_data_of_a_large_stack_are_found_wherever_they_lie(small_blocks):
    stack = np.zeros((40, 400, 400), np.float32)
    stack[-4:, :100, -100:] = noisy(PAN[:4, :100, :100])
    assert estimate_noise(stack).sigma == pytest.approx(SIGMA, rel=0.1)


def test_a_block_with_nothing_known_is_filled_too(small_blocks):
    stack = np.full((6, 150, 600), np.nan, np.float32)
    stack[:, :, :60] = PAN[:6, :150, :60]
    result = inpaint(stack, preset="paper")
    assert np.array_equal(result[:, :, :60], stack[:, :, :60])
    assert np.isfinite(result).all()
    assert PAN.min() <= result[..., -1].min() <= result[..., -1].max() <= PAN.max()


@pytest.mark.parametrize("colour", [[1e-6], [1e-6, 3e-6, 0], [-7e20], [0]])
def test_a_constant_image_is_filled_with_its_value(colour):
    image = np.full((64, 64, len(colour)), colour)
    mask = np.zeros((64, 64), bool)
    mask[20:40, 20:40] = True
    assert np.array_equal(inpaint(image, mask, channel_axis=-1), image)
