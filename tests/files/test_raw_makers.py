"""The camera makers' own formats: their levels, their EXIF, their length, and those of which no DNG can be made."""

import struct

import numpy as np
import pytest
from file_samples import camera_exif, in_pillow, in_tifffile, pillow_bytes, rewritten
from raw_samples import (
    BAYER,
    BLACK,
    cr3_header,
    crw_bytes,
    developed,
    dng_bytes,
    exposed,
    filtered,
    iiq_bytes,
    light,
    makers_bytes,
    raf_bytes,
    raw_page,
    rw2_bytes,
    sensor_values,
)

from pksvd_cli.errors import InputError
from pksvd_cli.files import formats, images
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.raw_containers import check_length
from pksvd_cli.files.codecs.raw_exif import shot_details

MOSAIC = exposed(filtered(light(96), BAYER), 500)
CONTAINERS = {"crw": crw_bytes(), "rw2": rw2_bytes(), "iiq": iiq_bytes(MOSAIC), "raf": raf_bytes(MOSAIC)}
ONLY_PICTURES = {
    "unknown colours": makers_bytes(MOSAIC, "NIKON CORPORATION", "NIKON X9999"),
    "four colours": makers_bytes(MOSAIC, "NIKON", "E5700", np.array([[5, 3], [1, 4]])),
    "diagonal": raf_bytes(MOSAIC, diagonal=True),
    "no mosaic": dng_bytes(exposed(light(96))[..., [0, 1, 2, 1]], None),
}


def white_level(content):
    return raw_page(rewritten(content)).tags[50717].value


def twelve_bits(values, make, model):
    return makers_bytes(values, make, model, bitspersample=12)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_each_container_gives_a_dng_of_the_same_colours(kind):
    result = rewritten(CONTAINERS[kind])
    assert images.probe(result).format == formats.DNG
    before, after = (developed(each, half_size=True).mean(axis=(0, 1)) for each in (CONTAINERS[kind], result))
    assert np.allclose(after, before, rtol=0.01)


def test_a_crw_keeps_its_camera_its_time_and_the_white_balance_that_it_leaves_open():
    first = in_tifffile(rewritten(CONTAINERS["crw"])).pages[0]
    assert first.tags[50708].value == first.tags[272].value == "Canon EOS D30"
    assert first.tags[tags.EXIF].value["DateTimeOriginal"] == "2001:09:09 01:46:40"
    assert first.tags[50728].value == (1_000_000,) * 6


@pytest.mark.parametrize("kind", ["crw", "rw2"])
def test_stripping_leaves_nothing_personal(kind):
    assert b"secret" in rewritten(CONTAINERS[kind])
    assert b"secret" not in rewritten(CONTAINERS[kind], strip_metadata=True)


def test_an_rw2_keeps_its_iso_and_its_maker_note():
    first = in_tifffile(rewritten(CONTAINERS["rw2"])).pages[0]
    assert first.tags[tags.EXIF].value["ISOSpeedRatings"] == 800
    private = first.tags[50740].value
    (offset,) = struct.unpack(">I", private[16:20])
    assert private.endswith(b"secret maker note")
    assert CONTAINERS["rw2"].partition(b"Exif\0\0")[2][offset:].startswith(private[20:])


def test_a_cr3_keeps_its_maker_note():
    directory, _ = shot_details(cr3_header())
    private = directory[50740].value
    (offset,) = struct.unpack(">I", private[16:20])
    assert cr3_header().partition(b"CMT3")[2][offset:] == private[20:]


def test_exif_is_found_in_each_kind_of_container():
    block = camera_exif().removeprefix(b"Exif\0\0")
    little = rewritten(pillow_bytes(MOSAIC, "PNG", exif=camera_exif()), "tif")
    fuji = b"FUJIFILMCCD-RAW " + bytes(100) + b"\xff\xd8\xff\xe1..Exif\0\0" + block
    minolta = b"\0MRM....\0TTW...." + block
    for content in (b"IIRO" + little[4:], b"IIU\0" + little[4:], fuji, minolta, cr3_header()):
        directory, _ = shot_details(content)
        assert tags.text(directory, 271) == b"secret make"
        assert directory[tags.EXIF].value[34855].value == (6400,)


def test_a_canon_30d_has_its_true_white_level_even_if_nothing_reaches_it():
    assert white_level(twelve_bits(MOSAIC // 8, "Canon", "Canon EOS 30D")) == 3398


def test_a_clipped_area_shows_the_white_level_whatever_a_hot_pixel_says():
    values = MOSAIC // 8
    assert white_level(twelve_bits(values, "Canon", "Canon EOS 20D")) == 4095
    values[:16, :16] = 3500
    values[40, 40] = 4000
    assert white_level(twelve_bits(values, "Canon", "Canon EOS 20D")) == 3500


def test_a_phase_one_keeps_the_black_level_of_each_row_and_the_noise_below_it():
    signal = np.random.default_rng(0).integers(-200, 3000, (48, 64))
    row_black = np.arange(48) * 3
    result = rewritten(iiq_bytes(signal + BLACK + row_black[:, None], row_black))
    assert np.array_equal(sensor_values(result) - np.int32(raw_page(result).tags[50714].value), signal)


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_truncated_file_is_refused_in_our_words_alone(kind, share, capfd):
    with pytest.raises(InputError, match="damaged or unsupported"):
        images.read(CONTAINERS[kind][: int(share * len(CONTAINERS[kind]))])
    assert capfd.readouterr().err == ""


def test_a_cr3_knows_its_length():
    content = cr3_header() + struct.pack(">I4sQ", 1, b"mdat", 116) + bytes(100)
    check_length(content)
    with pytest.raises(EOFError):
        check_length(content[:-1])


@pytest.mark.parametrize("kind", ONLY_PICTURES)
def test_what_gives_no_dng_gives_a_picture(kind):
    content = ONLY_PICTURES[kind]
    assert images.default_format(images.probe(content)) == formats.TIFF
    assert any("cannot make a DNG" in note for note in images.read(content).notes)
    pixels = in_tifffile(rewritten(content, "tif")).asarray()
    assert np.array_equal(pixels, developed(content, output_bps=16, user_flip=0))
    assert np.abs(np.array(in_pillow(rewritten(content, "bmp"))).mean() - pixels.mean() / 257) < 0.5
    with pytest.raises(InputError, match="LibRaw can only develop"):
        rewritten(content, "dng")


def test_unknown_colours_are_named():
    assert any("not know this camera's colours" in note for note in images.read(ONLY_PICTURES["unknown colours"]).notes)
