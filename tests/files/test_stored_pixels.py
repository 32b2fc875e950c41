"""Pixels that stay on disk: opening them, and writing them a region at a time."""

import gzip
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from file_samples import camera_exif, npy_bytes, pillow_bytes

from pksvd_cli.errors import InputError
from pksvd_cli.files import images
from pksvd_cli.files.formats import NPY
from pksvd_cli.files.layout import Layout, plain_colour
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.series import Series
from pksvd_cli.files.stored import Computed

STACK = np.random.default_rng(0).integers(0, 4000, (5, 20, 30), np.uint16)


@pytest.fixture
def always_stored(monkeypatch):
    monkeypatch.setattr(images, "LARGEST_LOADED_BYTES", 0)


def saved(folder, extension, pixels=STACK):
    path = folder / f"a.{extension}"
    images.write(Picture(NPY, [Series(pixels.copy(), Layout(pixels.shape, "ZYX", pixels.dtype))]), path)
    return path


def content_of(path):
    files = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
    return {each.relative_to(path): each.read_bytes() for each in files}


def test_a_small_file_is_loaded(tmp_path):
    with images.opened(saved(tmp_path, "tif")) as picture:
        assert not picture.is_stored


@pytest.mark.parametrize("extension", ["tif", "zarr", "npy", "mrc"])
def test_a_large_file_stays_on_disk(extension, tmp_path, always_stored):
    with images.opened(saved(tmp_path, extension)) as picture:
        stored = picture.series[0].stored
        for region in (np.s_[1:4, 3:9, 7:30], np.s_[0:5, 0:20, 0:30], np.s_[4:5, 2:3, 0:30]):
            np.testing.assert_array_equal(stored.read(region), STACK[region])


@pytest.mark.parametrize("dtype", ["<f4", ">i2", "?"])
@pytest.mark.parametrize("region", [np.s_[0:3, 0:4, 0:20000], np.s_[1:3, 1:3, 5:19000], np.s_[0:2, 2:4, 9000:9010]])
def test_any_region_of_a_numpy_file_is_read(dtype, region, always_stored):
    pixels = np.random.default_rng(0).integers(0, 3, (3, 4, 20000)).astype(dtype)
    with images.opened(npy_bytes(pixels)) as picture:
        values = picture.series[0].stored.read(region)
    assert values.dtype.isnative
    np.testing.assert_array_equal(values, pixels[region])


@pytest.mark.parametrize(
    "content", [npy_bytes(np.asfortranarray(STACK)), gzip.compress(npy_bytes(STACK))], ids=["fortran", "gzip"]
)
def test_a_file_whose_planes_cannot_be_reached_is_loaded(content, always_stored):
    with images.opened(content) as picture:
        np.testing.assert_array_equal(picture.series[0].pixels, STACK)


@pytest.mark.parametrize("extension", ["npy", "mrc"])
def test_a_file_that_is_cut_short_is_refused_when_it_is_opened(extension, tmp_path, always_stored):
    content = saved(tmp_path, extension).read_bytes()[:-1]
    with pytest.raises(InputError, match="cut short"), images.opened(content):
        pass


def test_a_zarr_series_can_be_read_in_another_process(tmp_path, always_stored):
    path = saved(tmp_path, "zarr")
    assert images.probe(path).shareable
    assert not images.probe(saved(tmp_path, "tif")).shareable
    with images.opened(path) as picture:
        pickled = pickle.dumps(picture.series[0])
    np.testing.assert_array_equal(pickle.loads(pickled).loaded().pixels, STACK)


@pytest.mark.parametrize(("greatest", "maximum"), [(4095, 4095), (4096, None)])
def test_a_declared_depth_that_the_values_exceed_is_dropped(greatest, maximum, tmp_path, always_stored):
    pixels = STACK.copy()
    pixels[-1, -1, -1] = greatest
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata={"axes": "ZYX", "SignificantBits": 12})
    with images.opened(tmp_path / "a.ome.tif") as picture:
        assert picture.is_stored
        assert picture.series[0].layout.maximum == maximum


def test_a_damaged_page_is_a_clear_error(tmp_path, always_stored):
    path = saved(tmp_path, "tif")
    with tifffile.TiffFile(path) as file:
        offset = file.pages[3].dataoffsets[0]
    content = bytearray(path.read_bytes())
    content[offset : offset + 40] = bytes(40)
    path.write_bytes(content)
    with images.opened(path) as picture, pytest.raises(InputError, match="damaged"):
        picture.loaded()


@pytest.mark.parametrize(
    ("extension", "axes", "changes"),
    [
        *[(extension, "ZYX", {}) for extension in ("tif", "zarr", "npy", "mrc", "fits")],
        *[(extension, "ZYX", {"maximum": 1023}) for extension in ("tif", "zarr", "npy", "mrc")],
        *[("mrc", "ZYX", {"orientation": orientation}) for orientation in range(2, 9)],
        *[(extension, "YXZ", {}) for extension in ("tif", "zarr", "mrc")],
        *[(extension, "SYX", {}) for extension in ("tif", "zarr", "npy", "png")],
        ("npy", "ZYX", {"orientation": 6}),
    ],
)
def test_stored_pixels_give_the_file_that_they_give_from_memory(extension, axes, changes, tmp_path):
    pixels = STACK[:3]
    layout = Layout(pixels.shape, axes, pixels.dtype, plain_colour(3 if "S" in axes else 1), **changes)
    in_memory = Series(pixels.copy(), layout, Metadata(history="Denoised"))
    on_disk = in_memory.with_pixels(Computed(pixels.shape, (1, 8, 8), pixels.dtype, pixels.__getitem__))
    expected = images.write(Picture(NPY, [in_memory]), tmp_path / f"a.{extension}")
    assert images.write(Picture(NPY, [on_disk]), tmp_path / f"b.{extension}") == expected
    assert content_of(tmp_path / f"b.{extension}") == content_of(tmp_path / f"a.{extension}")


@pytest.mark.parametrize("extension", ["tif", "zarr", "npy", "mrc"])
def test_stored_pixels_are_written_in_bounded_memory(extension, tmp_path):
    zeros = np.broadcast_to(np.float32(0), (600, 256, 256))
    stored = Computed(zeros.shape, (1, 256, 256), zeros.dtype, lambda region: zeros[region].copy())
    series = replace(Series(zeros, Layout(zeros.shape, "ZYX", zeros.dtype)), pixels=stored)
    saved(tmp_path, extension)  # This imports the codec.
    tracemalloc.start()
    try:
        images.write(Picture(NPY, [series]), tmp_path / f"b.{extension}")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < zeros.nbytes / 2


def test_stored_pixels_keep_their_exif_in_a_tiff():
    picture = images.read(pillow_bytes(STACK[0], "PNG", exif=camera_exif()))
    (series,) = picture.series
    stored = Computed(series.layout.shape, (8, 8), series.layout.dtype, series.pixels.__getitem__)
    assert images.encode(picture.with_series([series.with_pixels(stored)]), "tif") == images.encode(picture, "tif")
