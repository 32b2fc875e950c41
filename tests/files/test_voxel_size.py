"""The voxel size goes from one format to another."""

from itertools import permutations

import mrcfile
import numpy as np
import pytest
import tifffile
import zarr

from pksvd_cli.files import images
from pksvd_cli.files.formats import format_for_extension
from pksvd_cli.files.residual import residual

STACK = np.random.default_rng(0).integers(0, 4000, (5, 20, 30), np.uint16)
MICROMETRES = {"Z": 2.0, "Y": 0.5, "X": 0.25}
PER_MICROMETRE = {"micrometer": 1, "angstrom": 1e4}


def make(path):
    """By each format's own library."""
    z, y, x = MICROMETRES.values()
    if path.name.endswith(".ome.tif"):
        tifffile.imwrite(
            path, STACK, metadata={"axes": "ZYX", **{f"PhysicalSize{k}": v for k, v in MICROMETRES.items()}}
        )
    elif path.suffix == ".tif":
        fields = {"axes": "ZYX", "unit": "um", "spacing": z}
        tifffile.imwrite(path, STACK, imagej=True, resolution=(1 / x, 1 / y), metadata=fields)
    elif path.suffix == ".mrc":
        mrcfile.write(path, STACK, voxel_size=(x * 1e4, y * 1e4, z * 1e4))
    else:
        group = zarr.open_group(path, mode="w", zarr_format=2)
        group.create_array("0", data=STACK)
        axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
        level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [z, y, x]}]}
        group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level]}]
    return path


def micrometres_in(path):
    spacing = images.read(path).series[0].metadata.spacing
    return {axis: size / PER_MICROMETRE[unit] for axis, (size, unit) in spacing.items()}


@pytest.mark.parametrize(("source", "target"), list(permutations(["tif", "ome.tif", "zarr", "mrc"], 2)))
def test_it_is_kept(source, target, tmp_path):
    path = make(tmp_path / f"a.{source}")
    assert micrometres_in(path) == pytest.approx(MICROMETRES)
    notes = images.write(images.read(path), tmp_path / f"b.{target}")
    assert micrometres_in(tmp_path / f"b.{target}") == pytest.approx(MICROMETRES)
    np.testing.assert_array_equal(images.read(tmp_path / f"b.{target}").series[0].pixels, STACK)
    assert "voxel size" not in " ".join(notes)


def test_other_programs_see_it(tmp_path):
    picture = images.read(make(tmp_path / "a.tif"))
    images.write(picture, tmp_path / "b.mrc")
    images.write(picture, tmp_path / "b.zarr")
    with mrcfile.open(tmp_path / "b.mrc") as file:
        assert file.voxel_size.tolist() == (2500, 5000, 20000)
    (multiscale,) = zarr.open_group(tmp_path / "b.zarr").attrs["multiscales"]
    assert multiscale["datasets"][0]["coordinateTransformations"] == [{"type": "scale", "scale": [2, 0.5, 0.25]}]
    assert {axis["unit"] for axis in multiscale["axes"]} == {"micrometer"}


@pytest.mark.parametrize("extension", ["tif", "zarr", "mrc"])
def test_a_residual_has_it(extension, tmp_path):
    picture = images.read(make(tmp_path / f"a.{extension}"))
    images.write(residual(picture, picture, format_for_extension(extension)), tmp_path / f"b.{extension}")
    assert micrometres_in(tmp_path / f"b.{extension}") == pytest.approx(MICROMETRES)


def test_a_format_with_no_place_for_it_says_so(tmp_path):
    (note,) = images.write(images.read(make(tmp_path / "a.mrc")), tmp_path / "b.npy")
    assert "the voxel size" in note


def test_mrc_takes_only_lengths(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, imagej=True, metadata={"axes": "TYX", "finterval": 2})
    notes = images.write(images.read(tmp_path / "a.tif"), tmp_path / "b.mrc")
    assert "left out, as MRC has no place for it: the step along T" in notes
    assert micrometres_in(tmp_path / "b.mrc") == {}


def test_an_axis_that_the_user_renames_loses_its_step(tmp_path):
    picture = images.read(make(tmp_path / "a.tif"), axes="TYX")
    assert set(picture.series[0].metadata.spacing) == {"X", "Y"}
