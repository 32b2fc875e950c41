"""Camera RAW in, and DNG or a developed picture out. LibRaw is the reference for what a developer would show."""

import struct

import numpy as np
import pytest
from file_samples import encoded, in_pillow, in_tifffile, only_part, rewritten, tiff_bytes
from raw_samples import (
    BAYER,
    BLACK,
    OPCODES,
    QUAD_BAYER,
    WHITE,
    X_TRANS,
    developed,
    dng_bytes,
    exposed,
    filtered,
    light,
    makers_bytes,
    raw_page,
    sensor_values,
    sites_of,
)
from threadpoolctl import threadpool_limits

from pksvd_cli.errors import InputError
from pksvd_cli.files import formats, images
from pksvd_cli.files.codecs import tiff_tags as tags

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
    assert np.array_equal(raw_page(rewritten(dng_bytes(values, **options))).asarray(), values)


def test_lens_corrections_and_exif_stay_and_the_digest_goes():
    result = rewritten(KINDS["bayer"])
    assert raw_page(result).tags[51022].value == OPCODES
    assert raw_page(result).tags[50720].value == (84, 84)
    first = in_tifffile(result).pages[0]
    assert first.tags[tags.EXIF].value["LensModel"] == "50 mm lens"
    assert tags.GPS in first.tags
    assert 51111 not in first.tags


@pytest.mark.parametrize(
    ("tag", "words"), [((51041, 12, 2, (1e-4, 1e-7)), "noise profile"), ((50933, 4, 1, 8), "further camera profiles")]
)
def test_what_a_dng_loses_is_named(tag, words):
    content = dng_bytes(MOSAIC, more_tags=[tag])
    assert tag[0] not in raw_page(rewritten(content)).tags
    assert any(words in note for note in images.read(content).notes)
    assert not images.read(dng_bytes(MOSAIC)).notes


@pytest.mark.parametrize("extension", ["tif", "jpg"])
@pytest.mark.parametrize("model", ["NIKON D750", "NIKON X9999"], ids=["mosaic", "developed on reading"])
def test_a_picture_names_what_stays_with_the_raw_data(model, extension):
    result, notes = images.encode(images.read(makers_bytes(MOSAIC, "NIKON CORPORATION", model)), extension)
    assert b"secret maker note" not in result
    assert any("maker note" in note and "lens corrections" in note for note in notes)


@pytest.mark.parametrize("extension", ["dng", "tif", "jpg"])
def test_an_iptc_caption_stays_unless_it_is_stripped(extension):
    caption = b"\x1c\x02\x78\x00\x0fa short caption"
    content = makers_bytes(MOSAIC, "NIKON CORPORATION", "NIKON D750", more_tags=[(33723, 7, len(caption), caption)])
    assert caption in rewritten(content, extension)
    assert caption not in rewritten(content, extension, strip_metadata=True)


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
    result, notes = images.encode(crop, "dng")
    assert any("whole frame" in note for note in notes)
    page = raw_page(result)
    assert (page.tags[50719].value, page.tags[50720].value) == ((10, 20), (30, 40))
    whole = developed(KINDS["compressed"], output_bps=16)
    assert np.array_equal(in_tifffile(encoded(crop, "tif")).asarray(), whole[20:60, 10:40])


def test_a_crop_replaces_the_users_crop():
    user_crop = (51125, 5, 4, (1, 4, 1, 4, 3, 4, 3, 4))
    picture = images.read(dng_bytes(exposed(filtered(light(), BAYER)), more_tags=[user_crop]))
    assert 51125 in raw_page(encoded(picture, "dng")).tags
    assert 51125 not in raw_page(encoded(picture.cropped(10, 20, 30, 40), "dng")).tags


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


def test_stripping_leaves_no_private_tag():
    content = dng_bytes(MOSAIC, more_tags=[(51105, 2, 0, "secret camera label"), (65000, 2, 0, "secret field")])
    assert rewritten(content).count(b"secret") == 3
    assert b"secret" not in rewritten(content, strip_metadata=True)


def shown(content):
    return in_tifffile(rewritten(content, "tif")).asarray()


@pytest.mark.parametrize(
    ("make", "peaks"),
    [
        (dng_bytes, (0.7, 0.76, 1)),
        (lambda values: dng_bytes(values.astype(np.float32)), (0.7, 1, 4)),
        (lambda values: makers_bytes(values, "NIKON CORPORATION", "NIKON D750"), (0.7, 3.4, 4.2)),
    ],
    ids=["dng", "floats", "nikon"],
)
def test_the_brightest_pixel_changes_no_exposure(make, peaks):
    greys = set()
    for peak in peaks:
        values = np.full((48, 48), 3000, np.uint16)
        values[5, 5] = peak * WHITE
        greys.add(int(shown(make(values))[24, 24, 1]))
    assert len(greys) == 1


@pytest.mark.parametrize(("pattern", "dtype"), [(X_TRANS, np.uint16), (QUAD_BAYER, np.uint16), (BAYER, np.float32)])
def test_every_sensor_develops_to_the_colours_of_the_scene(pattern, dtype):
    scene = np.full((48, 48, 3), (0.3, 0.2, 0.05))
    expected = shown(dng_bytes(exposed(filtered(scene, BAYER))))
    assert np.allclose(shown(dng_bytes(exposed(filtered(scene, pattern)).astype(dtype), pattern)), expected, rtol=0.01)


def test_an_x_trans_picture_is_the_same_on_any_number_of_threads():
    # LibRaw gives its threads tiles of 512 pixels.
    scene = np.tile(light(240), (3, 3, 1))[:, :528]
    content = dng_bytes(exposed(filtered(scene, X_TRANS), 500), X_TRANS)
    with threadpool_limits(1, "openmp"):
        alone = [rewritten(content, extension) for extension in ("ppm", "dng")]
    with threadpool_limits(4, "openmp"):
        assert [rewritten(content, extension) for extension in ("ppm", "dng")] == alone


@pytest.mark.parametrize("pattern", [BAYER, BAYER[::-1], X_TRANS, QUAD_BAYER])
def test_the_pattern_is_counted_from_the_corner_of_the_pixels(pattern):
    content = dng_bytes((1000 + sites_of(pattern, (48, 48))).astype(np.uint16), pattern, margin=2, orientation=6)
    picture = images.read(content)
    for (series,) in (picture.series, picture.cropped(1, 2, 20, 21).series, picture.as_type(np.dtype("f4")).series):
        assert np.array_equal(sites_of(series.cfa, series.pixels.shape), series.pixels - 1000)


def test_the_pattern_is_given_only_for_red_green_and_blue():
    def cfa(content):
        return images.read(content).series[0].cfa

    assert np.array_equal(cfa(KINDS["nikon"]), BAYER)
    assert np.array_equal(cfa(dng_bytes(MOSAIC, more_tags=[(50710, 1, 3, bytes([2, 1, 0]))])), 2 - BAYER)
    assert cfa(dng_bytes(MOSAIC, more_tags=[(50710, 1, 3, bytes([3, 4, 5]))])) is None
    assert cfa(KINDS["linear"]) is None


@pytest.mark.parametrize("kind", ["bayer", "nikon"])
def test_raw_is_recognised_without_its_extension(kind, tmp_path):
    (tmp_path / "shot").write_bytes(KINDS[kind])
    assert only_part(images.read(tmp_path / "shot")).values.shape == (1, *MOSAIC.shape, 1)
