"""A file that stays on disk gives what the same file gives in memory, with every option."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from skimage import data

from pksvd_cli import denoise
from pksvd_cli.files import images
from pksvd_cli.files.picture import Picture

CLEAN = np.array([data.camera()[100 + 2 * step :, 200 + step :][:150, :170] for step in range(6)], np.float32)
NOISY = np.random.default_rng(0).normal(CLEAN, 15).astype(np.float32)
BYTES = NOISY.round().clip(0, 255).astype(np.uint8)

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def both_ways(pksvd, monkeypatch, files):
    """Run a command in memory and then on disk, where nothing may load a whole file. Returns the record."""

    def run(line):
        records = []
        for folder in ("memory", "disk"):
            if folder == "disk":
                monkeypatch.setattr(images, "LARGEST_LOADED_BYTES", 0)
                monkeypatch.setattr(Picture, "loaded", None)
                monkeypatch.setattr(images, "read", None)
            (record,) = pksvd(f"{line.replace('OUT', folder)} --preset fast --json").records
            records.append({key: record[key] for key in record.keys() - {"seconds", "timings", "output"}})
        assert records[0] == records[1]
        assert files("memory") == files("disk") != {}
        return records[0]

    return run


def save(name, pixels, **options):
    tifffile.imwrite(name, pixels, **{"photometric": "minisblack"} | options)


def test_it_is_the_python_calls_result(both_ways):
    save("a.tif", NOISY)
    both_ways("denoise a.tif -o OUT/b.tif")
    assert np.array_equal(tifffile.imread("disk/b.tif"), denoise(NOISY, preset="fast"))


@pytest.mark.parametrize("extension", ["tif", "zarr", "npy", "mrc"])
def test_references_residuals_and_crops(both_ways, extension):
    save("a.tif", NOISY)
    save("clean.tif", CLEAN.reshape(2, 3, 150, 170))
    outputs = f"-o OUT/b.{extension} --residual OUT/r.{extension}"
    record = both_ways(f"denoise a.tif {outputs} --reference clean.tif --crop 9,20,150,100 --sigma 15")
    assert record["psnr_after"] > record["psnr_before"] + 8


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_colour_with_alpha_in_any_orientation(both_ways, orientation):
    alpha = np.full_like(BYTES, 255)
    alpha[:, :30, :50] = 0
    pixels = np.stack([BYTES, BYTES[::-1], BYTES[:, ::-1], alpha], axis=-1)[:3]
    save("a.tif", pixels, photometric="rgb", extrasamples=[2], extratags=[(274, "H", 1, orientation, False)])
    both_ways("denoise a.tif -o OUT/b.tif --residual OUT/r.tif --crop 3,5,140,130 --dtype uint16 --sigma 15")


def test_channels_between_the_axes_and_a_matched_reference(both_ways):
    for name, pixels in (("a.tif", BYTES), ("clean.tif", CLEAN / 3 + 7)):
        save(name, pixels[[0, 3, 1, 4, 1, 4, 2, 5]].reshape(2, 2, 2, 150, 170), metadata={"axes": "TCZYX"})
    record = both_ways("denoise a.tif -o OUT/b.tif --reference clean.tif --match-intensity --sigma 5%")
    assert record["psnr_after"] > record["psnr_before"] + 4


@pytest.mark.parametrize("planes", [np.s_[0], np.s_[:]])
def test_masks(both_ways, planes):
    mask = np.zeros(CLEAN.shape, np.uint8)
    mask[:, 40:42, 10:160] = 1
    save("a.tif", np.where(mask, 999, CLEAN))
    save("mask.tif", mask[planes])
    record = both_ways("inpaint a.tif --mask mask.tif -o OUT/b.tif")
    assert "1,800 pixels filled" in record["notes"]
    assert np.abs(tifffile.imread("disk/b.tif") - CLEAN)[mask > 0].mean() < 10


def test_a_blank_middle_does_not_decide_for_the_rest(both_ways):
    stack = np.zeros((6, 150, 900), np.float32)
    stack[..., :170] = NOISY
    save("a.tif", stack)
    both_ways("denoise a.tif -o OUT/b.tif --sigma 5%")
    assert np.std(tifffile.imread("disk/b.tif")[..., :170] - CLEAN) < 7


def test_a_report_shows_the_same_pictures(pksvd, monkeypatch):
    save("a.tif", BYTES)
    pictures = []
    for limit in (10**9, 0):
        monkeypatch.setattr(images, "LARGEST_LOADED_BYTES", limit)
        pksvd("denoise a.tif --preset fast --sigma 15 --overwrite --report r.html")
        pictures.append([text.split('"')[0] for text in Path("r.html").read_text().split("data:image/")[1:]])
    assert len(pictures[0]) > 6
    assert pictures[0] == pictures[1]


def test_estimate_and_learn_sample_the_whole_file(pksvd, monkeypatch):
    monkeypatch.setattr(images, "LARGEST_LOADED_BYTES", 0)
    save("a.tif", np.concatenate([NOISY, np.zeros((30, 150, 170), np.float32)]))
    assert json.loads(pksvd("estimate a.tif --json").out)["sigma"] == pytest.approx(15, rel=0.1)
    pksvd("learn a.tif -o atoms.npz --atoms 32 --iterations 1")
    assert np.load("atoms.npz")["sigma"] == pytest.approx(15, rel=0.1)
