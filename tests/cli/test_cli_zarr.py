"""OME-Zarr, and stacks that are denoised from disk."""

import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from pictures import beads, gain_in_db, with_noise
from zarr_samples import SCALES, ome_attributes, write_array, write_ome_zarr

from pksvd_cli.files import images

FAST = "--sigma 20 --preset fast"
CLEAN = np.broadcast_to(500 + 100 * beads(96)[:80], (1, 2, 18, 80, 96))
NOISY = with_noise(CLEAN, 20).round().astype(np.uint16)


@pytest.fixture(params=["in memory", "on disk"])
def either_way(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr(images, "LARGEST_LOADED_BYTES", 0)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_axes_scales_channels_and_labels_stay_and_the_pyramid_is_new(version, pksvd, files, either_way):
    write_ome_zarr("a.ome.zarr", NOISY, version)
    before = files("a.ome.zarr")
    (record,) = pksvd(f"denoise a.ome.zarr/ {FAST} --json").records
    old, new = (zarr.open_group(name, mode="r") for name in ("a.ome.zarr", "a_denoised.ome.zarr"))
    assert files("a.ome.zarr") == before
    assert sorted(path.name for path in Path().iterdir()) == ["a.ome.zarr", "a_denoised.ome.zarr"]
    assert new.attrs.asdict() == old.attrs.asdict()
    assert new["0"].metadata == old["0"].metadata
    assert gain_in_db(CLEAN, NOISY, new["0"][:]) > 15
    assert record["removed_rms"] == pytest.approx(20, rel=0.03)
    means = new["0"][:].reshape(1, 2, 18, 40, 2, 48, 2).mean(axis=(4, 6))
    assert np.abs(new["1"][:] - means).max() <= 0.5
    assert files("a_denoised.ome.zarr/labels") == files("a.ome.zarr/labels")


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"ome": True, "compression": "zlib"}, {"imagej": True, "truncate": True}]
)
def test_a_tiff_is_denoised_and_goes_to_zarr_and_back(options, pksvd, either_way):
    pixels = NOISY[0].swapaxes(0, 1)
    tifffile.imwrite("a.tif", pixels, metadata={"axes": "ZCYX"}, **options)
    pksvd(f"denoise a.tif {FAST}")
    with tifffile.TiffFile("a_denoised.tif") as file:
        assert file.series[0].axes == "ZCYX" and gain_in_db(CLEAN[0].swapaxes(0, 1), pixels, file.asarray()) > 15
    pksvd("denoise a.tif --sigma 0 -o b.zarr")
    assert np.array_equal(zarr.open_group("b.zarr")["0"][:], NOISY[0])
    assert [axis["name"] for axis in zarr.open_group("b.zarr").attrs["multiscales"][0]["axes"]] == list("czyx")
    pksvd("denoise b.zarr --sigma 0 -o c.tif --dtype float32")
    assert np.array_equal(tifffile.imread("c.tif"), NOISY[0].astype(np.float32))


def test_a_bare_array_with_shards_and_a_folder_of_them(pksvd, either_way):
    array = write_array("in/a.zarr", NOISY[0, 0], chunks=(3, 40, 48), shards=(6, 80, 48))
    pksvd(f"denoise in {FAST}")
    result = zarr.open_array("in_denoised/a.zarr")
    assert result.metadata == array.metadata and gain_in_db(CLEAN[0, 0], NOISY[0, 0], result[:]) > 15


def test_every_image_of_a_plate_is_denoised(pksvd):
    zarr.open_group("plate.zarr", mode="w", zarr_format=2).create_group("A").create_group("1")
    for field in "01":
        write_ome_zarr(f"plate.zarr/A/1/{field}", NOISY[:, :1, :4], "0.4")
    zarr.consolidate_metadata("plate.zarr")
    pksvd(f"denoise plate.zarr {FAST} --dtype float32")
    result = zarr.open_consolidated("plate_denoised.zarr")
    for field in "01":
        assert result[f"A/1/{field}/0"].dtype == np.float32
        assert gain_in_db(CLEAN[:, :1, :4], NOISY[:, :1, :4], result[f"A/1/{field}/0"][:]) > 12


def test_the_residual_of_a_plate_has_every_image(pksvd):
    zarr.open_group("plate.zarr", mode="w", zarr_format=2).create_group("A").create_group("1")
    noisy = NOISY[:, :1, :2]
    for field in "01":
        write_ome_zarr(f"plate.zarr/A/1/{field}", noisy, "0.4")
    pksvd(f"denoise plate.zarr {FAST} -o b.zarr --residual r.zarr")
    for field in "01":
        result = zarr.open_array(f"b.zarr/A/1/{field}/0")[:]
        np.testing.assert_array_equal(zarr.open_array(f"r.zarr/A/1/{field}/0")[:], noisy.astype(float) - result)


def test_a_turned_picture_keeps_its_stored_order_with_a_note(pksvd):
    tifffile.imwrite("a.tif", NOISY[0, 0, 0], extratags=[(274, "H", 1, 6)])
    assert "the orientation" in pksvd("denoise a.tif --sigma 0 -o b.zarr").err
    np.testing.assert_array_equal(zarr.open_array("b.zarr/0")[:], NOISY[0, 0, 0])


def test_a_crop_keeps_its_place(pksvd):
    write_ome_zarr("a.zarr", NOISY, "0.5")
    pksvd("denoise a.zarr --sigma 0 --crop 10,20,40,30 -o b.zarr")
    result = zarr.open_group("b.zarr")
    moves = ome_attributes(result)["multiscales"][0]["datasets"][1]["coordinateTransformations"][1]["translation"]
    assert moves == [0, 0, 0, 20 * SCALES[3], 10 * SCALES[4]] and result["1"].shape == (1, 2, 18, 15, 20)
    assert np.array_equal(result["0"][:], NOISY[..., 20:50, 10:50])


def test_a_missing_chunk_is_the_fill_value_and_a_damaged_one_is_named(pksvd, refused, either_way):
    write_ome_zarr("a.zarr", NOISY, "0.4")
    Path("a.zarr/0/0/1/2/1/0").unlink()
    pksvd(f"denoise a.zarr {FAST} -o b.zarr")
    assert not zarr.open_array("b.zarr/0")[0, 1, 12:, 40:, :48].any()
    Path("a.zarr/0/0/1/2/1/0").write_bytes(b"not a chunk")
    assert "the chunk 0/0/1/2/1/0 is damaged" in refused(f"denoise a.zarr {FAST}", code=1)
    assert sorted(path.name for path in Path().iterdir()) == ["a.zarr", "b.zarr"]


def test_only_an_earlier_result_is_replaced(pksvd, refused, image):
    write_ome_zarr("a.zarr", NOISY[:, :1, :2], "0.4")
    image("photos.zarr/a.png")
    pksvd("denoise a.zarr --sigma 0")
    assert "exists" in refused("denoise a.zarr --sigma 0")
    assert "is an input" in refused("denoise a.zarr --sigma 0 -o a.zarr --overwrite")
    assert "inside an input" in refused("denoise a.zarr --sigma 0 -o a.zarr/more.zarr")
    assert "holds an input" in refused("denoise a.zarr/0 --sigma 0 -o a.zarr --overwrite")
    assert "not a plain file" in refused("denoise a.zarr --sigma 0 -o photos.zarr --overwrite")
    assert pksvd("denoise a.zarr --sigma 0 --skip-existing --json").records[0]["status"] == "skipped"
    pksvd(f"denoise a.zarr {FAST} --overwrite")
    assert zarr.open_array("a_denoised.zarr/0")[:].std() < NOISY[:, :1, :2].std()
    assert sorted(path.name for path in Path().iterdir()) == ["a.zarr", "a_denoised.zarr", "photos.zarr"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_leaves_nothing_that_looks_whole(stop, start, pksvd, wait_until):
    write_ome_zarr("a.zarr", np.tile(NOISY[:, :1], (1, 1, 2, 8, 7)), "0.4", chunks=(1, 1, 6, 320, 336))
    process = start("denoise a.zarr --sigma 0")
    wait_until(lambda: list(Path().glob(".*partial/0/.zarray")))
    process.send_signal(getattr(signal, stop))
    process.wait()
    assert not list(Path().glob(".*partial/.zattrs")) and not Path("a_denoised.zarr").exists()
    if stop == "SIGKILL":
        pksvd("denoise a.zarr --sigma 0")
    assert not list(Path().glob(".*partial"))


def test_what_is_larger_than_memory_is_still_denoised_and_measured(pksvd, monkeypatch):
    write_ome_zarr("a.zarr", NOISY, "0.4")
    monkeypatch.setattr(images, "LARGEST_LOADED_BYTES", 0)
    monkeypatch.setattr("pksvd_cli.files.limits._SMALL_BYTES", 0)
    monkeypatch.setattr("pksvd_cli.files.limits.available_memory", lambda: 1000)
    pksvd(f"denoise a.zarr {FAST} --report r.html")
    ran = pksvd("estimate a.zarr --json")
    assert ran.records[0]["sigma"] == pytest.approx(20, rel=0.05)


@pytest.mark.parametrize(("inner", "name"), [("0/0", "s_0_0_denoised.zarr"), ("0", "s_0_denoised.zarr")])
def test_the_result_of_a_part_of_a_store_lies_beside_the_store(pksvd, files, inner, name):
    zarr.open_group("s.zarr", mode="w", zarr_format=2)
    write_ome_zarr("s.zarr/0", NOISY[:, :, :2], "0.4")
    before = files("s.zarr")
    pksvd(f"denoise s.zarr/{inner} --sigma 0")
    assert files("s.zarr") == before
    assert np.array_equal(images.read(name).series[0].pixels, NOISY[:, :, :2])
