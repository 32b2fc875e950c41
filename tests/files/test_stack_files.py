"""Stacks: their axes, calibration and every plane."""

import io

import numpy as np
import pytest
import tifffile
from file_samples import (
    GREEN_RAMP,
    encoded,
    in_tifffile,
    noise,
    npy_bytes,
    only_part,
    rewritten,
    tiff_bytes,
)
from numpy.testing import assert_array_equal

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.files import images

STACK = noise((2, 4, 3, 10, 12), np.uint16, 4000)


def imagej_stack(**options):
    metadata = {"axes": "TZCYX", "spacing": 0.5, "unit": "um", "Info": "secret", "LUTs": [GREEN_RAMP.T] * 3}
    return tiff_bytes(STACK, imagej=True, resolution=(4, 4), metadata=metadata, **options)


def ome_stack(axes="TZCYX", **fields):
    metadata = {"axes": axes, "PhysicalSizeX": 0.25, "PhysicalSizeXUnit": "µm", "Name": "secret", **fields}
    return tiff_bytes(STACK, ome=True, photometric="minisblack", metadata=metadata)


def ome_pixels(file):
    return tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"truncate": True}, {"compression": "zlib"}])
def test_imagej_keeps_axes_calibration_and_tables(options, strip):
    content = rewritten(imagej_stack(**options), strip_metadata=strip)
    file = in_tifffile(content)
    assert file.series[0].axes == "TZCYX"
    assert_array_equal(file.asarray(), STACK)
    assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (0.5, "um")
    assert file.pages.first.resolution == (4, 4)
    assert_array_equal(file.imagej_metadata["LUTs"], [GREEN_RAMP.T] * 3)
    assert file.imagej_metadata.get("Info") == (None if strip else "secret")
    if "compression" not in options:
        assert STACK.astype(file.byteorder + "u2").tobytes() in content  # ImageJ reads one run of planes.


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize("axes", ["TZCYX", "TCZYX", "CTZYX"])
def test_ome_channels_are_views_whatever_the_order(axes, strip):
    picture = images.read(ome_stack(axes))
    for index, channel in enumerate(picture.parts()):
        assert_array_equal(channel.values, STACK.take(index, axes.index("C")).reshape(-1, 10, 12, 1))
        channel.values[...] += 1
    content = encoded(picture, strip_metadata=strip)
    file = in_tifffile(content)
    assert file.series[0].axes == axes
    assert_array_equal(file.asarray(), STACK + 1)
    assert (ome_pixels(file)["PhysicalSizeX"], ome_pixels(file)["PhysicalSizeXUnit"]) == (0.25, "µm")
    assert (b"secret" in content) != strip


@pytest.mark.parametrize("source", [imagej_stack(), ome_stack(), tiff_bytes(STACK, photometric="minisblack")])
def test_a_cropped_or_float_stack_still_describes_itself(source):
    picture = images.read(source)
    assert_array_equal(in_tifffile(encoded(picture.cropped(1, 2, 8, 5))).asarray(), STACK[..., 2:7, 1:9])
    assert_array_equal(
        in_tifffile(encoded(picture.as_type(np.dtype(np.float32)))).asarray(), STACK.astype("f4"), strict=True
    )


@pytest.mark.parametrize(("bits", "full_range"), [(12, 4095), (10, 65535)])
def test_significant_bits_count_only_if_the_values_obey_them(bits, full_range):
    picture = images.read(ome_stack(SignificantBits=bits))
    assert picture.full_range() == full_range
    assert_array_equal(in_tifffile(encoded(picture)).asarray(), STACK)


@pytest.mark.parametrize("ome", [False, True])
def test_every_series_comes_out_and_pyramid_levels_do_not(ome):
    arrays = [noise((2, 32, 32), np.uint16), noise((9, 11, 3))]
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream, ome=ome) as writer:
        writer.write(arrays[0], subifds=1, metadata={"axes": "ZYX"})
        writer.write(arrays[0][:, ::2, ::2], subfiletype=1)
        writer.write(arrays[1])
    picture = images.read(stream.getvalue())
    assert [channel.name for channel in picture.parts()] == ["series 1", "series 2"]
    assert [picture.full_range(channel) for channel in picture.parts()] == [65535, 255]
    assert "pyramid" in picture.notes[0]
    for series, expected in zip(in_tifffile(encoded(picture)).series, arrays, strict=True):
        assert_array_equal(series.asarray(), expected)


def test_one_file_of_an_ome_set_neither_loads_nor_names_its_siblings(tmp_path):
    channels = "".join(f'<Channel ID="Channel:0:{c}" Name="dye{c}" SamplesPerPixel="1"/>' for c in (0, 1))
    blocks = "".join(
        f'<TiffData FirstC="{c}" FirstZ="{z}" IFD="{z}" PlaneCount="1">'
        f'<UUID FileName="noisy{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in (0, 1)
        for z in range(4)
    )
    for c in (0, 1):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{c}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" '
            'PhysicalSizeZ="2" '
            f'SizeX="12" SizeY="10" SizeZ="4" SizeC="2" SizeT="1">{channels}{blocks}</Pixels></Image></OME>'
        )
        planes = STACK[0, :, c]
        content = tiff_bytes(planes, photometric="minisblack", description=xml, metadata=None)
        (tmp_path / f"noisy{c}.ome.tif").write_bytes(content)
    assert tifffile.imread(tmp_path / "noisy1.ome.tif").shape == (2, 4, 10, 12)
    content = encoded(images.read(tmp_path / "noisy1.ome.tif"))
    file = in_tifffile(content)
    assert b"noisy" not in content
    assert file.series[0].axes == "ZYX"
    assert_array_equal(file.asarray(), planes)
    assert (ome_pixels(file)["Channel"]["Name"], ome_pixels(file)["PhysicalSizeZ"]) == ("dye1", 2)


def test_missing_ome_planes_are_not_made_up():
    with pytest.raises(InputError, match="missing"):
        images.read(ome_stack().replace(b'SizeT="2"', b'SizeT="3"'))


@pytest.mark.parametrize("make", [npy_bytes, lambda pixels: tiff_bytes(pixels, photometric="minisblack")])
def test_three_frames_are_not_taken_for_rgb(make):
    frames = noise((3, 10, 12))
    picture = images.read(make(frames))
    assert only_part(picture).values.shape == (3, 10, 12, 1)
    assert [page.shape for page in in_tifffile(encoded(picture, "tif")).pages] == [(10, 12)] * 3


@pytest.mark.parametrize(
    ("shape", "stored", "axes", "channels"),
    [
        ((3, 10, 12), {"photometric": "rgb", "planarconfig": "separate"}, "ZYX", [(3, 10, 12, 1)]),
        ((4, 10, 12), {"photometric": "rgb", "planarconfig": "separate"}, "cyx", [(1, 10, 12, 1)] * 4),
        ((3, 10, 12), {"photometric": "minisblack"}, "SYX", [(1, 10, 12, 3)]),
        ((10, 12, 7), {"photometric": "minisblack"}, "YXC", [(1, 10, 12, 1)] * 7),
    ],
)
def test_axes_change_how_a_file_is_denoised_but_not_how_it_is_stored(shape, stored, axes, channels):
    pixels = noise(shape)
    for source, load in ((tiff_bytes(pixels, **stored), tifffile.imread), (npy_bytes(pixels), np.load)):
        picture = images.read(source, axes=axes)
        assert [channel.values.shape for channel in picture.parts()] == channels
        for channel in picture.parts():
            channel.values[...] //= 2
        assert_array_equal(load(io.BytesIO(encoded(picture))), pixels // 2)


def test_channels_stored_as_rgb_follow_their_description():
    source = tiff_bytes(noise((3, 10, 12)), photometric="rgb", planarconfig="separate", metadata={"axes": "CYX"})
    assert len(list(images.read(source).parts())) == 3


def test_a_guess_at_the_axes_is_announced():
    assert "TZYX" in images.read(npy_bytes(STACK[0])).notes[0]
    assert images.read(npy_bytes(STACK[0]), axes="ZCYX").notes == []


@pytest.mark.parametrize(("axes", "error"), [("ZYX", InputError), ("TZCYY", UsageError), ("ABCYX", UsageError)])
def test_axes_that_cannot_be_meant(axes, error):
    with pytest.raises(error, match=axes):
        images.probe(imagej_stack(), axes=axes)
