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


@pytest.mark.parametrize(
    ("axes", "space_group", "sections", "step"), [("TZYX", 401, 2, 5000), ("ZCYX", 0, 1, 0), ("TCYX", 0, 1, 0)]
)
def test_a_hyperstack_is_no_single_volume_in_mrc(tmp_path, axes, space_group, sections, step):
    pixels = np.arange(3 * 2 * 40 * 48, dtype=np.uint16).reshape(3, 2, 40, 48)
    fields = {"axes": axes, "unit": "um", "spacing": 0.5}
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, resolution=(4, 4), metadata=fields)
    notes = images.write(images.read(tmp_path / "a.tif"), tmp_path / "a.mrc")
    with mrcfile.open(tmp_path / "a.mrc") as file:
        assert (file.header.ispg, file.header.mz, file.voxel_size.z) == (space_group, sections, step)
        assert np.array_equal(file.data, pixels if space_group else pixels.reshape(6, 40, 48))
    assert any(f"axes {axes[:2]}" in note for note in notes) == (not space_group)
    assert any("step along Z" in note for note in notes) == (not space_group)


def test_an_mrc_stack_of_images_has_a_depth_once_its_axes_say_so(tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", STACK) as file:
        file.set_image_stack()
        file.voxel_size = (2, 2, 9)
    for axes, step in ((None, None), ("TYX", None), ("ZYX", (9, "angstrom"))):
        assert images.read(tmp_path / "a.mrc", axes=axes).series[0].metadata.spacing.get("Z") == step


@pytest.mark.parametrize("name", ["a.zarr", "a.mrc"])
def test_an_ome_name_gets_ome_xml(tmp_path, name):
    result = tmp_path / "b.OME.tif"
    images.write(images.read(make(tmp_path / name)), result)
    with tifffile.TiffFile(result) as file:
        assert file.is_ome and file.series[0].axes == "ZYX" and np.array_equal(file.asarray(), STACK)
    assert micrometres_in(result) == pytest.approx(MICROMETRES)


@pytest.mark.parametrize("shape", [(20, 30), (20, 30, 3), (4, 2, 20, 30)])
def test_an_ome_name_needs_no_voxel_size(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    np.save(tmp_path / "a.npy", pixels)
    assert images.write(images.read(tmp_path / "a.npy"), tmp_path / "b.ome.tif") == []
    with tifffile.TiffFile(tmp_path / "b.ome.tif") as file:
        assert file.is_ome and np.array_equal(file.asarray(), pixels)


def test_an_ome_name_with_no_ome_xml_gets_a_note(tmp_path):
    (note,) = images.write(images.read(make(tmp_path / "a.tif")), tmp_path / "b.ome.tif")
    assert "no OME-XML" in note
