"""What an OME-Zarr result says about its pixels: levels, labels, windows, sizes and OME-XML."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import zarr
from zarr_samples import PLANE, attributes_at, edit_json, values_at, write_group, write_labels, write_pyramid

from pksvd_cli.files import images
from pksvd_cli.files.codecs import ngff, zarr_new
from pksvd_cli.files.layout import Layout

OME_XML = """<?xml version="1.0" encoding="UTF-8"?>
<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">
<Experimenter ID="Experimenter:0" LastName="Lovelace"/>
<Image ID="Image:0"><Pixels ID="Pixels:0" BigEndian="true" DimensionOrder="XYZCT" PhysicalSizeX="0.25" Type="uint16"
 SignificantBits="12" SizeX="64" SizeY="48" SizeZ="1" SizeC="1" SizeT="1">
<MetadataOnly/><Plane TheZ="0" TheC="0" TheT="0" PositionX="7"/></Pixels></Image>
<Image ID="Image:1"><Pixels ID="Pixels:1" BigEndian="true" DimensionOrder="XYZCT" Type="uint8"
 SignificantBits="8" SizeX="64" SizeY="48" SizeZ="1" SizeC="1" SizeT="1"><MetadataOnly/></Pixels></Image>
<ROI ID="ROI:0"><Union><Rectangle ID="Shape:0" X="20" Y="30" Width="4" Height="5"/>
<Polygon ID="Shape:1" Points="10,20 12,21.5"/>
<Point ID="Shape:2" X="1" Y="1"><Transform A00="2" A01="0" A02="15" A10="0" A11="2" A12="25"/></Point></Union></ROI>
</OME>"""


def write_converted(version="0.4"):
    """As bioformats2raw does, but with the images listed in another order than that of their names."""
    write_group("a.zarr", version, **{"bioformats2raw.layout": 3})
    write_pyramid("a.zarr/0", PLANE, version)
    write_pyramid("a.zarr/1", PLANE.astype(">u2"), version)
    write_group("a.zarr/OME", version, series=["1", "0"])
    Path("a.zarr/OME/METADATA.ome.xml").write_text(OME_XML)


def xml_attributes(tag):
    return [each.attrib for each in ElementTree.parse("b.zarr/OME/METADATA.ome.xml").iterfind(f".//{{*}}{tag}")]


def translations(path):
    return [ngff.transformation(each, "translation") for each in attributes_at(path)["multiscales"][0]["datasets"]]


@pytest.mark.parametrize("loaded_bytes", [images.LARGEST_LOADED_BYTES, 0])
@pytest.mark.parametrize(
    ("dtype", "gap", "option"), [("i2", -9999, "--no-data -9999"), ("f4", -9999, "--no-data -9999"), ("f4", np.nan, "")]
)
def test_levels_are_the_means_of_valid_pixels(dtype, gap, option, loaded_bytes, pksvd, monkeypatch):
    monkeypatch.setattr(images, "LARGEST_LOADED_BYTES", loaded_bytes)
    pixels = PLANE.astype(dtype)
    pixels[:, :31] = gap
    write_pyramid("a.zarr", pixels, levels=3)
    pksvd(f"denoise a.zarr --sigma 0 {option} -o b.zarr")
    level = values_at("b.zarr/1")
    np.testing.assert_array_equal(level[:, :15], gap)
    np.testing.assert_allclose(level[:, 15], PLANE[:, 31].reshape(24, 2).mean(axis=1), atol=0.5)
    assert (values_at("b.zarr/2")[:, 7:] > 0).all()


def test_a_new_pyramid_leaves_out_no_data_too_and_no_mean_lands_on_it(pksvd):
    pixels = np.tile(np.int16([-1, 1, 0, 8, 0, 0]), (4, 50))
    np.save("a.npy", pixels)
    pksvd("denoise a.npy --sigma 0 --no-data 0 -o b.zarr")
    np.testing.assert_allclose(values_at("b.zarr/1")[0, :3], [0, 8, 0], atol=1)
    assert (values_at("b.zarr/1") == 0).sum() == 2 * 50


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize(
    ("source", "window", "dtype", "expected"),
    [
        ("u1", [0, 255, 10, 200], "uint16", [0, 65535, 2570, 51400]),
        ("u1", [0, 255, 10, 200], "float32", [0, 255, 10, 200]),
        ("i4", [-(2**31), 2**31 - 1, -5, 200], "uint16", [0, 65535, 0, 200]),
    ],
)
def test_the_window_follows_the_type(version, source, window, dtype, expected, pksvd):
    keys = ("min", "max", "start", "end")
    omero = {"channels": [{"window": dict(zip(keys, window, strict=True))}]}
    write_pyramid("a.zarr", PLANE.astype(source), version, attributes={"omero": omero})
    pksvd(f"denoise a.zarr --sigma 0 --dtype {dtype} -o b.zarr")
    assert attributes_at("b.zarr")["omero"]["channels"][0]["window"] == dict(zip(keys, expected, strict=True))


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_labels_are_cropped_with_the_image_at_every_level(version, pksvd):
    stack = np.stack([PLANE, PLANE[::-1]])
    cells = stack.astype(np.uint64) + 2**60
    write_pyramid("a.zarr", stack[None], version, levels=3)
    write_labels("a.zarr", {"cells": cells}, version, levels=3)
    assert "left out" not in pksvd("denoise a.zarr --sigma 0 --crop 13,8,41,22 -o b.zarr").err
    for level, (top, left) in enumerate([(8, 13), (4, 6), (2, 3)]):
        height, width = values_at(f"b.zarr/{level}").shape[-2:]
        expected = values_at(f"a.zarr/labels/cells/{level}")[:, top : top + height, left : left + width]
        assert np.array_equal(values_at(f"b.zarr/labels/cells/{level}"), expected)
        assert translations("b.zarr/labels/cells")[level] == [0, top * 0.5 * 2**level, left * 0.25 * 2**level]


def test_coarser_labels_are_cropped_and_those_of_a_part_are_named(pksvd):
    write_pyramid("a.zarr", PLANE)
    write_labels("a.zarr", {"coarse": PLANE[::4, ::4], "part": PLANE[:5, :7]}, scale=[2.0, 1.0])
    zarr.create_array("a.zarr/extra", data=PLANE, zarr_format=2)
    ran = pksvd("denoise a.zarr --sigma 0 --crop 16,8,32,24 -o b.zarr")
    assert np.array_equal(values_at("b.zarr/labels/coarse/0"), PLANE[8:32:4, 16:48:4])
    assert attributes_at("b.zarr/labels")["labels"] == ["coarse"]
    assert "cannot be cropped with it: labels/part" in ran.err
    assert "not denoised or cropped: extra" in ran.err


def test_the_levels_of_a_crop_keep_their_scales_when_sizes_are_odd(pksvd):
    write_pyramid("a.zarr", PLANE[:45, :61], levels=3)
    pksvd("denoise a.zarr --sigma 0 --crop 3,1,40,40 --dtype float32 -o b.zarr")
    np.testing.assert_allclose(values_at("b.zarr/2"), PLANE[1:41, 3:43].reshape(10, 4, 10, 4).mean(axis=(1, 3)))


def test_a_second_pyramid_does_not_go_on_showing_the_input(pksvd):
    write_pyramid("a.zarr", PLANE).create_array("other", data=PLANE[::3, ::3])
    (first,) = attributes_at("a.zarr")["multiscales"]
    edit_json("a.zarr/.zattrs", multiscales=[first, first | {"datasets": [{"path": "0"}, {"path": "other"}]}])
    assert "first pyramid is rebuilt: other" in pksvd("denoise a.zarr --sigma 0 -o b.zarr").err
    assert attributes_at("b.zarr")["multiscales"] == [first]
    assert not Path("b.zarr/other").exists()


def test_ome_xml_and_the_byte_order_stay_if_nothing_else_changes(pksvd):
    write_converted()
    pksvd("denoise a.zarr --sigma 0 -o b.zarr")
    assert Path("b.zarr/OME/METADATA.ome.xml").read_text() == OME_XML
    assert zarr.open_array("b.zarr/1/0").metadata == zarr.open_array("a.zarr/1/0").metadata
    assert np.array_equal(values_at("b.zarr/1/0"), PLANE)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize(
    ("dtype", "expected"),
    [("uint16", [("uint16", "12", "true"), ("uint16", "16", "false")]), ("float32", [("float", "32", "false")] * 2)],
)
def test_ome_xml_follows_the_type(version, dtype, expected, pksvd):
    write_converted(version)
    pksvd(f"denoise a.zarr --sigma 0 --dtype {dtype} -o b.zarr")
    assert [(each["Type"], each["SignificantBits"], each["BigEndian"]) for each in xml_attributes("Pixels")] == expected


def test_ome_xml_follows_a_crop(pksvd):
    write_converted()
    assert "stage positions" in pksvd("denoise a.zarr --sigma 0 --crop 10,20,30,16 -o b.zarr").err
    assert [(each["SizeX"], each["SizeY"]) for each in xml_attributes("Pixels")] == [("30", "16")] * 2
    assert [float(xml_attributes("Rectangle")[0][key]) for key in "XY"] == [10, 10]
    assert xml_attributes("Polygon")[0]["Points"] == "0.0,0.0 2.0,1.5"
    assert [float(xml_attributes("Transform")[0][key]) for key in ("A02", "A12")] == [5, 5]
    assert xml_attributes("Experimenter")[0]["LastName"] == "Lovelace"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_no_warning_of_a_library_gets_out_and_consolidated_metadata_is_renewed(version, start):
    write_converted(version)
    zarr.consolidate_metadata("a.zarr/0")
    zarr.consolidate_metadata("a.zarr")
    process = start("denoise a.zarr --sigma 0 --dtype float32 -o b.zarr")
    _, err = process.communicate()
    assert process.returncode == 0
    assert b"Warning" not in err
    assert zarr.open_consolidated("b.zarr")["1/0"].dtype == np.float32
    assert zarr.open_consolidated("b.zarr/0")["0"].dtype == np.float32


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_stripping_leaves_nothing_personal(version, pksvd, files):
    write_converted(version)
    omero = {"name": "Lovelace", "channels": [{"label": "Lovelace", "color": "00FF00"}]}
    image = write_pyramid("a.zarr/2", PLANE, version, attributes={"omero": omero, "owner": "Lovelace"})
    image["0"].attrs["owner"] = "Lovelace"
    image.create_array("table", data=PLANE, attributes={"owner": "Lovelace"})
    write_labels("a.zarr/2", {"cells": PLANE}, version)
    Path("a.zarr/notes.txt").write_text("Lovelace")
    assert "2/table, notes.txt" in pksvd("denoise a.zarr --sigma 0 --strip-metadata -o b.zarr").err
    assert not any(b"Lovelace" in content for content in files("b.zarr").values())
    assert attributes_at("b.zarr/2")["multiscales"] == attributes_at("a.zarr/2")["multiscales"]
    assert attributes_at("b.zarr/2")["omero"] == {"channels": [{"color": "00FF00"}]}
    assert xml_attributes("Pixels")[0]["PhysicalSizeX"] == "0.25"
    assert len(xml_attributes("MetadataOnly")) == 2
    assert np.array_equal(values_at("b.zarr/2/labels/cells/0"), PLANE)


def test_spacing_is_read_from_the_finest_level_and_the_whole_pyramid():
    multiscale = {
        "axes": [
            {"name": "time", "type": "time", "unit": "second"},
            {"name": "c", "type": "channel"},
            {"name": "z", "type": "space"},
            {"name": "y", "type": "space"},
            {"name": "x", "type": "space", "unit": "micrometer"},
        ],
        "datasets": [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 3, 1, 0.5, 1]}]}],
        "coordinateTransformations": [{"type": "scale", "scale": [0.1, 1, 1, 1, 1]}],
    }
    assert ngff.spacing_of(multiscale) == {"T": (0.1, "second"), "Y": (0.5, ""), "X": (1.0, "micrometer")}
    assert ngff.spacing_of({"datasets": [{"path": "0"}]}) == {}


def test_a_new_store_is_described_with_its_spacing_and_channels(tmp_path):
    layout = Layout((3, 2, 8, 300), "ZCYX", np.dtype(np.uint16))
    spacing = {"Z": (2.0, "micrometer"), "Y": (0.5, "nanometer"), "X": (0.25, "")}
    levels = zarr_new.create_levels(layout, tmp_path)
    values = np.zeros(levels[-1].shape, np.uint16)
    values[:, 1] = np.linspace(100, 900, 150)
    levels[-1].write(tuple(map(slice, values.shape)), values)
    zarr_new.describe(tmp_path, layout, levels, spacing, ("DAPI", "GFP"))
    attributes = attributes_at(tmp_path)
    (multiscale,) = attributes["multiscales"]
    assert ngff.spacing_of(multiscale) == spacing
    assert ngff.transformation(multiscale["datasets"][1], "scale") == [1, 2, 1, 0.5]
    assert ngff.channel_names(attributes) == ("DAPI", "GFP")
    assert attributes["omero"]["channels"][1]["window"] == {"min": 0, "max": 65535, "start": 100, "end": 900}


def test_the_channel_names_of_a_tiff_reach_the_store(pksvd):
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite("a.tif", np.stack([PLANE, PLANE]), ome=True, metadata=metadata)
    pksvd("denoise a.tif --sigma 0 -o b.zarr")
    assert ngff.channel_names(attributes_at("b.zarr")) == ("DAPI", "GFP")
