"""Result types, no-data and the notes on them."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from imagecodecs import png_decode
from pictures import as_uint8, beads, gain_in_db, line_art, with_noise

SCENE = beads(128)
COUNTS = np.random.default_rng(0).poisson(SCENE + 0.05).astype(np.uint16)
QUICK = "--preset fast"
GDAL_NODATA_TAG = 42113


@pytest.mark.parametrize("saving", [{}, {"imagej": True}, {"ome": True}])
def test_a_photon_a_pixel_is_written_as_floats(pksvd, saving):
    tifffile.imwrite("a.tif", np.stack([COUNTS, COUNTS.T]), metadata={"axes": "TYX"}, **saving)
    assert "float32" in pksvd(f"denoise a.tif {QUICK}").err
    with tifffile.TiffFile("a_denoised.tif") as file:
        assert (file.series[0].dtype, file.series[0].axes) == (np.float32, "TYX")
        assert gain_in_db(SCENE + 0.05, COUNTS, file.asarray()[0]) > 11


@pytest.mark.parametrize("line", ["a.tif --dtype same -o b.tif", "a.tif -o b.png"])
def test_counts_that_stay_whole_keep_their_mean(pksvd, line):
    tifffile.imwrite("a.tif", COUNTS)
    pksvd(f"denoise {line} {QUICK}")
    result = iio.imread(line.split()[-1])
    assert result.dtype == np.uint16
    assert result.mean() == pytest.approx(COUNTS.mean(), rel=0.02)


def test_labels_stay_whole_numbers(pksvd):
    labels = (SCENE * 4).astype(np.uint8)
    tifffile.imwrite("a.tif", labels)
    pksvd(f"denoise a.tif {QUICK}")
    np.testing.assert_array_equal(tifffile.imread("a_denoised.tif"), labels, strict=True)


@pytest.mark.parametrize(("dtype", "name", "scale"), [("uint16", "png", 257), ("float32", "tif", 1)])
def test_a_deeper_result_shows_the_same_picture_and_scores_the_same(pksvd, image, dtype, name, scale):
    image("a.png", shape=(48, 56, 3))
    image("clean.png", sigma=0, shape=(48, 56, 3))
    line = f"denoise a.png --sigma 20 {QUICK} --reference clean.png --json"
    (plain,) = pksvd(f"{line} -o plain.png").records
    ran = pksvd(f"{line} --dtype {dtype} --residual r.tif --report r.html")
    written = Path(f"a_denoised.{name}")
    # Pillow would cut a 16-bit colour PNG to 8 bits.
    result = tifffile.imread(written) if name == "tif" else png_decode(written.read_bytes())
    assert result.dtype == dtype
    assert np.abs(result / scale - iio.imread("plain.png")).max() < 1
    assert ran.records[0]["psnr_after"] == pytest.approx(plain["psnr_after"], abs=0.2)
    assert tifffile.imread("r.tif").std() == pytest.approx(20 * scale, rel=0.1)
    assert ("257" in ran.err) == (scale == 257)


def test_a_type_that_would_lose_data_is_refused(refused, image):
    image("a.png")
    tifffile.imwrite("b.tif", SCENE.astype(np.float32))
    assert "float32" in refused("denoise a.png --dtype float32 -o a.jpg")
    assert "without loss" in refused("denoise b.tif --dtype uint16")


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(("dtype", "marker"), [(np.float32, -9999), (np.uint8, 60), (np.int16, 0)])
def test_no_data_comes_back_exactly_and_no_good_pixel_becomes_it(pksvd, dtype, marker, declared):
    background = 60 if dtype == np.uint8 else 0
    clean = background + 100 * SCENE
    noisy = with_noise(clean, 10).round().astype(dtype)
    noisy[np.random.default_rng(1).random(noisy.shape) < 0.05] = marker
    if declared:
        tifffile.imwrite("a.tif", noisy, extratags=[(GDAL_NODATA_TAG, "s", 0, str(marker), True)])
        pksvd(f"denoise a.tif {QUICK}")
    else:
        tifffile.imwrite("a.tif", noisy)
        pksvd(f"denoise a.tif {QUICK} --no-data {marker}")
    result = tifffile.imread("a_denoised.tif")
    assert np.array_equal(result == marker, noisy == marker)
    assert gain_in_db(clean, noisy, result, noisy != marker) > 9


def test_a_note_counts_the_outliers_and_the_option_removes_them(pksvd):
    noisy = with_noise(500 + 500 * SCENE, 20).astype(np.uint16)
    noisy[10:120:40, 17] = 30_000
    tifffile.imwrite("a.tif", noisy)
    note = pksvd(f"denoise a.tif {QUICK}").err
    assert "3 isolated pixels" in note
    assert "--remove-outliers" in note
    assert tifffile.imread("a_denoised.tif").max() == 30_000
    pksvd(f"denoise a.tif {QUICK} --remove-outliers --overwrite")
    assert tifffile.imread("a_denoised.tif").max() < 1100


def test_a_run_that_removes_next_to_nothing_says_what_to_try(pksvd):
    iio.imwrite("page.png", line_art())
    iio.imwrite("noisy.png", as_uint8(with_noise(50 + 100 * SCENE, 10)))
    assert "--sigma" in pksvd(f"denoise page.png {QUICK}").err
    assert pksvd(f"denoise noisy.png {QUICK}").err == ""


def test_untrained_changes_the_result(pksvd, image, files):
    image("a.png")
    pksvd("denoise a.png --sigma 20 -o out/trained.png")
    pksvd("denoise a.png --sigma 20 -o out/untrained.png --untrained")
    assert len(set(files("out").values())) == 2
