"""FITS, held against astropy's reading of the input and the result."""

import gzip
import io

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from file_samples import encoded, noise, only_part, picture_of, rewritten

from pksvd_cli.errors import InputError
from pksvd_cli.files import images

SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 250.4, "CRVAL2": 36.5, "CRPIX1": 10.0, "CRPIX2": 20.0}
SKY |= {"CDELT1": -0.001, "CDELT2": 0.001, "OBSERVER": "secret", "BUNIT": "adu"}


def fits_bytes(*units):
    stream = io.BytesIO()
    fits.HDUList(list(units)).writeto(stream, checksum=True)
    return stream.getvalue()


def opened(content, **options):
    return fits.open(io.BytesIO(content), lazy_load_hdus=False, **options)


def sums_hold(content):
    units = opened(content, disable_image_compression=True, do_not_scale_image_data=True)
    return all(unit.verify_checksum() == unit.verify_datasum() == 1 for unit in units)


def with_cards(unit, **cards):
    unit.header.update(cards)
    return unit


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
    before, after = opened(content), opened(result)
    assert [unit.name for unit in after] == [unit.name for unit in before] and sums_hold(result)
    assert (after["SCI"].data == 7).all() and (after["CCD2"].data == 7).all()
    for name in ("PRIMARY", "ERR", "DQ", "STARS"):
        place = before[name].fileinfo()
        assert content[place["hdrLoc"] : place["datLoc"] + place["datSpan"]] in result
    assert dict(after["SCI"].header).items() >= SKY.items() and list(after["SCI"].header["HISTORY"]) == ["Denoised"]
    assert picture.notes == ["not denoised, but copied: ERR, DQ"]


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


def test_a_crop_keeps_its_place_on_the_sky():
    content = fits_bytes(
        with_cards(fits.PrimaryHDU(noise((40, 48), np.int16)), **SKY), fits.ImageHDU(noise((40, 48)), name="MASK")
    )
    (crop,) = opened(encoded(images.read(content).cropped(7, 9, 20, 21)))
    assert np.allclose(WCS(crop.header).wcs_pix2world(0, 0, 0), WCS(opened(content)[0].header).wcs_pix2world(7, 9, 0))


def test_stripping_keeps_the_sky_and_the_data_alone():
    result = rewritten(observation(), strip_metadata=True)
    assert b"secret" not in result and opened(result)["SCI"].header["CRVAL2"] == 36.5 and len(opened(result)) == 6


def test_other_formats_go_in_and_out():
    pixels = noise((40, 48, 3), np.uint16)
    content = encoded(picture_of(pixels), "fits")
    assert np.array_equal(opened(content)[0].data, np.moveaxis(pixels, 2, 0))
    png, notes = images.encode(images.read(content), "png")
    assert np.array_equal(images.read(png).series[0].pixels, pixels) and "FITS's cards" in notes[0]


def test_gzip_is_unpacked():
    assert rewritten(gzip.compress(observation())) == rewritten(observation())


def test_a_file_that_is_cut_anywhere_but_between_units_is_refused():
    content = observation()
    whole = {unit.fileinfo()["hdrLoc"] for unit in opened(content)}
    for end in set(range(1440, len(content) - 2880, 1440)) - whole:
        if content[end - 1 : end + 1] != b"\0\0":
            with pytest.raises(InputError, match=r"\A.+\Z"):
                images.read(content[:end])


def test_an_oversized_file_is_refused_from_the_header():
    content = (
        fits_bytes(fits.PrimaryHDU(noise((40, 48)))).replace(b"     48", b"  60000").replace(b"     40", b"  60000")
    )
    with pytest.raises(InputError, match=r"60000×60000.*--max-pixels"):
        images.read(content)


def test_a_file_of_tables_says_so():
    with pytest.raises(InputError, match="no image"):
        images.read(fits_bytes(fits.PrimaryHDU(np.zeros(100))))
