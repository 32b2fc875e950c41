"""A JPEG's HDR gain map. libultrahdr, Pillow's MPO reader and an XML parser are the independent readers."""

import struct
from xml.etree import ElementTree

import imagecodecs
import jpeg_samples as samples
import numpy as np
import pytest
from file_samples import camera_exif, encoded, in_pillow, rewritten
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from pksvd_cli.files import images

ISO = b"urn:iso:std:iso:ts:21496:-1\0"
DECODABLE = [samples.ultra_hdr, samples.iso_hdr]
KINDS = [*DECODABLE, samples.apple_hdr]


def in_hdr(content):
    return imagecodecs.ultrahdr_decode(content)[..., :3].astype(float)


def pictures(content):
    """By the index, which must account for every byte."""
    index_start = content.index(b"MPF\0") + 4
    index = Image.Exif()
    index.load(content[index_start:])
    _, first_size, _, _, second_size, offset = struct.unpack(">III4xIII4x", index[0xB002])
    assert index_start + offset == first_size == len(content) - second_size
    first = content[:first_size]
    second = content[first_size:]
    assert first.endswith(b"\xff\xd9") and second.startswith(b"\xff\xd8")
    return first, second


def xmp_attributes(picture):
    root = ElementTree.fromstring(in_pillow(picture).info["xmp"])
    return [(name.rpartition("}")[2], value) for element in root.iter() for name, value in element.items()]


@pytest.mark.parametrize("make", KINDS)
def test_the_map_is_copied_byte_for_byte(make):
    source = make()
    assert source.endswith(pictures(rewritten(source))[1])


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize("make", DECODABLE)
def test_the_result_is_as_bright_in_hdr(make, strip):
    source = make()
    picture = images.read(source)
    assert picture.notes == []
    assert in_hdr(source).max() > 2
    assert np.abs(in_hdr(encoded(picture, strip_metadata=strip)) - in_hdr(source)).mean() < 0.02


@pytest.mark.parametrize("strip", [False, True])
def test_the_xmp_gives_the_length_of_the_map_and_no_video(strip):
    picture = images.read(samples.ultra_hdr(samples.VIDEO))
    (note,) = picture.notes
    assert "video" in note
    content = encoded(picture, strip_metadata=strip)
    first, second = pictures(content)
    fields = [field for field in xmp_attributes(first) if field[0] in ("Version", "Semantic", "Length")]
    assert fields == [
        ("Version", "1.0"),
        ("Semantic", "Primary"),
        ("Semantic", "GainMap"),
        ("Length", str(len(second))),
    ]
    assert b"MotionPhoto" not in content and b"ftyp" not in content
    assert (b"secret title" in first) != strip


def test_the_main_picture_declares_an_iso_map_once():
    first, _ = pictures(rewritten(rewritten(samples.iso_hdr())))
    assert first.count(ISO) == 1
    assert samples.segment(0xE2, ISO + bytes(4)) in first


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_crop_has_the_gains_of_its_own_pixels(orientation):
    picture = images.read(samples.ultra_hdr(exif=camera_exif(orientation))).cropped(5, 11, 30, 21)
    left, top = picture.series[0].metadata.cropped
    height, width, _ = picture.series[0].pixels.shape
    stretched = np.asarray(Image.fromarray(samples.GAINS).resize((64, 48), Image.Resampling.BILINEAR), int)
    content = encoded(picture)
    first, second = pictures(content)
    assert_allclose(np.asarray(in_pillow(second), int), stretched[top : top + height, left : left + width], atol=4)
    assert ("Length", str(len(second))) in xmp_attributes(first)


def test_a_crop_of_an_iso_map_is_as_bright_in_hdr():
    source = samples.iso_hdr()
    crop = in_hdr(encoded(images.read(source).cropped(6, 10, 30, 20)))
    assert np.abs(crop - in_hdr(source)[10:30, 6:36]).mean() < 0.03


@pytest.mark.parametrize("make", KINDS)
def test_stripping_leaves_the_gains_and_nothing_personal(make):
    source = make()
    content = rewritten(source, strip_metadata=True)
    assert b"secret" not in content and b"Source: google" not in content
    assert_array_equal(in_pillow(pictures(content)[1]), in_pillow(pictures(rewritten(source))[1]))
    assert images.read(content).series[0].metadata.gain_map


def test_stripping_keeps_parameters_for_each_channel_but_no_text_in_their_namespace():
    array = "<hdrgm:GainMapMax><rdf:Seq><rdf:li>1</rdf:li><rdf:li>2.5</rdf:li><rdf:li>3</rdf:li></rdf:Seq>"
    array += "</hdrgm:GainMapMax>"
    gain_map = samples.adobe_gain_map(
        elements=array + "<hdrgm:Gamma>secret</hdrgm:Gamma><hdrgm:secret>1</hdrgm:secret>"
    )
    content = rewritten(samples.multi_picture(samples.jpeg(), gain_map), strip_metadata=True)
    assert array.encode() in pictures(content)[1]
    assert b"secret" not in content


@pytest.mark.parametrize("crop", [False, True])
@pytest.mark.parametrize("strip", [False, True])
def test_apples_map_keeps_its_headroom(strip, crop):
    picture = images.read(samples.apple_hdr())
    (note,) = picture.notes
    assert "depth map" in note
    first, second = pictures(encoded(picture.cropped(0, 0, 9, 9) if crop else picture, strip_metadata=strip))
    assert b"hdrgainmap" in second and b"65536" in second
    assert ("HDRGainMapHeadroom", "3.5") in xmp_attributes(first)
    maker_note = in_pillow(first).getexif().get_ifd(34665)[37500]
    fields = struct.iter_unpack(">HHII", maker_note[16 : 16 + 12 * maker_note[15]])
    fractions = {code: struct.unpack_from(">ii", maker_note, offset) for code, _, _, offset in fields}
    assert fractions[33] == (101, 100) and fractions[48] == (1, 8)
    assert (17 in fractions) != strip


@pytest.mark.parametrize("make", KINDS)
def test_a_picture_that_is_copied_under_stripping_keeps_its_map(make):
    source = make()
    picture = images.read(source)
    content = images.unchanged(picture, source, strip_metadata=True)
    first, second = pictures(content)
    assert_array_equal(in_pillow(first), in_pillow(source))
    assert second == pictures(encoded(picture, strip_metadata=True))[1]
    assert b"secret" not in content


def test_a_jfif_thumbnail_does_not_survive_stripping():
    source = samples.jpeg()
    source = source[:2] + samples.segment(0xE0, source[6:18] + b"\x02\x01secret") + source[20:]
    assert b"secret" not in images.unchanged(images.read(source), source, strip_metadata=True)


@pytest.mark.parametrize(
    "source",
    [
        samples.jpeg() + samples.adobe_gain_map(),
        samples.multi_picture(samples.jpeg(), samples.adobe_gain_map(), gap=b"a maker's data"),
        samples.multi_picture(samples.jpeg(), samples.adobe_gain_map()).replace(
            b"\xff\xdb", b"\xff\xfe\0\2\xff\xdb", 1
        ),
    ],
    ids=["no index", "after other data", "stale index"],
)
def test_the_map_is_found_wherever_it_lies(source):
    assert pictures(rewritten(source))[1] == samples.adobe_gain_map()


@pytest.mark.parametrize(
    "gain_map",
    [
        samples.adobe_gain_map()[:-30],
        samples.adobe_gain_map()[:-60] + b"\xff\xd9",
        samples.adobe_gain_map().replace(b"\x08\0\x0c\0\x10", b"\x08\xea\x60\xea\x60"),
    ],
    ids=["cut short", "corrupt", "huge"],
)
def test_a_damaged_map_is_left_out_with_a_note(gain_map):
    picture = images.read(samples.ultra_hdr().removesuffix(samples.adobe_gain_map()) + gain_map)
    (note,) = picture.notes
    assert "gain map" in note and "left out" in note
    content = encoded(picture)
    assert b"hdrgm" not in content and b"MPF\0" not in content


@pytest.mark.parametrize("extension", ["png", "tif", "webp", "avif"])
@pytest.mark.parametrize("make", KINDS)
def test_another_format_names_the_map_and_does_not_declare_it(make, extension):
    content, notes = images.encode(images.read(make()), extension)
    assert "the HDR gain map" in notes[0]
    assert not any(word in content for word in (b"GainMap", b"hdrgm", b"hdr-gain-map", ISO))
