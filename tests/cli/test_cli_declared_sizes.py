"""Headers that declare far more than any file holds."""

import json
import struct
import tracemalloc
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import tifffile
import zarr
from astropy.io import fits

from pksvd_cli.errors import InputError
from pksvd_cli.files import images

SHAPE = (10**5, 10**5, 8, 8)
SMALL = np.ones((2, 8, 8), np.uint16)


def write_zarr():
    zarr.create_array("a.zarr", shape=SHAPE, chunks=(1, 1, 8, 8), dtype="u2")


def write_npy():
    with Path("a.npy").open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"shape": SHAPE, "descr": "<u2", "fortran_order": False})


def write_mrc():
    mrcfile.write("a.mrc", SMALL)
    content = Path("a.mrc").read_bytes()
    Path("a.mrc").write_bytes(content[:8] + struct.pack("<i", 2**31 - 1) + content[12:])


def write_fits():
    header = fits.PrimaryHDU(SMALL.astype(np.int16)).header
    header["NAXIS3"] = 10**10
    Path("a.fits").write_bytes(header.tostring().encode() + bytes(2880))


def write_shaped_tiff():
    tifffile.imwrite("a.tif", SMALL[0], description=json.dumps({"shape": SHAPE, "truncated": True}), metadata=None)


def write_imagej_tiff():
    description = f"ImageJ=1.54\nimages={10**10}\nslices={10**5}\nframes={10**5}\nhyperstack=true\n"
    tifffile.imwrite("a.tif", SMALL[0], description=description, metadata=None)


def write_ome_tiff():
    tifffile.imwrite("a.tif", SMALL, ome=True, metadata={"axes": "ZYX"})
    tifffile.tiffcomment("a.tif", tifffile.tiffcomment("a.tif").replace('SizeZ="2"', f'SizeZ="{10**10}"'))


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (write_zarr, "10,000,000,000 planes, above the limit of 100,000,000"),
        (write_npy, "10,000,000,000 planes, above the limit of 100,000,000"),
        (write_mrc, "2,147,483,647 planes, above the limit of 100,000,000"),
        (write_fits, "planes|cut short"),
        (write_shaped_tiff, "planes"),
        (write_imagej_tiff, "planes"),
        (write_ome_tiff, "planes"),
    ],
)
def test_billions_of_planes_are_refused_from_the_header(write, reason, refused):
    write()
    (path,) = Path().iterdir()
    refused(f"denoise {path}", code=1)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=reason):
            images.probe(path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"shape": (10**7, 30000, 30000), "chunks": (1, 30000, 30000)}, "values"),
        ({"shape": (30000, 30000), "chunks": (1, 1)}, "chunks"),
        ({"shape": (64, 64), "chunks": (1, 1), "shards": (2**20, 2**20)}, "chunks"),
    ],
)
def test_too_many_values_or_chunks_are_refused(options, reason, refused):
    zarr.create_array("a.zarr", dtype="u1", **options)
    assert f"{reason}, above the limit" in refused("denoise a.zarr", code=1)


def test_a_damaged_chunk_is_found_among_a_hundred_million():
    zarr.create_array("a.zarr", shape=(10**4, 10**4, 8, 8), chunks=(1, 1, 8, 8), dtype="u1", zarr_format=2)
    Path("a.zarr/9999.9998.0.0").write_bytes(b"not a chunk")
    with images.opened("a.zarr") as picture, pytest.raises(InputError, match=r"9999\.9998\.0\.0 is damaged"):
        picture.series[0].block((slice(9998, 10**4), slice(9997, 10**4), slice(0, 8), slice(0, 8)))
