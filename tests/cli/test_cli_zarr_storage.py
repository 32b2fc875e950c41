"""How Zarr arrays are stored: codecs, chunks and shards."""

import json
import os
import pickle
from pathlib import Path

import imagecodecs
import numcodecs
import numpy as np
import pytest
import zarr
from zarr_samples import PLANE, edit_json, files_in, values_at, write_array, write_labels, write_pyramid

from pksvd_cli.files import images
from pksvd_cli.files.codecs import zarr_storage

# What jzarr and n5-zarr both read, and bioformats2raw writes.
BLOSC = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0}


def compressor_at(path):
    return json.loads(Path(path, ".zarray").read_text())["compressor"]


def write_one_chunk(content, **description):
    zarr.create_array("a.zarr", shape=PLANE.shape, chunks=PLANE.shape, dtype="u1", zarr_format=2)
    edit_json("a.zarr/.zarray", **description)
    Path("a.zarr/0.0").write_bytes(content)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_a_new_store_is_compressed_with_blosc(pksvd):
    np.save("a.npy", np.tile(PLANE, (1, 5)))
    pksvd("denoise a.npy --sigma 0 -o b.zarr")
    assert [compressor_at(f"b.zarr/{level}") for level in "01"] == [BLOSC, BLOSC]


@pytest.mark.parametrize("codec", [numcodecs.Zlib(3), numcodecs.Blosc("zstd"), None])
def test_a_lossless_codec_stays_under_another_type(codec, pksvd):
    zarr.create_array("a.zarr", data=PLANE, zarr_format=2, compressors=codec, order="F")
    assert "Blosc" not in pksvd("denoise a.zarr --sigma 0 --dtype float32 -o b.zarr").err
    assert compressor_at("b.zarr") == compressor_at("a.zarr")
    assert np.array_equal(values_at("b.zarr"), PLANE)


@pytest.mark.parametrize("name", ["jpegxl", "jpeg2k", "jpeg", "png", "lzw"])
def test_the_codecs_of_imagecodecs_are_read_and_give_way_to_blosc(name, pksvd):
    content = getattr(imagecodecs, f"{name}_encode")(PLANE)
    write_one_chunk(content, compressor={"id": f"imagecodecs_{name}"})
    assert f"in place of imagecodecs_{name}" in pksvd("denoise a.zarr --sigma 0 -o b.zarr").err
    assert values_at("b.zarr").tobytes() == bytes(getattr(imagecodecs, f"{name}_decode")(content))
    assert compressor_at("b.zarr") == BLOSC


def test_the_codecs_of_imagecodecs_are_read_in_version_3(pksvd):
    from imagecodecs import zarr as codecs

    zarr.create_array("a.zarr", shape=PLANE.shape, chunks=PLANE.shape, dtype="u1")
    edit_json("a.zarr/zarr.json", codecs=[codecs.Jpeg2k().to_dict()])
    Path("a.zarr/c/0").mkdir(parents=True)
    Path("a.zarr/c/0/0").write_bytes(imagecodecs.jpeg2k_encode(PLANE))
    assert "in place of imagecodecs_jpeg2k" in pksvd("denoise a.zarr --sigma 0 -o b.zarr").err
    assert np.array_equal(values_at("b.zarr"), PLANE)


@pytest.mark.parametrize(
    "description",
    [
        {"compressor": {"id": "pickle"}},
        {"compressor": None, "filters": [{"id": "pickle"}]},
        {"compressor": {"id": "pickle"}, "filters": [{"id": "vlen-bytes"}], "dtype": "|O"},
    ],
)
def test_nothing_is_unpickled(description, refused):
    write_one_chunk(pickle.dumps(MakesAFolder()), **description)
    assert "pickled" in refused("denoise a.zarr", code=1)
    assert not Path("unpickled").exists()


def test_pickled_labels_are_copied_unread_and_never_cropped(pksvd, refused):
    write_pyramid("a.zarr", PLANE)
    write_labels("a.zarr", {"cells": PLANE})
    edit_json("a.zarr/labels/cells/0/.zarray", compressor={"id": "pickle"})
    Path("a.zarr/labels/cells/0/0/0").write_bytes(pickle.dumps(MakesAFolder()))
    assert "pickled" in refused("denoise a.zarr --sigma 0 --crop 0,0,8,8", code=1)
    pksvd("denoise a.zarr --sigma 0")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("loaded_bytes", [images.LARGEST_LOADED_BYTES, 0])
@pytest.mark.parametrize("most_values", [zarr_storage._MOST_CHUNK_VALUES, 600])
def test_shards_stay_however_large(most_values, loaded_bytes, pksvd, monkeypatch):
    monkeypatch.setattr(images, "LARGEST_LOADED_BYTES", loaded_bytes)
    monkeypatch.setattr(zarr_storage, "_MOST_CHUNK_VALUES", most_values)
    pixels = np.stack([np.roll(PLANE, shift) for shift in range(5)])[:, :45, :61]
    pixels[:, :8, 8:] = 0
    pixels[3:, :, 40:] = 0
    write_pyramid("a.zarr", pixels, "0.5", chunks=(1, 8, 8), shards=(3, 32, 40))
    pksvd("denoise a.zarr --sigma 0 -o b.zarr")
    assert np.array_equal(values_at("b.zarr/0"), pixels)
    np.testing.assert_allclose(
        values_at("b.zarr/1")[:, :22, :30], pixels[:, :44, :60].reshape(5, 22, 2, 30, 2).mean(axis=(2, 4)), atol=0.5
    )
    for level in "01":
        assert zarr.open_array(f"b.zarr/{level}").metadata == zarr.open_array(f"a.zarr/{level}").metadata
    assert {path.parts[1:] for path in files_in("b.zarr")} == {path.parts[1:] for path in files_in("a.zarr")}


def test_a_bare_array_keeps_a_large_shard_under_a_crop_and_another_type(pksvd):
    # zarr 3.1.0 takes minutes over a shard of 100,000 chunks.
    write_array("a.zarr", PLANE, chunks=(32, 512), shards=(8192, 4096))
    pksvd("denoise a.zarr --sigma 0 --crop 5,6,40,30 --dtype float32 -o b.zarr")
    assert zarr.open_array("b.zarr").shards == (8192, 4096)
    assert np.array_equal(values_at("b.zarr"), PLANE[6:36, 5:45])
    assert sorted(path.name for path in Path("b.zarr").iterdir()) == ["c", "zarr.json"]


def test_chunks_that_are_split_are_named(pksvd, monkeypatch):
    monkeypatch.setattr(zarr_storage, "_MOST_CHUNK_VALUES", 1000)
    zarr.create_array("a.zarr", data=PLANE, chunks=(48, 64))
    assert "chunks of 48×64 are too large to work on, and became 24×32" in pksvd("denoise a.zarr --sigma 0").err


def test_with_no_fill_value_every_chunk_is_written(pksvd):
    write_one_chunk(bytes(PLANE.size), compressor=None, fill_value=None)
    pksvd("denoise a.zarr --sigma 0 -o b.zarr")
    assert Path("b.zarr/0.0").read_bytes() == bytes(PLANE.size)
