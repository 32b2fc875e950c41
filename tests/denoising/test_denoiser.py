"""Fitting once and applying anywhere."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from scipy import ndimage
from skimage import data

from pksvd_cli import Denoiser, Detector, PksvdError, denoise, estimate_noise, inpaint
from pksvd_cli.volume.blocks import sample_regions
from pksvd_cli.volume.volume import Volume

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
    second_handle = zarr.open_array(tmp_path / "a.zarr", mode="r+")
    assert denoiser.apply(stored, out=second_handle) is second_handle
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


SLOW_PAN = np.array([data.camera()[100 + step // 4 :, 200:][:80, :80] for step in range(160)], np.float32)


@pytest.mark.parametrize("planes", [np.s_[13:14], np.s_[13:21], np.s_[30:]])
@pytest.mark.parametrize("is_large", [False, True])
def test_any_planes_of_a_stack_are_as_in_the_whole(planes, is_large, request):
    if is_large:
        request.getfixturevalue("small_blocks")
    stack = noisy(SLOW_PAN[:32])
    denoiser = Denoiser(SIGMA, preset="fast").fit(stack)
    assert np.array_equal(denoiser.apply(stack, planes), denoiser.apply(stack)[planes])


def unsampled_planes(stack):
    sampled = {plane for region in sample_regions(Volume.from_array(stack)) for plane in range(160)[region[0]]}
    first = next(start for start in range(160) if sampled.isdisjoint(range(start, start + 8)))
    return np.s_[first : first + 8]


@pytest.mark.parametrize(("usual", "missed"), [(8, 30), (25, 4)])
def test_planes_that_the_sample_missed_get_their_own_noise(usual, missed, small_blocks, monkeypatch):
    unit = np.random.default_rng(0).standard_normal(SLOW_PAN.shape, np.float32)
    stack = SLOW_PAN + usual * unit
    planes = unsampled_planes(stack)
    stack[planes] = (SLOW_PAN + missed * unit)[planes]
    in_blocks = Denoiser(preset="fast").fit(stack).apply(stack, planes)
    monkeypatch.undo()
    whole = Denoiser(preset="fast").fit(stack).apply(stack, planes)
    assert rms(in_blocks - SLOW_PAN[planes]) < 1.1 * rms(whole - SLOW_PAN[planes])


@pytest.mark.parametrize("options", [{"detector": Detector(1)}, {}])
def test_a_brighter_image_has_the_noise_that_the_curve_leads_to(options):
    rng = np.random.default_rng(0)
    dim = rng.poisson(GREY / 10).astype(np.float32)
    bright = rng.poisson(2 * GREY).astype(np.float32)
    reused = Denoiser(preset="fast", **options).fit(dim).apply(bright)
    assert rms(reused - 2 * GREY) < 1.1 * rms(denoise(bright, preset="fast", **options) - 2 * GREY)


def test_masks_and_maps_on_disk_are_read_by_region(small_blocks, tmp_path, monkeypatch):
    stack = noisy(PAN[:4])
    sigmas = np.full(stack.shape, SIGMA, np.float32)
    sigmas[:, :9] = 0
    expected = denoise(stack, noise=sigmas, preset="fast"), inpaint(stack, sigmas == 0, preset="paper")
    monkeypatch.setattr(zarr.Array, "__array__", None)
    assert np.array_equal(denoise(stack, noise=on_disk(sigmas, tmp_path / "s"), preset="fast"), expected[0])
    assert np.array_equal(inpaint(stack, on_disk(sigmas == 0, tmp_path / "m"), preset="paper"), expected[1])


def test_the_masked_pixels_of_a_dask_array_stay(monkeypatch):
    # Dask would take the folder of tests by this name for a library.
    monkeypatch.setitem(sys.modules, "sparse", None)
    import dask.array

    masked = np.ma.masked_array(noisy(GREY), GREY > 200)
    result = denoise(dask.array.from_array(masked, asarray=False), SIGMA, preset="fast")
    assert np.array_equal(result, denoise(masked, SIGMA, preset="fast").data)


def test_a_read_only_store_is_refused(tmp_path):
    on_disk(PAN, tmp_path / "a")
    with pytest.raises(PksvdError, match="read-only"):
        Denoiser(0).fit(PAN).apply(PAN, out=zarr.open_array(tmp_path / "a", mode="r"))
