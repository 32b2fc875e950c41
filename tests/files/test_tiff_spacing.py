"""The physical size of a voxel: read from ImageJ and OME files, and written for a series from another format."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from file_samples import encoded, in_tifffile, noise, rewritten, tiff_bytes
from numpy.testing import assert_array_equal

from pksvd_cli.files import images
from pksvd_cli.files.codecs.tiff_spacing import ome_spacings, read_spacing
from pksvd_cli.files.codecs.tiff_writing import _new_storage, _notes_on_spacing
from pksvd_cli.files.formats import TIFF
from pksvd_cli.files.layout import Layout, plain_colour
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.series import Series

STACK = noise((2, 3, 6, 7))
SIZES = {"T": 2, "C": 3, "Z": 4, "Q": 5, "Y": 6, "X": 7, "S": 3}
MICRONS = {"X": (0.65, "micrometer"), "Y": (0.325, "micrometer"), "Z": (2.0, "micrometer"), "T": (0.5, "second")}
ANGSTROMS = {"X": (1.06, "angstrom"), "Y": (1.06, "angstrom"), "Z": (3.0, "nanometer"), "T": (20.0, "millisecond")}
UNKNOWN = {"X": (2.0, ""), "Y": (2.0, ""), "Z": (5.0, "")}
IMAGEJ = Path("/usr/share/java/ij.jar")
CALIBRATION = """class Calibration {
    public static void main(String[] paths) {
        ij.ImagePlus image = new ij.io.Opener().openImage(paths[0]);
        ij.measure.Calibration c = image.getCalibration();
        System.out.println(image.getNFrames() + " " + image.getNSlices() + " " + image.getNChannels());
        System.out.println(c.pixelWidth + " " + c.pixelHeight + " " + c.pixelDepth + " " + c.frameInterval);
        System.out.println((int) c.getXUnit().charAt(0) + " " + c.getZUnit() + " " + c.getTimeUnit());
    }
}"""


def spacing_of(content):
    return read_spacing(images.read(content).series[0].metadata.tiff)


def series_of(axes, dtype, **metadata):
    pixels = noise([SIZES[axis] for axis in axes], dtype)
    layout = Layout(pixels.shape, axes, pixels.dtype, plain_colour(3 if "S" in axes else 1))
    return Series(pixels, layout, Metadata(**metadata))


def written(all_series, spacing):
    alone = len(all_series) == 1
    stored = [replace(each, metadata=Metadata(tiff=_new_storage(each, spacing, alone=alone))) for each in all_series]
    return encoded(Picture(TIFF, stored))


@pytest.mark.parametrize(
    ("fields", "options", "expected"),
    [
        ({"unit": "micron", "spacing": 2}, {}, {"X": 0.25, "Y": 0.5, "Z": 2}),
        ({"unit": "ESCAPED"}, {}, {"X": 0.25, "Y": 0.5, "Z": 1}),
        ({"unit": "um"}, {"resolutionunit": "centimeter"}, {"X": 2500, "Y": 5000, "Z": 1}),
        ({"unit": "inch"}, {"resolutionunit": "inch"}, {}),
        ({}, {"resolutionunit": "inch"}, {}),
    ],
)
def test_imagejs_lengths(fields, options, expected):
    source = tiff_bytes(STACK, imagej=True, resolution=(4, 2), metadata={"axes": "TZYX", **fields}, **options)
    # tifffile's versions differ in whether they escape a backslash.
    source = source.replace(b"ESCAPED", rb"\u00B5m")
    assert spacing_of(source) == {axis: (size, "micrometer") for axis, size in expected.items()}


def test_imagejs_time_and_its_unit_for_each_axis():
    fields = {"axes": "TZYX", "unit": "nm", "zunit": "furlong", "spacing": 3, "finterval": 1.5, "tunit": "min"}
    spacing = spacing_of(tiff_bytes(STACK, imagej=True, resolution=(4, 4), metadata=fields))
    assert spacing == {"X": (0.25, "nanometer"), "Y": (0.25, "nanometer"), "Z": (3, ""), "T": (1.5, "minute")}


def test_each_ome_image_has_its_own_spacing_and_the_schemas_default_units():
    document = tifffile.OmeXml()
    for fields in (
        {"PhysicalSizeX": 0.5, "TimeIncrement": 2, "PhysicalSizeZ": "NaN"},
        {"PhysicalSizeY": 3, "PhysicalSizeYUnit": "Å"},
    ):
        document.addimage("u1", (6, 7), (1, 1, 1, 6, 7, 1), axes="YX", **fields)
    expected = [{"X": (0.5, "micrometer"), "T": (2, "second")}, {"Y": (3, "angstrom")}]
    assert ome_spacings(document.tostring().encode()) == expected


def test_dots_per_inch_are_no_physical_size():
    assert spacing_of(tiff_bytes(STACK[0, 0], resolution=(300, 300))) == {}


@pytest.mark.parametrize("spacing", [MICRONS, ANGSTROMS, UNKNOWN])
@pytest.mark.parametrize(
    ("axes", "dtype", "kind"),
    [
        ("YX", "f4", "imagej"),
        ("ZYX", "i2", "imagej"),
        ("TZCYX", "u2", "imagej"),
        ("ZYXS", "u1", "imagej"),
        ("TCZYX", "u2", "ome"),
        ("ZYXS", "u2", "ome"),
        ("ZYX", "i1", "ome"),
        ("YX", "f8", "ome"),
        ("ZYX", "f2", "shaped"),
        ("QTZYX", "u1", "shaped"),
    ],
)
def test_a_new_file_states_its_axes_and_spacing(axes, dtype, kind, spacing):
    series = series_of(axes, dtype, comment=b"a <secret> remark")
    content = written([series], spacing)
    (found,) = in_tifffile(content).series
    assert (found.kind, found.axes) == (kind, axes)
    assert_array_equal(found.asarray(), series.pixels, strict=True)
    assert spacing_of(content) == spacing
    assert b"uuid" not in content
    assert b"secret" in content.replace(b"\0", b"")
    stripped = rewritten(content, strip_metadata=True)
    assert spacing_of(stripped) == spacing
    assert b"secret" not in stripped.replace(b"\0", b"")


@pytest.mark.parametrize(
    "spacing",
    [
        {"Z": (2.0, "micrometer")},
        {"X": (1e-10, "meter"), "Y": (1e-10, "meter"), "Z": (1e-10, "meter")},
        {"X": (0.1, "inch"), "Y": (0.1, "inch"), "Z": (0.1, "inch")},
        {"X": (0.5, "micrometer"), "Y": (0.5, "micrometer")},
    ],
)
def test_a_spacing_that_imagej_would_change_goes_into_ome(spacing):
    content = written([series_of("ZYX", "u1")], spacing)
    assert in_tifffile(content).is_ome
    assert spacing_of(content) == spacing


def test_an_unnamed_axis_becomes_depth():
    assert in_tifffile(written([series_of("QYX", "u1")], MICRONS)).series[0].axes == "ZYX"


def test_each_of_several_series_keeps_its_spacing():
    picture = images.read(written([series_of("ZYX", "u1"), series_of("YX", "u2")], MICRONS))
    assert [read_spacing(each.metadata.tiff) for each in picture.series] == [MICRONS, MICRONS]


def test_a_step_that_has_no_place_is_named():
    spacing = {"X": (1.0, "nanometer"), "T": (3.0, "")}
    (note,) = _notes_on_spacing(spacing, _new_storage(series_of("TYX", "f8"), spacing))
    assert note.endswith("along T")


def test_no_spacing_gives_a_plain_file():
    assert in_tifffile(written([series_of("ZYX", "u1")], {})).shaped_metadata == ({"shape": [4, 6, 7], "axes": "ZYX"},)
    assert not in_tifffile(written([series_of("YX", "u1")], {})).pages.first.description


@pytest.mark.skipif(not (IMAGEJ.exists() and shutil.which("javac")), reason="needs Debian's imagej")
def test_imagej_shows_the_axes_and_spacing(tmp_path):
    (tmp_path / "a.tif").write_bytes(written([series_of("TZCYX", np.float32)], ANGSTROMS))
    (tmp_path / "Calibration.java").write_text(CALIBRATION)
    command = ["java", "-Djava.awt.headless=true", "-cp", IMAGEJ, tmp_path / "Calibration.java", tmp_path / "a.tif"]
    sizes, steps, units = subprocess.check_output(command, timeout=120, text=True).splitlines()
    assert sizes == "2 4 3"
    assert list(map(float, steps.split())) == pytest.approx([1.06, 1.06, 3, 20])
    assert units == f"{ord('Å')} nm ms"
