"""The formats that rest on extras, from the command line."""

import sys
from pathlib import Path

import imageio.v3 as iio
import mrcfile
import numpy as np
import pillow_heif
import pytest
import tifffile
from astropy.io import fits
from PIL import Image
from raw_samples import BAYER, developed, dng_bytes, exposed, filtered, light, makers_bytes, sensor_values

from pksvd_cli.metrics import psnr

MOSAIC = filtered(light(144), BAYER)


@pytest.fixture
def inputs(image):
    """One noisy file of each format. Returns the clean values of the FITS and the MRC file."""
    clean = image("clean.png", sigma=0, shape=(64, 64)).astype(np.float32)
    noisy = np.random.default_rng(0).normal(clean, 15, (4, 64, 64)).astype(np.float32)
    fits.writeto("sky.fits", noisy[0], fits.Header({"CRPIX1": 12.5}))
    mrcfile.write("tomogram.mrc", noisy, voxel_size=2.5)
    pillow_heif.from_pillow(Image.fromarray(image("a.png", shape=(64, 64, 3)))).save("phone.heic", quality=90)
    Path("shot.dng").write_bytes(dng_bytes(exposed(MOSAIC, 200)))
    Path("nikon.nef").write_bytes(makers_bytes(exposed(MOSAIC, 200), "NIKON CORPORATION", "NIKON D750"))
    return clean


def test_each_is_denoised_with_no_options(pksvd, inputs):
    pksvd("denoise sky.fits tomogram.mrc phone.heic shot.dng nikon.nef --report r.html")
    values, header = fits.getdata("sky_denoised.fits", header=True)
    assert np.std(values - inputs) < 4
    assert header["CRPIX1"] == 12.5 and "pksvd" in str(header["HISTORY"])
    with mrcfile.open("tomogram_denoised.mrc") as volume:
        assert np.std(volume.data - inputs) < 3 and volume.voxel_size.x == 2.5
    assert iio.imread("phone_denoised.jpg")[50:, :20, 1].std() < 9
    clean = developed(dng_bytes(exposed(MOSAIC)))
    before, after = (psnr(clean, developed(Path(name).read_bytes())) for name in ("shot.dng", "shot_denoised.dng"))
    assert after > before + 4
    # The NEF holds the same values in another orientation, and is denoised upright.
    shot, nikon = (sensor_values(Path(f"{name}_denoised.dng").read_bytes()) for name in ("shot", "nikon"))
    assert np.std(shot - nikon.astype(float)) < 0.2 * np.std(shot - exposed(MOSAIC, 200).astype(float))


def test_sigma_0_changes_no_value(pksvd, inputs):
    pksvd("denoise sky.fits tomogram.mrc shot.dng --sigma 0 -o out")
    readers = {
        "sky.fits": fits.getdata,
        "tomogram.mrc": mrcfile.read,
        "shot.dng": lambda p: sensor_values(p.read_bytes()),
    }
    for name, read in readers.items():
        np.testing.assert_array_equal(read(Path("out", name)), read(Path(name)), strict=True)


@pytest.mark.parametrize(("crop", "region"), [("", np.s_[:]), ("--crop 8,4,40,32", np.s_[28:60, 8:48])])
def test_a_fits_residual_keeps_the_row_order_and_the_coordinates(pksvd, image, crop, region):
    noisy = image("a.png", shape=(64, 64)).astype(np.uint16)
    fits.writeto("sky.fits", noisy, fits.Header({"ROWORDER": "BOTTOM-UP", "CRPIX1": 12.5, "CRPIX2": 40.5}))
    pksvd(f"denoise sky.fits --sigma 20 --preset fast -o result.fits --residual removed.fits {crop}")
    result, result_header = fits.getdata("result.fits", header=True)
    removed, header = fits.getdata("removed.fits", header=True)
    assert removed.std() > 5
    np.testing.assert_array_equal(result + removed, noisy[region])
    for card in ("ROWORDER", "CRPIX1", "CRPIX2"):
        assert header[card] == result_header[card]


def test_a_residual_in_another_format_is_turned_upright_like_the_result(pksvd, image):
    noisy = image("a.png", shape=(64, 64)).astype(np.uint16)
    fits.writeto("sky.fits", noisy, fits.Header({"ROWORDER": "BOTTOM-UP"}))
    pksvd("denoise sky.fits --sigma 20 --preset fast -o result.tif --residual removed.tif")
    np.testing.assert_array_equal(tifffile.imread("result.tif") + tifffile.imread("removed.tif"), noisy[::-1])


def test_a_fits_residual_of_an_mrc_file_claims_no_row_order(pksvd, image):
    mrcfile.write("a.mrc", image("a.png", shape=(64, 64)).astype(np.float32))
    pksvd("denoise a.mrc --sigma 20 --preset fast -o result.fits --residual removed.fits")
    assert "ROWORDER" not in fits.getheader("result.fits")
    assert "ROWORDER" not in fits.getheader("removed.fits")


def test_a_raw_file_is_developed_on_request(pksvd, inputs):
    pksvd("denoise shot.dng --format jpg --preset fast")
    assert iio.imread("shot_denoised.jpg").shape == (132, 132, 3)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("sky.fits", "astropy", "fits"),
        ("tomogram.mrc", "mrcfile", "mrc"),
        ("phone.heic", "pillow_heif", "heic"),
        ("shot.dng", "rawpy", "raw"),
        ("nikon.nef", "rawpy", "raw"),
    ],
)
def test_a_missing_extra_gets_its_install_command(name, module, extra, inputs, refused, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in refused("denoise", name, code=1)


@pytest.mark.parametrize("name", ["sky.fits", "tomogram.mrc", "phone.heic", "shot.dng"])
def test_half_a_file_is_refused(name, inputs, refused):
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: len(content) // 2])
    assert f"{name}: damaged" in refused("denoise", name, code=1)
