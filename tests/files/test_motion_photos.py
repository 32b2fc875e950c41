"""No result declares a video or a depth map that it lacks."""

import hashlib
import re
from xml.etree import ElementTree

import jpeg_samples as samples
import pytest
from file_samples import encoded, in_pillow, pillow_bytes, rewritten
from heif_samples import avif_bytes, box, heic_bytes

from pksvd_cli.files import images

WITH_XMP = ["jpg", "png", "tif", "webp", "avif"]
VIDEO_WORDS = re.compile(rb"Motion|Video|Container|SEF[HT]|ftypmp4")
DEPTH_DATA = f'GDepth:Data="{"A" * 70_000}"'


def only_a_title(content):
    root = ElementTree.fromstring(in_pillow(content).info["xmp"])
    description = root[0][0]
    return len(description) == 0 and sorted(description.attrib.values()) == ["", "secret title"]


def extended_xmp(content):
    """The extended packet, checked against its length and against the digest in the standard one."""
    image = in_pillow(content)
    pieces = [data[35:] for _, data in image.applist if data.startswith(samples.EXTENSION_PREFIX)]
    packet = b"".join(piece[40:] for piece in pieces)
    digest = hashlib.md5(packet).hexdigest().upper().encode()
    assert {piece[:36] for piece in pieces} == {digest + len(packet).to_bytes(4)}
    assert digest in image.info["xmp"]
    return packet


@pytest.mark.parametrize("extension", WITH_XMP)
@pytest.mark.parametrize("form", samples.MOTION_XMP)
def test_the_video_is_named_and_no_longer_declared(form, extension):
    picture = images.read(samples.jpeg(xmp=samples.MOTION_XMP[form]) + samples.VIDEO)
    (note,) = picture.notes
    assert "video" in note
    content = encoded(picture, extension)
    assert not VIDEO_WORDS.search(content)
    assert only_a_title(content)


@pytest.mark.parametrize("extension", WITH_XMP)
@pytest.mark.parametrize("trailer", [box(b"mpvd", samples.VIDEO), box(b"sefd", b"SEFH"), b"no box SEFT"])
@pytest.mark.parametrize("make", [heic_bytes, avif_bytes])
def test_the_same_holds_for_heic_and_avif(make, trailer, extension):
    picture = images.read(make(xmp=samples.MOTION_XMP["new attributes"]) + trailer)
    (note,) = picture.notes
    assert "video" in note
    assert only_a_title(encoded(picture, extension))


@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_a_declaration_that_was_false_already_goes_too(format):
    picture = images.read(pillow_bytes(samples.PICTURE, format, xmp=samples.MOTION_XMP["new attributes"]))
    assert picture.notes == []
    assert only_a_title(encoded(picture))


@pytest.mark.parametrize("source", [samples.samsung_motion_photo(), samples.jpeg() + samples.VIDEO + samples.jpeg()])
def test_a_trailer_is_named_however_it_ends(source):
    picture = images.read(source)
    assert "video" in picture.notes[0]
    assert not VIDEO_WORDS.search(encoded(picture))


def test_padding_is_no_trailer():
    assert images.read(samples.jpeg() + b"\0\0\xff\xff\r\n").notes == []


def test_the_rest_of_the_packet_stays_byte_for_byte():
    rest = b"<!-- <GCamera:MotionPhoto> --><dc:a>R&D said GCamera:MotionPhoto=\"1\" \xe9</dc:a><dc:b c='>'/>\0"
    start = b'<d xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" GCamera:BurstID="7"'
    content = rewritten(samples.jpeg(xmp=start + b'\n GCamera:MotionPhoto="1">' + rest))
    assert in_pillow(content).info["xmp"] == start + b">" + rest


def test_both_of_two_packets_are_kept_and_corrected():
    second = samples.segment(0xE1, samples.XMP_PREFIX + samples.packet('GCamera:MotionPhoto="1" dc:source="second"'))
    content = rewritten(samples.jpeg(xmp=samples.packet('dc:source="first"'), extra=second))
    assert b"first" in content and b"second" in content and not VIDEO_WORDS.search(content)


def test_a_depth_map_after_the_picture_is_no_longer_declared_in_extended_xmp():
    extended = samples.packet(f'dc:source="{"x" * 70_000}"', "<Device:Container>DepthMap</Device:Container>")
    picture = images.read(samples.with_extended_xmp("", extended) + samples.jpeg(samples.GAINS))
    assert "depth map" in picture.notes[0]
    packet = extended_xmp(encoded(picture))
    assert b"x" * 70_000 in packet and b"Device" not in packet


def test_a_depth_map_inside_extended_xmp_stays_in_a_jpeg():
    content = rewritten(samples.with_extended_xmp('GDepth:Near="1"', samples.packet(DEPTH_DATA)))
    assert extended_xmp(content) == samples.packet(DEPTH_DATA)
    assert b'GDepth:Near="1"' in in_pillow(content).info["xmp"]


def test_a_crop_or_another_format_loses_that_depth_map_with_a_note():
    picture = images.read(samples.with_extended_xmp('GDepth:Near="1"', samples.packet(DEPTH_DATA)))
    content, (note,) = images.encode(picture.cropped(0, 0, 8, 8), "jpg")
    assert "depth map" in note
    assert b"GDepth" not in content and b"secret title" in extended_xmp(content)
    content, (note,) = images.encode(picture, "png")
    assert "application segments" in note
    assert only_a_title(content)
