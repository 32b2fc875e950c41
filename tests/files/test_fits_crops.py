"""Crops of FITS files, held against astropy's world coordinates."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS, Wcsprm
from file_samples import encoded, noise
from fits_samples import SKY, extension, fits_bytes, opened, stored_values, sums_hold, with_cards

from pksvd_cli.files import images

PIXELS = noise((40, 48), np.float32)
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2, "A_2_0": 1e-3, "B_1_1": 2e-3}
TPV = {"CTYPE1": "RA---TPV", "CTYPE2": "DEC--TPV", "PV1_1": 1.0, "PV2_1": 1.0, "PV1_4": 0.5, "PV2_5": 0.7}
PLATE = {"PLTRAH": 14, "PLTRAM": 37, "PLTRAS": 46.9, "PLTDECSN": "-", "PLTDECD": 60, "PLTDECM": 12, "PLTDECS": 59.3}
PLATE |= {"CNPIX1": 8860, "CNPIX2": 1708, "XPIXELSZ": 25.3, "YPIXELSZ": 25.3, "PPO3": 176617.0, "PPO6": 177193.0}
PLATE |= {f"AMD{axis}{term}": {1: 67.2, 4: 1e-4}.get(term, 0.0) for axis in "XY" for term in range(1, 14)}
ALTERNATE = {f"{key}B": value for key, value in SKY.items() if key.startswith("C")} | {"CRPIX1B": -300.0}


def lookup(kind, record, name):
    """The cards and the tables of a distortion."""
    cards = {}
    tables = []
    for axis in (1, 2):
        cards[f"{kind}{axis}"] = "Lookup"
        fields = {"EXTVER": axis, "NAXES": 2, "AXIS.1": 1, "AXIS.2": 2}
        cards |= {f"{record}{axis}.{field}": value for field, value in fields.items()}
        tables.append(extension(noise((6, 7), np.float32, seed=axis), name, EXTVER=axis, CDELT1=8.0, CDELT2=8.0))
    return cards, tables


CONVENTIONS = {
    "plain": lambda: (SKY, []),
    "no reference pixel": lambda: ({key: value for key, value in SKY.items() if "CRPIX" not in key}, []),
    "SIP": lambda: (SKY | SIP, []),
    "TPV": lambda: (SKY | TPV, []),
    "plate": lambda: (PLATE, []),
    "alternate": lambda: (SKY | ALTERNATE, []),
    "lookup": lambda: lookup("CPDIS", "DP", "WCSDVARR"),
    "detector": lambda: lookup("D2IMDIS", "D2IM", "D2IMARR"),
    "old detector": lambda: ({"AXISCORR": 1}, [extension(noise(48, np.float32), "D2IMARR")]),
}


def cropped(content, box=(7, 9, 20, 21), axes=None, **options):
    return images.encode(images.read(content, axes=axes).cropped(*box), "fits", **options)


def on_sky(content, columns, rows, key):
    units = opened(content)
    return WCS(units[0].header, units, key=key).all_pix2world(columns, rows, 0)


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize(("row_order", "first_row"), [("TOP-DOWN", 9), ("BOTTOM-UP", 10)])
@pytest.mark.parametrize("stripping", [False, True])
def test_every_pixel_keeps_its_place_on_the_sky(convention, row_order, first_row, stripping):
    cards, tables = CONVENTIONS[convention]()
    cards = SKY | cards if tables else cards
    content = fits_bytes(with_cards(fits.PrimaryHDU(PIXELS), ROWORDER=row_order, **cards), *tables)
    result, notes = cropped(content, strip_metadata=stripping)
    assert np.array_equal(opened(result)[0].data, PIXELS[first_row : first_row + 21, 7:27])
    rows, columns = np.indices((21, 20))
    key = "B" if convention == "alternate" else " "
    expected = on_sky(content, columns + 7, rows + first_row, key)
    assert np.allclose(on_sky(result, columns, rows, key), expected, rtol=0, atol=1e-9)
    assert not notes and sums_hold(result)


def test_a_polynomial_distortion_moves_with_the_crop():
    cards = dict(SKY)
    for axis in (1, 2):
        cards[f"CPDIS{axis}"] = "TPD"
        cards |= {f"DP{axis}.NAXES": 2, f"DP{axis}.OFFSET.1": 5, f"DP{axis}.TPD.FWD.5": 1e-3}
    content = fits_bytes(with_cards(fits.PrimaryHDU(PIXELS), **cards))
    # astropy's own class has no such polynomials, but the WCSLIB inside it does.
    before, after = (Wcsprm(opened(each)[0].header.tostring().encode()) for each in (content, cropped(content)[0]))
    assert np.allclose(after.p2s([[15, 18]], 0)["world"], before.p2s([[22, 27]], 0)["world"], rtol=0, atol=1e-9)


def test_arrays_of_the_same_size_are_cropped_exactly_and_the_others_are_named():
    errors = noise((40, 48), np.int16)
    flags = noise((2, 40, 48), np.uint32)
    mask = noise((40, 48), np.int16, seed=2)
    content = fits_bytes(
        with_cards(fits.PrimaryHDU(errors.copy()), EXTNAME="WHT", BSCALE=0.1, BLANK=-1),
        extension(PIXELS, "SCI", **SKY),
        extension(flags, "DQ", **SKY),
        fits.CompImageHDU(mask, name="MASK", compression_type="HCOMPRESS_1"),
        with_cards(fits.ImageHDU(name="TIME"), NPIX1=48, NPIX2=40, PIXVALUE=1.0),
        extension(PIXELS[:9, :9], "PSF"),
        fits.BinTableHDU.from_columns([fits.Column("x", "E", array=[1.0])], name="STARS"),
    )
    result, notes = cropped(content, (7, 9, 20, 17))
    units = opened(result)
    assert np.array_equal(stored_values(result), errors[9:26, 7:27]) and units[0].header["BSCALE"] == 0.1
    assert np.array_equal(units["DQ"].data, flags[:, 9:26, 7:27]) and units["DQ"].header["CRPIX1"] == 3
    assert np.array_equal(units["MASK"].data, mask[9:26, 7:27]) and isinstance(units["MASK"], fits.CompImageHDU)
    assert (units["TIME"].header["NPIX1"], units["TIME"].header["NPIX2"]) == (20, 17)
    assert units["PSF"].shape == (9, 9) and len(units) == 7 and sums_hold(result)
    assert notes == ["copied whole, so any pixel positions in them are those of the uncropped image: PSF, STARS"]


def test_coordinates_that_an_extension_inherits_move_too():
    result, _ = cropped(fits_bytes(with_cards(fits.PrimaryHDU(), **SKY), extension(PIXELS, INHERIT=True)))
    assert opened(result)[0].header["CRPIX2"] == 11 and sums_hold(result)


def test_iraf_sections_follow_the_crop_through_binning_and_flips():
    cards = {"DATASEC": "[11:48,1:40]", "BIASSEC": "[1:5,1:40]", "TRIMSEC": "[13:46,1:40]", "LTV1": 10.0}
    cards |= {"CCDSEC": "[1:76,1:80]", "DETSEC": "[176:101,1:80]", "DATASECB": "[30:48,1:40]", "DETSECB": "[1:19,1:40]"}
    result, notes = cropped(fits_bytes(with_cards(fits.PrimaryHDU(PIXELS), **cards)))
    header = opened(result)[0].header
    assert {key: header[key] for key in header if "SEC" in key} == {
        "DATASEC": "[4:20,1:21]",
        "TRIMSEC": "[6:20,1:21]",
        "CCDSEC": "[1:34,19:60]",
        "DETSEC": "[176:143,19:60]",
    }
    assert (header["LTV1"], header["LTV2"], header["LTM2_2"]) == (3, -9, 1)
    assert notes == ["left out, as they do not apply to the crop: the cards BIASSEC, DATASECB, DETSECB"]


@pytest.mark.parametrize("row_order", ["TOP-DOWN", "BOTTOM-UP"])
def test_the_bayer_pattern_follows_the_displayed_corner(row_order):
    content = fits_bytes(with_cards(fits.PrimaryHDU(PIXELS), BAYERPAT="RGGB", XBAYROFF=1, ROWORDER=row_order))
    header = opened(cropped(content)[0])[0].header
    assert (header["XBAYROFF"], header["YBAYROFF"]) == (0, 1)


def test_a_crop_along_the_axes_that_the_user_names_moves_their_coordinates():
    cube = noise((40, 5, 48), np.float32)
    content = fits_bytes(with_cards(fits.PrimaryHDU(cube), **SKY, CRPIX3=1.0), extension(cube, "STAT"))
    image, variance = opened(cropped(content, axes="YZX")[0])
    assert [image.header[f"CRPIX{axis}"] for axis in (1, 2, 3)] == [3, 20, -8]
    assert np.array_equal(variance.data, cube[9:30, :, 7:27])


def test_compressed_blanks_survive_a_crop():
    stored = noise((40, 48), np.int16) // 2
    stored[12, 12] = -32768
    content = fits_bytes(fits.PrimaryHDU(), with_cards(fits.CompImageHDU(stored), BLANK=-32768))
    result = encoded(images.read(content).cropped(7, 9, 20, 21))
    assert np.array_equal(stored_values(result, 1), stored[9:30, 7:27])
    assert opened(result, do_not_scale_image_data=True)[1].header["BLANK"] == -32768
