"""Denoising with a known σ."""

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pictures import as_uint8, line_art, sample, terraces, with_noise

from pksvd_cli import Dictionary, PksvdError, denoise
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.preset_names import PRESET_NAMES
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.metrics import psnr
from pksvd_cli.volume import tiles
from pksvd_cli.volume.volume import Volume

CLEAN = sample("camera_clean")
NOISY = sample("camera_noisy")
SMALL = NOISY[60:156, 60:172]


@pytest.mark.parametrize(
    ("preset", "method", "floor"),
    [
        ("paper", "ksvd", 29.4),
        ("paper", "pksvd", 29.8),
        ("fast", "pksvd", 30.5),
        ("balanced", "pksvd", 30.7),
        ("best", "pksvd", 30.85),
    ],
)
def test_grey_quality(preset, method, floor):
    assert psnr(CLEAN, denoise(NOISY, 25, preset=preset, method=method)) > floor


def test_colour_is_better_than_its_channels_one_by_one():
    clean = sample("astronaut_clean")
    noisy = sample("astronaut_noisy")
    together = psnr(clean, denoise(noisy, 25, channel_axis=-1))
    apart = psnr(clean, np.stack([denoise(noisy[..., channel], 25) for channel in range(3)], axis=-1))
    assert together > max(apart + 0.8, 32.35)


@pytest.mark.parametrize("channels", [2, 5])
def test_any_number_of_channels_on_any_axis(channels):
    clean = np.stack([np.roll(CLEAN[:96, :128], 9 * shift, axis=1) for shift in range(channels)]).astype(float)
    noisy = with_noise(clean, 20)
    result = denoise(noisy, 20, channel_axis=0)
    assert psnr(clean, result) > 30
    assert np.array_equal(np.moveaxis(result, 0, 1), denoise(np.moveaxis(noisy, 0, 1), 20, channel_axis=1))


@pytest.mark.parametrize("sigma", [25, None])
def test_grey_saved_as_colour_gives_the_grey_result(sigma):
    result = denoise(np.dstack([SMALL] * 3), sigma, channel_axis=-1)
    assert np.array_equal(result, np.dstack([denoise(SMALL, sigma)] * 3))


@pytest.mark.parametrize("preset", PRESET_NAMES)
@pytest.mark.parametrize("sigma", [25, None])
def test_the_bytes_do_not_depend_on_the_thread_count(preset, sigma):
    noisy = with_noise(sample("astronaut_clean")[:150, :160], 25)
    one, many = (denoise(noisy, sigma, preset=preset, channel_axis=-1, threads=threads) for threads in (1, 5))
    assert one.tobytes() == many.tobytes()


def test_the_seed_matters_and_the_input_is_untouched():
    noisy = SMALL.astype(np.float32)
    noisy.flags.writeable = False
    assert not np.array_equal(denoise(noisy, 25, seed=1), denoise(noisy, 25, seed=2))


@pytest.mark.parametrize(("preset", "tolerance"), [("paper", 1e-3), ("fast", 0.5), ("balanced", 0.5)])
def test_tiles_leave_no_seam(preset, tolerance, monkeypatch):
    noisy = with_noise(CLEAN, 25)
    whole = denoise(noisy, 25, preset=preset)
    monkeypatch.setattr(tiles, "TILE_VALUES", 3 * 128**2)
    tiled = denoise(noisy, 25, preset=preset)
    seam = np.s_[126:130]
    # The error that is left is about 8 grey levels.
    assert max(np.std((tiled - whole)[seam]), np.std((tiled - whole)[:, seam])) < 3 * tolerance
    assert psnr(CLEAN, tiled) == pytest.approx(psnr(CLEAN, whole), abs=0.02)
    in_place = Volume.from_array(noisy.copy())
    denoise_volume(in_place, DenoiseOptions(25, preset=preset), out=in_place)
    assert np.array_equal(in_place.to_array(), tiled)


@pytest.mark.parametrize("preset", PRESET_NAMES)
@pytest.mark.parametrize("sigma", [10, None])
@pytest.mark.parametrize("shape", [(1, 1), (7, 7), (8, 8), (8, 500), (300, 1), (9, 21)])
def test_awkward_shapes(shape, sigma, preset):
    noisy = with_noise(np.full(shape, 100.0), 10)
    result = denoise(noisy, sigma, preset=preset)
    assert result.shape == shape
    assert np.std(result) <= np.std(noisy) * (0.5 if sigma and min(shape) > 1 else 1.001)


@pytest.mark.parametrize("preset", PRESET_NAMES)
@pytest.mark.parametrize("sigma", [25, None])
def test_constant_and_half_saturated_images(preset, sigma):
    for constant in (np.full((40, 50), 0.37), np.zeros((40, 50), np.uint8)):
        assert np.array_equal(denoise(constant, sigma, preset=preset), constant)
    half = NOISY[:128].copy()
    half[:, 128:] = 255
    result = denoise(half, sigma, preset=preset)
    assert (result[:, 150:] == 255).all()
    assert psnr(CLEAN[:128, :120], result[:, :120]) > 28


@pytest.mark.parametrize("sigma", [25, None])
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("u2", 257, 0),
        (">u2", 16, 0),
        ("i2", 100, -9000),
        ("f4", 1 / 255, 0),
        ("f8", 1e-6, -1e-4),
        ("f8", 1e9, 0),
    ],
)
def test_the_container_does_not_matter(dtype, scale, offset, sigma):
    expected = denoise(SMALL, sigma, dtype="float64")
    stored = (SMALL * float(scale) + offset).astype(dtype)
    result = denoise(stored, sigma and sigma * scale)
    assert result.dtype == np.dtype(dtype)
    assert np.abs((result.astype(float) - offset) / scale - expected).max() < 0.05 + (dtype[-2] in "ui") / scale
    assert np.abs(denoise(SMALL, sigma) - expected).max() < 1


@pytest.mark.parametrize("sigma", [25, None])
@pytest.mark.parametrize("base", [np.int64(2**60), np.int64(-(2**63)), np.uint64(2**64 - 256)])
def test_integers_too_large_for_float64_keep_every_digit(base, sigma):
    result = denoise(SMALL.astype(base.dtype) + base, sigma)
    assert result.dtype == base.dtype
    assert np.abs((result - base).astype(float) - denoise(SMALL, sigma, dtype="float64")).max() < 1.1


def test_memory_grows_no_faster_than_the_channels():
    noisy = np.random.default_rng(0).standard_normal((32, 32, 800), np.float32) + SMALL[:32, :32, None] / 10
    denoise(noisy[..., :4], 1, channel_axis=-1, preset="fast")
    tracemalloc.start()
    denoise(noisy, 1, channel_axis=-1, preset="fast", threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * noisy.nbytes


def test_floats_are_not_clipped_and_integers_do_not_wrap():
    clean = terraces([-50, 0, 255, 400], 32)
    result = denoise(with_noise(clean, 10), 10)
    assert np.abs(result - clean).mean() < 1
    result = denoise(as_uint8(with_noise(clean, 10)), 10)
    assert np.abs(result - clean.clip(0, 255)).max() < 20


@pytest.mark.parametrize("sigma", [25, None])
def test_nan_and_infinite_pixels_stay_and_do_not_spread(sigma):
    noisy = with_noise(CLEAN, 25).astype(np.float32)
    expected = denoise(noisy, sigma)
    noisy[::17, ::13] = np.nan
    noisy[100:140, :90] = np.nan
    noisy[5, 5] = np.inf
    noisy[9, 200] = -np.inf
    result = denoise(noisy, sigma)
    known = np.isfinite(noisy)
    np.testing.assert_array_equal(result[~known], noisy[~known])
    assert psnr(CLEAN[known][None], result[known][None]) > psnr(CLEAN[known][None], expected[known][None]) - 0.2
    assert np.isfinite(result[known]).all()
    assert np.isnan(denoise(np.full((20, 20), np.nan), sigma)).all()


@pytest.mark.parametrize("sigma", [25, None])
@pytest.mark.parametrize("outlier", [-3.4e38, 1e6])
def test_a_no_data_value_does_not_spoil_the_rest(sigma, outlier):
    noisy = with_noise(CLEAN, 25).astype(np.float32)
    expected = psnr(CLEAN[:, 60:], denoise(noisy, sigma)[:, 60:])
    noisy[:, :30] = noisy[7, 35] = outlier
    result = denoise(noisy, sigma)
    np.testing.assert_allclose(result[:, :30], outlier, rtol=1e-4)
    assert psnr(CLEAN[:, 60:], result[:, 60:]) > expected - 0.2


def test_hidden_pixels_do_not_bleed():
    hidden = np.zeros((*SMALL.shape, 1), bool)
    hidden[20:60, 30:80] = True
    volumes = [Volume(np.where(hidden, colour, SMALL[..., None]), missing=hidden) for colour in (0, 255)]
    dark, light = (denoise_volume(volume, DenoiseOptions(25)).volume.values for volume in volumes)
    assert np.array_equal(dark[~hidden], light[~hidden])
    assert (dark[hidden] == 0).all() and (light[hidden] == 255).all()


def test_clipping_leaves_no_bias():
    clean = terraces([4, 20, 235, 251], 96)
    result = denoise(as_uint8(with_noise(clean, 40)), 40)
    means = result.reshape(2, 96, 2, 96)[:, 8:-8, :, 8:-8].mean(axis=(1, 3))
    # The noisy file's own means are 18, 28, 227 and 237.
    np.testing.assert_allclose(means.ravel(), [4, 20, 235, 251], atol=2)


@pytest.mark.parametrize("preset", ["fast", "balanced", "best"])
@pytest.mark.parametrize("sigma", [0.5, 2, 5])
def test_text_and_line_art_improve_at_small_sigma(preset, sigma):
    clean = line_art(128).astype(float)
    noisy = with_noise(clean, sigma)
    result = denoise(noisy, sigma, preset=preset)
    assert psnr(clean, result) > psnr(clean, noisy) + 1.5
    assert np.abs(result - clean).max() < 6 * sigma


def test_strength_sets_how_much_is_removed():
    noisy = with_noise(CLEAN[:128], 15)
    removed = [np.std(noisy - denoise(noisy, 15, strength=strength)) for strength in (0, 0.5, 1, 1.5)]
    assert removed[0] == 0 and removed[1] == pytest.approx(removed[2] / 2) and removed[3] > removed[2]
    assert np.array_equal(denoise(noisy, 0), noisy)


def test_a_crop_previews_the_full_result():
    whole = denoise(NOISY, 25)[70:150, 100:200].astype(float)
    crop = denoise_volume(Volume.from_array(NOISY), DenoiseOptions(25), region=np.s_[70:150, 100:200]).volume
    assert np.std(crop.to_array() - whole) < 1


def test_a_stack_is_denoised_plane_by_plane():
    clean = CLEAN.reshape(2, 128, 2, 128).swapaxes(1, 2).astype(float)
    noisy = with_noise(clean, 20)
    result = denoise(noisy, 20, threads=3)
    assert np.array_equal(result, denoise(noisy, 20, threads=1))
    assert all(psnr(clean[index], result[index]) > 28 for index in np.ndindex(2, 2))


def test_a_dictionary_serves_another_sigma_depth_and_channel_count():
    dictionary = denoise_volume(Volume.from_array(NOISY), DenoiseOptions(25, preset="paper")).dictionary
    assert dictionary.sigma == 25 and dictionary.size == 256
    clean = sample("astronaut_clean")[:128] * 257.0
    noisy = with_noise(clean, 2570)
    own, borrowed = (
        psnr(clean, denoise(noisy, 2570, channel_axis=-1, preset="paper", dictionary=each), 65535)
        for each in (None, dictionary)
    )
    assert borrowed > own - 1


@pytest.mark.parametrize("preset", PRESET_NAMES)
def test_the_dictionary_that_is_given_is_the_one_that_codes(preset):
    learned = denoise_volume(Volume.from_array(SMALL), DenoiseOptions(25, preset="paper")).dictionary
    checkerboard = Dictionary([np.indices((8, 8)).sum(axis=0).ravel() % 2])
    good, poor = (denoise(SMALL, 25, preset=preset, dictionary=each) for each in (learned, checkerboard))
    assert psnr(CLEAN[60:156, 60:172], good) > psnr(CLEAN[60:156, 60:172], poor) + (3 if preset == "paper" else 0.05)


@pytest.mark.parametrize("side", [2, 5, 12])
def test_any_square_atoms_can_be_given(side):
    dictionary = Dictionary(np.random.default_rng(0).random((3 * side * side, side * side)))
    assert psnr(CLEAN[60:156, 60:172], denoise(SMALL, 25, dictionary=dictionary)) > 25


def run_small(_=None):
    return denoise(SMALL, 25, preset="fast", threads=2).tobytes()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_from_threads_and_after_fork():
    expected = run_small()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(run_small, range(4))) == {expected}
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(run_small).get(60) == expected


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (SMALL, {"sigma": -1}, "sigma"),
        (SMALL, {"sigma": np.nan}, "sigma"),
        (SMALL, {"preset": "slow"}, "preset"),
        (SMALL, {"threads": 0}, "threads"),
        (SMALL, {"channel_axis": 0}, "height and a width"),
        (SMALL, {"dictionary": Dictionary(np.eye(20))}, "not for images"),
        (SMALL, {"noise": np.ones(5)}, "image's shape"),
        (SMALL, {"noise": -np.ones(SMALL.shape)}, "0 or more"),
        (SMALL, {"noise": 5, "sigma": 5}, "only one"),
        (SMALL, {"dtype": "int8"}, "dtype"),
        (SMALL - 300.0, {"dtype": np.uint16}, "without loss"),
        (np.ones((9, 9, 3)), {}, "channel_axis"),
        (np.ones((9, 9), complex), {}, "real numbers"),
        (np.ones((0, 9)), {}, "shape"),
        (SMALL * 1e200, {}, "rescale"),
        (SMALL * 1e-200, {"sigma": 25e-200}, "rescale"),
    ],
)
def test_bad_input_is_named(image, options, message):
    with pytest.raises(PksvdError, match=message):
        denoise(image, **options)
