"""Camera RAW in, and DNG or a developed picture out. LibRaw is the judge of what a developer would show."""

import io
import struct

import numpy as np
import pytest
from file_samples import camera_exif, encoded, in_pillow, in_tifffile, only_part, pillow_bytes, rewritten, tiff_bytes
from raw_samples import (
    BAYER,
    BLACK,
    OPCODES,
    WHITE,
    X_TRANS,
    developed,
    dng_bytes,
    exposed,
    filtered,
    light,
    makers_bytes,
    sensor_values,
)

from pksvd_cli.errors import InputError
from pksvd_cli.files import formats, images
from pksvd_cli.files.codecs import tiff_tags as tags
from pksvd_cli.files.codecs.raw_containers import check_whole, shot_details

SCENE = light(96)
MOSAIC = exposed(filtered(SCENE, BAYER), 500)
LOSSLESS_JPEG = {"compression": "jpeg", "compressionargs": {"lossless": True, "bitspersample": 16}, "tile": (48, 48)}
CURVE = np.rint(np.linspace(0, 1, 1024) ** 2 * WHITE).astype(np.uint16)
KINDS = {
    "bayer": dng_bytes(MOSAIC, margin=4, orientation=6),
    "x-trans": dng_bytes(exposed(filtered(SCENE, X_TRANS), 500), X_TRANS, margin=6),
    "linear": dng_bytes(exposed(SCENE, 500), None),
    "compressed": dng_bytes(MOSAIC, bitspersample=16, **LOSSLESS_JPEG),
    "packed": dng_bytes(MOSAIC, bitspersample=14),
    "companded": dng_bytes(np.searchsorted(CURVE, MOSAIC).astype(np.uint16), more_tags=[(50712, 3, 1024, CURVE)]),
    "nikon": makers_bytes(MOSAIC, "NIKON CORPORATION", "NIKON D750"),
    "nikon, other corner": makers_bytes(MOSAIC[1:-1], "NIKON CORPORATION", "NIKON D7100", BAYER[::-1]),
    "pentax": makers_bytes(MOSAIC, "PENTAX", "PENTAX K-5"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_developer_sees_what_it_saw_in_the_original(kind):
    result = rewritten(KINDS[kind])
    assert images.probe(result).format == formats.DNG
    assert np.array_equal(sensor_values(result), sensor_values(KINDS[kind]))
    before, after = (developed(each, half_size=True).astype(int) for each in (KINDS[kind], result))
    assert np.abs(after - before).max() <= 1


@pytest.mark.parametrize(
    ("values", "options"),
    [(MOSAIC, {"compression": 52546}), (MOSAIC.astype(np.float32) / 3, {"compression": "zlib"})],
    ids=["jpeg xl", "floats"],
)
def test_what_libraw_cannot_give_exactly_comes_back_exactly(values, options):
    assert np.array_equal(in_tifffile(rewritten(dng_bytes(values, **options))).asarray(), values)


def test_lens_corrections_and_exif_stay_and_the_digest_goes():
    page = in_tifffile(rewritten(KINDS["bayer"])).pages[0]
    assert page.tags[51022].value == OPCODES and page.tags[50720].value == (84, 84) and 51111 not in page.tags
    assert page.tags[tags.EXIF].value["LensModel"] == "50 mm lens" and tags.GPS in page.tags


@pytest.mark.parametrize("kind", ["bayer", "nikon"])
def test_the_maker_note_says_where_it_lay(kind):
    private = in_tifffile(rewritten(KINDS[kind])).pages[0].tags[50740].value
    (offset,) = struct.unpack(">I", private[16:20])
    assert private.startswith(b"Adobe\0MakN") and KINDS[kind][offset:].startswith(private[20:])


@pytest.mark.parametrize("extension", ["dng", "jpg"])
@pytest.mark.parametrize("kind", ["bayer", "nikon"])
def test_stripping_leaves_the_look_and_nothing_personal(kind, extension):
    result = rewritten(KINDS[kind], extension, strip_metadata=True)
    assert b"secret" not in result and b"50 mm" not in result
    look = developed if extension == "dng" else lambda content: np.array(in_pillow(content))
    assert np.array_equal(look(result), look(rewritten(KINDS[kind], extension)))


def test_only_the_active_area_is_denoised():
    picture = images.read(KINDS["bayer"])
    only_part(picture).values[...] = 1000
    values = sensor_values(encoded(picture))
    assert (values[4:, 4:] == 1000).all() and (values[:4] == BLACK - 3).all()


@pytest.mark.parametrize(("extension", "dtype"), [("tif", np.uint16), ("png", np.uint16), ("jpg", np.uint8)])
def test_other_formats_get_a_developed_picture(extension, dtype):
    clean = dng_bytes(exposed(filtered(SCENE, BAYER)), orientation=6)
    (series,) = images.read(rewritten(clean, extension)).series
    shown = series.pixels / np.iinfo(dtype).max
    assert series.pixels.dtype == dtype and series.layout.orientation == 6
    assert np.abs(shown - developed(clean, user_flip=0)[6:-6, 6:-6] / 255).mean() < 0.01
    assert b"50 mm lens" in rewritten(clean, extension)


def test_a_crop_is_the_same_region_in_a_dng_and_developed():
    crop = images.read(KINDS["compressed"]).cropped(10, 20, 30, 40)
    page = in_tifffile(encoded(crop, "dng")).pages[0]
    assert (page.tags[50719].value, page.tags[50720].value) == ((10, 20), (30, 40))
    whole = developed(KINDS["compressed"], output_bps=16)
    assert np.array_equal(in_tifffile(encoded(crop, "tif")).asarray(), whole[20:60, 10:40])


@pytest.mark.parametrize("kind", ["bayer", "compressed", "nikon"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.9])
def test_a_truncated_file_is_refused(kind, share):
    with pytest.raises(InputError, match=r"\A.+\Z"):
        images.read(KINDS[kind][: int(share * len(KINDS[kind]))])


def test_an_oversized_file_is_refused_from_the_header():
    for kind in ("bayer", "nikon"):
        with pytest.raises(InputError, match="--max-pixels"):
            images.probe(KINDS[kind], max_pixels=1000)


def test_only_raw_data_becomes_a_dng():
    with pytest.raises(InputError, match="anything but a camera's raw data"):
        rewritten(tiff_bytes(MOSAIC), "dng")


def test_a_camera_of_unknown_colours_is_named():
    with pytest.raises(InputError, match="does not know this camera's colours"):
        images.read(makers_bytes(MOSAIC, "NIKON CORPORATION", "NIKON X9999"))


def test_exif_is_found_in_each_kind_of_container():
    block = camera_exif().removeprefix(b"Exif\0\0")
    little = rewritten(pillow_bytes(MOSAIC, "PNG", exif=camera_exif()), "tif")
    boxes = {b"CMT1": (271, 2, "secret make"), b"CMT2": (34855, 3, [6400])}
    cr3 = io.BytesIO(b"")
    cr3.write(b"\0\0\0\x18ftypcrx ")
    for name, (code, kind, value) in boxes.items():
        cr3.write(b"size" + name + tiff_bytes(np.zeros((1, 1), np.uint8), extratags=[(code, kind, len(value), value)]))
    fuji = b"FUJIFILMCCD-RAW " + bytes(100) + b"\xff\xd8\xff\xe1..Exif\0\0" + block
    for content in (b"IIRO" + little[4:], b"IIU\0" + little[4:], fuji, cr3.getvalue()):
        directory, _ = shot_details(content)
        assert tags.text(directory, 271) == b"secret make" and directory[tags.EXIF].value[34855].value == (6400,)


@pytest.mark.parametrize(
    "content",
    [
        b"\0\0\0\x10ftypcrx \0\0\0\x01" + struct.pack(">I4sQ", 1, b"mdat", 116) + bytes(100),
        b"FUJIFILMCCD-RAW ".ljust(100) + struct.pack(">II", 108, 92) + bytes(92),
    ],
    ids=["cr3", "raf"],
)
def test_other_containers_know_their_length(content):
    check_whole(content)
    with pytest.raises(EOFError):
        check_whole(content[:-1])


@pytest.mark.parametrize("kind", ["bayer", "nikon"])
def test_raw_is_recognised_without_its_extension(kind, tmp_path):
    (tmp_path / "shot").write_bytes(KINDS[kind])
    assert only_part(images.read(tmp_path / "shot")).values.shape == (1, *MOSAIC.shape, 1)
