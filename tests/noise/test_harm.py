"""Dense and regular pictures are not taken for noise."""

import numpy as np
import pytest
from dense_scenes import KINDS, dense_pair, random_field
from pictures import as_uint8, gain_in_db, grain, sample, with_noise
from scipy import ndimage

from pksvd_cli import denoise, estimate_noise
from pksvd_cli.metrics import psnr
from pksvd_cli.noise.model import Doubt

CLEAN = sample("camera_clean").astype(float)


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_is_never_further_from_the_truth_than_the_input(kind):
    for seed in range(20):
        noisy, clean = dense_pair(kind, np.random.default_rng([1, seed]))
        assert gain_in_db(clean, noisy, denoise(noisy, threads=1)) > -0.2, seed


def test_a_grain_that_is_all_of_the_picture_is_kept_unless_it_is_called_noise():
    noisy = 100 + grain((192, 192), 20, 0.8) + grain((192, 192), 2, 0, seed=1)
    model = estimate_noise(noisy)
    assert model.sigma < 2.3
    assert model.doubts == (Doubt.GRAIN,)
    assert "white" not in " ".join(model.describe())
    assert not model.as_dict()["white"]
    assert denoise(noisy).std() > 19
    assert denoise(noisy, noise="correlated").std() < 8


def test_what_three_bands_share_is_not_noise():
    rng = np.random.default_rng(0)
    stars = ndimage.gaussian_filter(rng.poisson(0.3, (160, 160)) * rng.lognormal(4, 1, (160, 160)), 0.5)
    clean = 300 + stars[..., None] * [0.5, 1, 2]
    noisy = rng.normal(clean, 2)
    assert gain_in_db(clean, noisy, denoise(noisy, channel_axis=-1)) > -0.1


@pytest.mark.parametrize("axis", [0, 1])
def test_strong_stripes_go_only_on_request(axis):
    stripes = np.expand_dims(np.random.default_rng(1).normal(0, 15, 256), axis)
    noisy = with_noise(CLEAN, 5) + stripes
    assert Doubt.STRIPES in estimate_noise(noisy).doubts
    assert gain_in_db(CLEAN + stripes, noisy, denoise(noisy)) > 0
    assert gain_in_db(CLEAN, noisy, denoise(noisy, remove_stripes=True)) > 5


def test_stripes_well_below_the_noise_go_unasked():
    noisy = with_noise(CLEAN, 20) + np.random.default_rng(1).normal(0, 10, (256, 1))
    model = estimate_noise(noisy)
    assert model.bands.rows.std() == pytest.approx(10, rel=0.3)
    assert not model.doubts


def test_strong_stripes_that_change_over_a_still_scene_go_unasked():
    clean = np.stack([CLEAN[64:192, 64:192]] * 6)
    noisy = with_noise(clean, 5) + np.random.default_rng(1).normal(0, 15, (6, 128, 1))
    assert gain_in_db(clean, noisy, denoise(noisy)) > 5


@pytest.mark.parametrize("brightness", [90, 150])
def test_a_patch_of_texture_in_a_photo_is_not_a_patch_of_noise(brightness):
    rng = np.random.default_rng(2)
    clean = np.array([160, 150, 140]) + 12 * random_field(rng, (384, 384, 1), (50, 50, 0))
    patch = np.s_[100:260, 100:260]
    clean[patch] = brightness + 12 * random_field(rng, (160, 160, 1), (0.8, 0.8, 0))
    noise = grain((384, 384, 1), 1.5, (0.7, 0.7, 0)) + grain(clean.shape, 0.8, (1.5, 1.5, 0), seed=1)
    noisy = as_uint8(clean + noise)
    result = denoise(noisy, channel_axis=-1)
    assert result[patch].std() > 0.95 * clean[patch].std()
    assert gain_in_db(clean[:90], noisy[:90], result[:90]) > 4


@pytest.mark.parametrize("kind", ["white", "photon"])
def test_noise_under_a_grain_is_measured_as_the_kind_that_the_user_names(kind):
    rng = np.random.default_rng(3)
    clean = np.linspace(200, 2000, 256) + 40 * random_field(rng, (256, 256), 1.2)
    noisy = rng.normal(clean, 10) if kind == "white" else 0.1 * rng.poisson(clean / 0.1)
    model = estimate_noise(noisy, noise=kind)
    assert model.is_white
    assert model.sigma == pytest.approx(np.std(noisy - clean), rel=0.15)
    assert model.channels[0].gain == (None if kind == "white" else pytest.approx(0.1, rel=0.25))


def test_a_matrix_of_low_rank_is_not_noise():
    clean = 100 * np.corrcoef(np.random.default_rng(1).standard_normal((192, 6)))
    noisy = with_noise(clean, 2)
    assert gain_in_db(clean, noisy, denoise(noisy)) > -0.2


@pytest.mark.parametrize("share", [0.02, 0.1])
def test_single_bad_columns_go_on_request(share):
    noisy = with_noise(CLEAN, 3) + 40 * (np.random.default_rng(1).random(256) < share)
    assert psnr(CLEAN, denoise(noisy, remove_stripes=True)) > 38


@pytest.mark.parametrize("read_noise", [1, 2.5, 4])
def test_grain_on_a_picture_goes_whatever_white_noise_lies_under_it(read_noise):
    clean = sample("cell_clean").astype(float)
    noisy = with_noise(clean, read_noise, seed=1) + grain(clean.shape, 10, 1)
    assert gain_in_db(clean, noisy, denoise(noisy)) > 3
