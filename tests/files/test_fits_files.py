"""FITS, held against astropy's reading of the input and the result."""

import gzip
from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from file_samples import encoded, in_pillow, noise, npy_bytes, only_part, picture_of, rewritten, tiff_bytes
from fits_samples import SKY, extension, fits_bytes, opened, stored_values, sums_hold, with_cards

from pksvd_cli.errors import InputError
from pksvd_cli.files import images
from pksvd_cli.files.formats import FITS
from pksvd_cli.files.residual_metadata import residual_metadata
from pksvd_cli.files.series import Series


def observation():
    table = fits.BinTableHDU.from_columns([fits.Column("flux", "PE()", array=[[1.0], [2.0, 3.0]])], name="STARS")
    return fits_bytes(
        with_cards(fits.PrimaryHDU(), SITELAT="secret"),
        with_cards(fits.ImageHDU(noise((40, 48), np.float32), name="SCI"), **SKY),
        fits.ImageHDU(noise((40, 48), np.float32, seed=1), name="ERR"),
        fits.ImageHDU(noise((40, 48), np.uint16), name="DQ"),
        fits.ImageHDU(noise((5, 16, 24), np.uint16), name="CCD2"),
        table,
    )


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize("shape", [(40, 48), (3, 40, 48), (2, 5, 16, 24)])
def test_every_type_and_shape_comes_back_identical(dtype, shape):
    pixels = noise(shape, dtype)
    picture = images.read(fits_bytes(fits.PrimaryHDU(pixels.copy())))
    result = encoded(picture)
    assert picture.series[0].pixels.dtype == dtype and np.array_equal(picture.series[0].pixels, pixels)
    assert np.array_equal(opened(result)[0].data, pixels) and sums_hold(result)


def test_scaled_values_are_denoised_as_they_are_meant_and_stored_as_they_were():
    stored = noise((40, 48), np.int16)
    stored[3, 4] = -32768
    content = fits_bytes(with_cards(fits.PrimaryHDU(stored.copy()), BSCALE=0.037, BZERO=1e6, BLANK=-32768))
    picture = images.read(content)
    assert np.isnan(picture.series[0].pixels[3, 4]) and picture.series[0].pixels[0, 0] == 1e6 + 0.037 * stored[0, 0]
    (unit,) = opened(encoded(picture), do_not_scale_image_data=True)
    assert np.array_equal(unit.data, stored) and (unit.header["BSCALE"], unit.header["BLANK"]) == (0.037, -32768)
    picture.series[0].pixels[0, 0] = 0
    assert opened(encoded(picture), do_not_scale_image_data=True)[0].data[0, 0] == -32767


def test_blank_pixels_are_no_data_and_become_nan_in_floats():
    pixels = noise((40, 48), np.uint16, top=1000) + 1
    pixels[5, 6] = 0
    picture = images.read(fits_bytes(with_cards(fits.PrimaryHDU(pixels), BLANK=-32768)))
    assert np.argwhere(only_part(picture).volume.gaps()).tolist() == [[5, 6, 0]]
    (unit,) = opened(encoded(picture.as_type(np.dtype(np.float32))))
    assert np.argwhere(np.isnan(unit.data)).tolist() == [[5, 6]] and not {"BLANK", "BZERO"} & set(unit.header)


def test_masks_errors_and_tables_are_copied_byte_for_byte():
    content = observation()
    picture = images.read(content)
    for part in picture.parts():
        part.values[...] = 7
    result = encoded(picture.with_history("Denoised"))
    before = opened(content)
    after = opened(result)
    assert [unit.name for unit in after] == [unit.name for unit in before] and sums_hold(result)
    assert (after["SCI"].data == 7).all() and (after["CCD2"].data == 7).all()
    for name in ("PRIMARY", "ERR", "DQ", "STARS"):
        place = before[name].fileinfo()
        assert content[place["hdrLoc"] : place["datLoc"] + place["datSpan"]] in result
    assert dict(after["SCI"].header).items() >= SKY.items() and list(after["SCI"].header["HISTORY"]) == ["Denoised"]
    assert picture.notes == ["not denoised, but copied: ERR, DQ (to denoise one, save it as a file of its own)"]


@pytest.mark.parametrize(
    ("dtype", "method"), [("i2", "RICE_1"), ("u2", "RICE_1"), ("i4", "HCOMPRESS_1"), ("f4", "RICE_1")]
)
def test_compressed_tiles_stay_compressed_and_lose_nothing_more(dtype, method, monkeypatch):
    unit = fits.CompImageHDU(
        noise((48, 48), dtype) // 4 if dtype == "i4" else noise((48, 48), dtype), compression_type=method
    )
    content = fits_bytes(fits.PrimaryHDU(), with_cards(unit, **SKY))
    result = rewritten(content)
    after = opened(result)[1]
    assert isinstance(after, fits.CompImageHDU) and after.header["CRVAL1"] == 250.4 and sums_hold(result)
    assert np.array_equal(after.data, opened(content)[1].data)
    monkeypatch.setattr("time.time", lambda: 2e9)
    # gzip puts the time into each tile of floats.
    assert rewritten(content) == result or dtype == "f4"


def with_no_data(content, value):
    picture = images.read(content)
    return picture.with_series([replace(series, no_data=value) for series in picture.series])


@pytest.mark.parametrize(
    ("dtype", "cards"), [("f4", {}), ("f8", {}), ("i2", {}), ("i2", {"BSCALE": 0.25, "BZERO": 1})], ids=str
)
@pytest.mark.parametrize("result_type", [None, np.float32])
def test_the_users_no_data_value_comes_back_exactly(dtype, cards, result_type):
    stored = noise((40, 48), dtype)
    marked = noise((40, 48), seed=1) < 80
    stored[marked] = -4000 if cards else -999
    picture = with_no_data(fits_bytes(with_cards(fits.PrimaryHDU(stored), **cards)), -999.0)
    if picture.series[0].layout.dtype.kind == "f":
        picture.series[0].pixels[~marked] = -998.9 + 0.05 * noise((40, 48), np.float32)[~marked].clip(-1, 1)
    result = opened(encoded(picture.as_type(np.dtype(result_type)) if result_type else picture))[0]
    assert np.array_equal(result.data == -999, marked) and "BLANK" not in result.header


@pytest.mark.parametrize("no_data", [None, 0.0, 0.5, -1e9])
@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
def test_blank_pixels_take_no_part_and_come_back_whatever_else_is_no_data(no_data, dtype):
    pixels = (20000 + 10 * noise((40, 48), np.float32)).astype(dtype)
    pixels[3, 3:9] = 32767
    pixels[20, 20] = 0
    blank = 32767 if dtype == np.int16 else -1
    content = fits_bytes(with_cards(fits.PrimaryHDU(pixels.copy()), BLANK=blank))
    picture = with_no_data(content, no_data)
    assert np.array_equal(only_part(picture).volume.gaps()[..., 0], (pixels == 32767) | (pixels == no_data))
    picture.series[0].pixels[0, 0] = 32767 if no_data == 0 else 1
    result = encoded(picture)
    assert opened(result, do_not_scale_image_data=True)[0].header["BLANK"] == blank
    assert np.array_equal(stored_values(result) == blank, pixels == 32767)
    assert stored_values(result)[20, 20] == stored_values(content)[20, 20]
    floats = opened(encoded(picture.cropped(2, 1, 30, 30).as_type(np.dtype(np.float32))))[0].data
    assert np.array_equal(np.isnan(floats), pixels[1:31, 2:32] == 32767) and floats[19, 18] == 0


def test_blank_pixels_that_were_filled_stay_filled():
    pixels = noise((40, 48), np.int16, top=-1000) // 2
    pixels[3, 3] = -32768
    picture = with_no_data(fits_bytes(with_cards(fits.PrimaryHDU(pixels), BLANK=-32768)), 0.0)
    picture.series[0].pixels[3, 3] = -5000
    assert stored_values(encoded(picture))[3, 3] == -5000


def test_no_data_of_another_format_keeps_its_value():
    whole = with_no_data(npy_bytes(np.arange(480, dtype=np.uint16).reshape(20, 24)), 7.0)
    assert opened(encoded(whole, "fits"), do_not_scale_image_data=True)[0].header["BLANK"] == 7 - 32768
    content, notes = images.encode(whole.as_type(np.dtype(np.float32)), "fits")
    assert opened(content)[0].data[0, 7] == 7 and "keep the value 7" in notes[0]


@pytest.mark.parametrize(("row_order", "is_flipped"), [("BOTTOM-UP", True), ("TOP-DOWN", False), (None, False)])
@pytest.mark.parametrize("shape", [(40, 48), (3, 40, 48)])
def test_the_row_order_is_followed_in_other_formats_and_kept_in_fits(row_order, is_flipped, shape):
    pixels = noise(shape)
    cards = {"ROWORDER": row_order} if row_order else {}
    content = fits_bytes(with_cards(fits.PrimaryHDU(), **cards), extension(pixels))
    shown = np.moveaxis(pixels, 0, -1) if len(shape) == 3 else pixels
    assert np.array_equal(in_pillow(rewritten(content, "png")), shown[::-1] if is_flipped else shown)
    for stripping in (False, True):
        result = opened(rewritten(content, strip_metadata=stripping))
        assert np.array_equal(result[1].data, pixels) and result[0].header.get("ROWORDER") == row_order


def test_the_header_for_a_residual_has_the_row_order_and_coordinates_but_no_scaling():
    image = extension(noise((40, 48), np.int16), "SCI", BSCALE=0.5, BLANK=-32768, **SKY)
    content = fits_bytes(with_cards(fits.PrimaryHDU(), ROWORDER="BOTTOM-UP"), image, extension(noise((40, 48)), "DQ"))
    picture = images.read(content)
    (series,) = picture.series
    metadata = residual_metadata(series, FITS)
    assert encoded(picture) == rewritten(content)
    picture.series = [Series(noise((40, 48), np.float64), series.layout, metadata)]
    primary, removed = opened(encoded(picture))
    assert np.array_equal(removed.data, noise((40, 48), np.float64))
    assert primary.header["ROWORDER"] == "BOTTOM-UP" and removed.header["CRVAL1"] == 250.4


@pytest.mark.parametrize("axes", ["SYX", "YXS", "ZSYX", "ZYXS", "SZYX", "YSX", "XYS"])
def test_samples_become_planes_wherever_their_axis_was(axes):
    sizes = {"Z": 5, "S": 3, "Y": 16, "X": 24}
    pixels = noise([sizes[letter] for letter in axes], np.uint16)
    (result,) = opened(encoded(images.read(npy_bytes(pixels), axes=axes), "fits"))
    assert np.array_equal(result.data, pixels.transpose([axes.index(letter) for letter in "ZSYX" if letter in axes]))


def test_a_planar_tiff_keeps_its_planes_and_says_that_its_top_comes_first():
    pixels = noise((3, 16, 24))
    (result,) = opened(rewritten(tiff_bytes(pixels, photometric="rgb", planarconfig="separate"), "fits"))
    assert np.array_equal(result.data, pixels) and result.header["ROWORDER"] == "TOP-DOWN"


def test_stripping_keeps_the_sky_and_the_data_alone():
    result = rewritten(observation(), strip_metadata=True)
    assert b"secret" not in result and opened(result)["SCI"].header["CRVAL2"] == 36.5 and len(opened(result)) == 6


def test_stripping_reaches_the_copied_extensions_and_names_the_tables_that_it_drops():
    log = fits.BinTableHDU.from_columns([fits.Column("pi", "8A", array=["secret"])], name="HDRTAB")
    mask = with_cards(fits.CompImageHDU(noise((40, 48), np.int16), name="MASK"), PSEUDONY="secret")
    content = fits_bytes(fits.PrimaryHDU(noise((40, 48))), extension(noise((40, 48)), "ERR", **SKY), mask, log)
    result, notes = images.encode(images.read(content), "fits", strip_metadata=True)
    assert b"secret" not in result and sums_hold(result)
    assert np.array_equal(opened(result)["MASK"].data, noise((40, 48), np.int16))
    assert notes == ["left out, as their text may be personal: HDRTAB"]


def test_other_formats_go_in_and_out():
    pixels = noise((40, 48, 3), np.uint16)
    content = encoded(picture_of(pixels), "fits")
    assert np.array_equal(opened(content)[0].data, np.moveaxis(pixels, 2, 0))
    png, notes = images.encode(images.read(content), "png")
    assert np.array_equal(images.read(png).series[0].pixels, pixels) and "FITS's cards" in notes[0]


def test_gzip_is_unpacked():
    content = observation()
    assert rewritten(gzip.compress(content)) == rewritten(content)


def test_a_file_that_is_cut_anywhere_but_between_units_is_refused():
    content = observation()
    whole = {unit.fileinfo()["hdrLoc"] for unit in opened(content)}
    for end in set(range(1440, len(content), 1440)) - whole:
        with pytest.raises(InputError, match=r"\A.+\Z"):
            images.read(content[:end])


def test_a_file_that_is_cut_in_its_padding_is_refused_unless_none_was_written():
    content = fits_bytes(fits.PrimaryHDU(), *(extension(noise((32, 32), np.float32)) for _ in range(2)))
    with pytest.raises(InputError, match="cut short"):
        images.read(content[: 2 * 2880 + 4096 + 500])
    assert rewritten(content[: 4096 - 2 * 2880]) == rewritten(content)


def test_missing_extensions_and_foreign_bytes_are_named():
    content = fits_bytes(with_cards(fits.PrimaryHDU(), NEXTEND=2), extension(noise((32, 32))))
    assert images.read(content + b"a signature").notes == [
        "left out: 11 bytes after the last extension, which are not FITS",
        "it declares 2 extensions and has 1, so it may have been cut short",
    ]


def test_an_oversized_file_is_refused_from_the_header():
    content = (
        fits_bytes(fits.PrimaryHDU(noise((40, 48)))).replace(b"     48", b"  60000").replace(b"     40", b"  60000")
    )
    with pytest.raises(InputError, match=r"60000×60000.*--max-pixels"):
        images.read(content)


def test_a_file_that_says_it_is_not_standard_is_refused():
    content = fits_bytes(fits.PrimaryHDU(noise((40, 48)))).replace(b"   T /", b"   F /", 1)
    with pytest.raises(InputError, match="does not follow the standard"):
        images.read(content)


def test_a_file_of_tables_says_so():
    with pytest.raises(InputError, match="no image"):
        images.read(fits_bytes(fits.PrimaryHDU(np.zeros(100))))


def test_colour_planes_become_the_samples_of_a_tiff():
    planes = noise((3, 20, 24), np.uint16)
    (series,) = images.read(rewritten(fits_bytes(fits.PrimaryHDU(planes)), "tif")).series
    assert series.layout.colour == "rgb"
    np.testing.assert_array_equal(series.pixels, np.moveaxis(planes, 0, -1))
