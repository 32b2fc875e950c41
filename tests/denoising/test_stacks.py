"""Planes that borrow from each other."""

import numpy as np
import pytest
from pictures import beads, gain_in_db, sample, with_noise
from scipy import ndimage
from skimage import data

from pksvd_cli import denoise, load_dictionary, save_dictionary
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.volumes import denoise_volume
from pksvd_cli.volume import tiles
from pksvd_cli.volume.volume import Volume

PHOTO = data.camera()[80:].astype(float)


def panned(step, planes=8, picture=PHOTO, side=96):
    return np.array([picture[step[0] * time :, 150 + step[1] * time :][:side, :side] for time in range(planes)])


def blobs(step):
    field = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((10 * step, 80, 80)), 3)
    return ndimage.gaussian_filter(120.0 * (field > 0), 0.7)[::step]


def lead(clean, sigma=25, **options):
    noisy = with_noise(clean, sigma)
    alone, together = (denoise(noisy, sigma, plane_by_plane=each, **options) for each in (True, False))
    return gain_in_db(clean, alone, together)


@pytest.mark.parametrize(
    ("clean", "least"),
    [
        (panned((0, 0)), 3.9),
        (panned((1, 2)), 3),
        (panned((7, -13)), 1),
        (panned((0, 0), 2), 1.2),
        (blobs(1), 1.5),
        (blobs(5), -0.01),
    ],
    ids=["still", "drifting", "fast", "two frames", "volume", "coarse steps"],
)
def test_planes_gain_from_their_neighbours(clean, least):
    assert lead(clean) > least


@pytest.mark.parametrize("options", [{"preset": "fast"}, {"trained": False}, {"method": "ksvd"}, {"method": "subksvd"}])
def test_so_they_do_with_other_settings(options):
    assert lead(panned((1, 2), 6), **options) > 2


def test_unrelated_pictures_and_repeated_planes_lose_nothing():
    pictures = np.array([PHOTO[top : top + 96, left : left + 96] for top in (0, 130, 260) for left in (100, 300)])
    assert lead(pictures) > -0.01
    repeated = np.stack([with_noise(pictures[0], 25)] * 4)
    assert np.array_equal(denoise(repeated, 25), denoise(repeated, 25, plane_by_plane=True))


def test_a_cut_and_a_stray_page_lose_nothing():
    clean = np.concatenate([panned((0, 1), 5), PHOTO[None, 300:396, 300:396], panned((1, 0), 3, PHOTO[140:])])
    noisy = with_noise(clean, 25)
    alone, together = (denoise(noisy, 25, plane_by_plane=each) for each in (True, False))
    gains = [gain_in_db(*planes) for planes in zip(clean, alone, together, strict=True)]
    assert abs(gains.pop(5)) < 0.05 and min(gains) > 1


@pytest.mark.parametrize(("growth", "least"), [(1.1, 2), (1.2, -0.05), (1.4, -0.05)])
def test_no_plane_loses_where_the_noise_grows_with_depth(growth, least):
    clean = panned((0, 0), 6, side=160)
    noisy = clean + with_noise(0 * clean, 10) * growth ** np.arange(6)[:, None, None]
    alone, together = (denoise(noisy, plane_by_plane=each) for each in (True, False))
    assert min(gain_in_db(*planes) for planes in zip(clean, alone, together, strict=True)) > least


def test_a_hyperstack_borrows_along_both_axes():
    clean = np.stack([blobs(1)[:6, :48, :48]] * 4)
    noisy = with_noise(clean, 25)
    along_z = np.array([denoise(each, 25) for each in noisy])
    along_t = np.stack([denoise(each, 25) for each in noisy.swapaxes(0, 1)], 1)
    assert min(gain_in_db(clean, one, denoise(noisy, 25)) for one in (along_z, along_t)) > 0.2


def test_a_colour_clip():
    assert lead(panned((1, 1), 5, data.astronaut()[60:].astype(float), 80), channel_axis=-1) > 2


def test_an_event_of_one_frame_stays_in_it():
    noisy = with_noise(np.stack([3 * beads(128)] * 11), 1)
    blob = 5 * np.exp(-np.square(np.indices((128, 128)) % 64 - 32).sum(axis=0) / 8)
    change = denoise(noisy + blob * (np.arange(11) == 5)[:, None, None], 1) - denoise(noisy, 1)
    heights = np.sum(change * blob, axis=(1, 2)) / np.sum(blob**2)
    assert heights[5] > 0.85 and np.delete(heights, 5).max() < 0.12


def test_tiles_and_threads(monkeypatch):
    clean = panned((0, 1), 24, side=140)
    noisy = with_noise(clean, 25)
    whole = denoise(noisy, 25, preset="fast", threads=1)
    assert np.array_equal(whole, denoise(noisy, 25, preset="fast", threads=3))
    monkeypatch.setattr(tiles, "TILE_VALUES", 8 * 130**2)
    assert gain_in_db(clean, whole, denoise(noisy, 25, preset="fast")) > -0.1


def test_atoms_that_span_planes_are_saved_and_serve_stacks_and_pictures(tmp_path):
    clean = blobs(1)
    noisy = with_noise(clean, 25)
    result = denoise_volume(Volume.from_array(noisy), DenoiseOptions(25))
    save_dictionary(result.dictionary, tmp_path / "a.npz")
    deep = load_dictionary(tmp_path / "a.npz")
    assert (deep.patch_depth, deep.patch_size, np.load(tmp_path / "a.npz")["format_version"]) == (4, 5, 2)
    flat = denoise_volume(Volume.from_array(noisy[0]), DenoiseOptions(25)).dictionary
    for dictionary, loss in ((deep, 0.05), (flat, 0.5)):
        assert gain_in_db(clean, result.volume.to_array(), denoise(noisy, 25, dictionary=dictionary)) > -loss
    for part in (np.s_[0], np.s_[:2]):
        assert gain_in_db(clean[part], noisy[part], denoise(noisy[part], 25, dictionary=deep)) > 7


def test_the_paper_preset_takes_each_plane_alone():
    noisy = with_noise(np.stack([sample("camera_clean")[:48, :48]] * 3), 25)
    assert np.array_equal(denoise(noisy, 25, preset="paper"), denoise(noisy, 25, preset="paper", plane_by_plane=True))
