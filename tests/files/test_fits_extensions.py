"""Which arrays of a FITS file are denoised, on made-up data that is laid out as observatories lay out theirs."""

import gzip

import numpy as np
import pytest
from astropy.io import fits
from fits_samples import extension, fits_bytes, with_cards

from pksvd_cli.errors import InputError
from pksvd_cli.files import images

SHAPE = (64, 80)
ROWS, COLUMNS = np.indices(SHAPE)
STARS = sum(np.exp(-((ROWS - y) ** 2 + (COLUMNS - x) ** 2) / 8) for y, x in [(10, 12), (30, 60), (50, 25), (44, 70)])


def random(seed):
    return np.random.default_rng(seed)


def sky(seed=0, level=0, sigma=5):
    return random(seed).normal(level + 300 * STARS, sigma).astype(np.float32)


def raw(seed=0, level=1024, sigma=4):
    return np.rint(sky(seed, level, sigma)).astype(np.uint16)


def photons(rate, seed=0):
    return random(seed).poisson(rate * (1 + 20 * STARS)).astype(np.int32)


def scattered(values, share):
    return np.where(random(5).random(SHAPE) < share, random(6).choice(values, SHAPE), 0).astype(np.int32)


MAPS = {
    "flags": scattered([1, 2, 4, 16], 0.6),
    "sparse flags": scattered([4, 16, 512, 2049, 2**30], 0.03),
    "flags as floats": scattered([1, 8, 32], 0.1).astype(np.float32),
    "low flags": scattered([1, 2, 3], 0.05),
    "sparse mask": scattered([1], 0.01).astype(np.uint8),
    "dense mask": scattered([1], 0.4).astype(np.uint8),
    "labels": np.where(STARS > 0.02, 1 + ROWS // 20 + 4 * (COLUMNS // 40), 0).astype(np.int32),
    "bad columns": (COLUMNS % 17 == 3) * (1 + COLUMNS // 17).astype(np.int16),
    "coverage": (1 + (ROWS > 9) + (COLUMNS > 20)) * np.float32(350.5),
    "errors": np.sqrt(sky() + 100),
    "variance": sky() + 100,
    "inverse variance": 1 / (sky() + 100),
    "weights": random(7).normal(0.04, 0.001, SHAPE),
    "errors with a marker": np.where(ROWS < 9, -99, random(7).normal(5, 0.1, SHAPE)),
    "confidence": np.rint(random(7).normal(100, 3, SHAPE)).astype(np.int16),
    "background": 3 + np.sin(ROWS / 30) * np.cos(COLUMNS / 40),
    "binned background": 3 + np.sin(ROWS / 9)[:16, :20],
    "constant": np.ones(SHAPE),
}


def denoised(*units):
    """The numbers of the denoised units, counting those given from 1, and the notes."""
    content = fits_bytes(*units) if isinstance(units[0], fits.PrimaryHDU) else fits_bytes(fits.PrimaryHDU(), *units)
    picture = images.read(content)
    assert images.probe(gzip.compress(content)).layouts == picture.header.layouts
    return [series.metadata.container.unit.number for series in picture.series], picture.notes


@pytest.mark.parametrize("kind", MAPS)
@pytest.mark.parametrize("name", [None, "EXTRA"])
def test_a_map_is_known_by_its_content_before_or_after_its_image(kind, name):
    numbers, (note,) = denoised(extension(sky()), extension(MAPS[kind], name))
    assert numbers == [1] and (name or "extension 2") in note and "in case" in note and "file of its own" in note
    assert denoised(extension(MAPS[kind], name), extension(sky()))[0] == [2]


@pytest.mark.parametrize("kind", ["flags", "dense mask", "labels"])
def test_flags_and_labels_are_copied_under_an_images_name(kind):
    assert denoised(extension(MAPS[kind], "SCI"), extension(sky(), "CHIP"))[0] == [2]


@pytest.mark.parametrize(
    "names",
    [
        "SCI ERR DQ PIXELDQ GROUPDQ VAR_POISSON VAR_RNOISE AREA WAVELENGTH CON WHT",
        "SCI SAMP TIME CTX",
        "1-1.E.SCI 1-1.E.RMS 1-1.E.FLG",
        "IMAGE MASK VARIANCE",
        "DATA STAT DATA_DQ",
        "FLUX IVAR FLUXERR FLAGMAP RMSMAP WEIGHTMAP SEGMAP EXPMAP UNCERT",
        "integration rejection_low rejection_high",
    ],
)
def test_a_maps_name_is_enough_beside_an_image(names):
    numbers, (note,) = denoised(*(extension(sky(seed), name) for seed, name in enumerate(names.split())))
    assert numbers == [1] and note.startswith(f"not denoised, but copied: {names.split()[1].upper()}")


@pytest.mark.parametrize(
    "cards",
    [
        {"HDUCLAS2": "ERROR"},
        {"SCIDATA": "CHIP1"},
        {"EXTTYPE": "VARIANCE"},
        {"DES_EXT": "WEIGHT"},
        {"PRODTYPE": "wtmap"},
        {"BUNIT": "(10**(-20)*erg/s/cm**2)**2"},
        {"BUNIT": "erg-2 s2 cm4"},
        {"BUNIT": "s"},
    ],
    ids=str,
)
def test_a_maps_header_is_enough(cards):
    assert denoised(extension(sky(), "CHIP1", BUNIT="erg/s/cm**2"), extension(sky(1), "CHIP2", **cards))[0] == [1]


@pytest.mark.parametrize(
    ("unit", "square"),
    [
        ("nJy", "nJy2"),
        ("ELECTRONS", "1/ELECTRONS**2"),
        ("MJy/sr", "MJy^2/sr^2"),
        ("cm-2", "cm**(-4)"),
        ("1E-17 erg/(s cm2)", "(1E-17 erg/s/cm^2)^-2"),
        ("10**(-20)*erg/s/cm**2/Angstrom", "(10**(-20)*erg/s/cm**2/Angstrom)**2"),
    ],
)
def test_the_square_of_another_arrays_unit_marks_a_variance(unit, square):
    assert denoised(extension(sky(1), "CHIP1", BUNIT=square), extension(sky(), "CHIP2", BUNIT=unit))[0] == [2]


@pytest.mark.parametrize("unit", ["cm-2", "1/cm**2", "K2", "s"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_an_images_own_unit_does_not_make_it_a_map(unit, is_shared):
    errors = extension(MAPS["errors"], "ERR", BUNIT=unit if is_shared else "")
    assert denoised(extension(sky(), "SCI", BUNIT=unit), errors)[0] == [1]


@pytest.mark.parametrize("name", ["E_FLUX", "FLUX_SD", "DELTA_FLUX", "SCI_SE", "IMAGE_W", "IMAGE", "FLUX2"])
@pytest.mark.parametrize("kind", ["errors", "inverse variance"])
def test_a_derived_map_is_copied_whatever_word_its_name_has(name, kind):
    numbers, (note,) = denoised(extension(sky(), "FLUX"), extension(MAPS[kind], name))
    assert numbers == [1] and name in note


@pytest.mark.parametrize("name", ["E_FLUX", "FLUX_SD"])
def test_an_array_that_is_named_after_an_image_is_copied(name):
    assert denoised(extension(sky(1), name), extension(sky(), "FLUX"))[0] == [2]
    assert denoised(fits.PrimaryHDU(sky()), extension(MAPS["weights"], name))[0] == [0]


@pytest.mark.parametrize("kind", ["errors", "weights"])
def test_the_type_of_a_primary_image_is_not_that_of_its_extensions(kind):
    numbers, (note,) = denoised(with_cards(fits.PrimaryHDU(sky()), PRODTYPE="image"), extension(MAPS[kind]))
    assert numbers == [0] and "extension 1" in note
    assert denoised(with_cards(fits.PrimaryHDU(MAPS[kind]), PRODTYPE="wtmap"), extension(sky()))[0] == [1]


def test_maps_that_keep_their_scale_beside_a_stretched_image_are_named():
    science = extension(raw(level=30).clip(max=255).astype(np.uint8), "SCI")
    picture = images.read(fits_bytes(fits.PrimaryHDU(), science, extension(MAPS["errors"], "ERR")))
    _, (note,) = images.encode(picture.as_type(np.dtype(np.uint16)), "fits")
    assert note.endswith("old scale: ERR")
    assert images.encode(picture.as_type(np.dtype(np.float32)), "fits")[1] == []


def test_a_header_that_declares_data_overrules_name_and_content():
    assert denoised(extension(sky(), "SCI"), extension(MAPS["flags"], "DQ", HDUCLAS2="DATA"))[0] == [1, 2]


@pytest.mark.parametrize(
    "names",
    ["Segment00 Segment01", "Segment00 EXP0", "SEG1 SEG2", "SCI TIME_2", "S29 N4", "RED GREEN", "MASKED COVE", ". ."],
)
@pytest.mark.parametrize(
    "make",
    [
        sky,
        raw,
        lambda seed: raw(seed, 256, 1) * 16,
        lambda seed: np.rint(raw(seed) * 16.004).astype(np.uint16),
        lambda seed: np.where(COLUMNS < 50, 0, raw(seed)),
        lambda seed: np.where(ROWS < 40, np.nan, sky(seed, 100)),
        lambda seed: photons(0.02 + seed, seed),
        lambda seed: photons(1.02 - seed, seed),
    ],
)
def test_images_side_by_side_are_all_denoised(names, make):
    units = [extension(make(seed), name.strip(".") or None) for seed, name in enumerate(names.split())]
    assert denoised(*units) == ([1, 2], [])


def test_amplifiers_and_bands_are_images_whatever_their_noise():
    first = extension(raw(), "LEFT", DETSEC="[1:80,1:64]")
    assert denoised(first, extension(raw(1, sigma=40), "RIGHT", DETSEC="[81:160,1:64]"))[0] == [1, 2]
    assert denoised(extension(raw(), "CCD1"), extension(raw(1, sigma=40), "CCD2"))[0] == [1, 2]
    assert denoised(extension(sky(), "G"), extension(sky(1, sigma=500), "Z"))[0] == [1, 2]


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.1, 0.7, 3])
def test_a_few_photons_are_not_flags(rate):
    assert denoised(fits.PrimaryHDU(photons(rate)), extension(MAPS["background"]), extension(MAPS["flags"]))[0] == [0]
    assert denoised(fits.PrimaryHDU(photons(rate))) == ([0], [])


@pytest.mark.parametrize("name", ["SIGMA ORI", "NOISE", "EXPOSURE"])
def test_an_image_is_never_refused_for_its_name(name):
    assert denoised(extension(sky(), name)) == ([1], [])
    numbers, notes = denoised(extension(MAPS["flags"], "DQ"), extension(sky(), name))
    assert numbers == [2] and notes[0].endswith(name)


def test_an_image_without_noise_does_not_give_way_to_its_errors():
    for kind in ("constant", "coverage", "background"):
        assert denoised(fits.PrimaryHDU(MAPS[kind]), extension(MAPS["errors"], "ERR"))[0] == [0]


def test_a_map_in_a_file_of_its_own_is_denoised_with_a_word():
    numbers, (note,) = denoised(fits.PrimaryHDU(MAPS["flags"]))
    assert numbers == [0] and "seems to hold flags" in note


def test_a_file_of_nothing_but_maps_says_so():
    primary = with_cards(fits.PrimaryHDU(), PRODTYPE="wtmap")
    with pytest.raises(InputError, match=r"only flags.*S1, S2.*file of its own"):
        denoised(primary, extension(MAPS["weights"], "S1"), extension(MAPS["weights"], "S2"))


def test_compressed_cubes_are_judged_by_their_content_too():
    cubes = [np.stack([plane] * 5) for plane in (MAPS["flags"], raw())]
    assert denoised(*map(fits.CompImageHDU, cubes))[0] == [2]
