"""Lossy DNG, whose stored values become linear through a table, its levels and its opcodes."""

import struct

import numpy as np
import pytest
from file_samples import rewritten
from raw_samples import OPCODES, developed, light, lossy_dng_bytes, polynomial, raw_page, table

from pksvd_cli.errors import InputError
from pksvd_cli.files import images

CODED = (255 * light(96) ** (1 / 3)).astype(np.uint8)
GAINS = np.array([0.5, 1, 0.8])
CUBES = [polynomial(plane, [0, 0.1 * gain, 0, 0.9 * gain]) for plane, gain in enumerate(GAINS)]
SQUARES = (np.arange(256) ** 2).astype(np.uint16)


def cubed(x):
    return GAINS * (0.1 * x + 0.9 * x**3)


def linear(content):
    page = raw_page(content)
    black = np.array(page.tags[50714].value)
    return (page.asarray() - black) / (page.tags[50717].value - black)


def test_libraw_sees_the_tones_of_the_original():
    content = lossy_dng_bytes(CODED, CUBES)
    result, notes = images.encode(images.read(content), "dng")
    assert np.abs(developed(result).astype(int) - developed(content)).max() <= 1
    assert notes == []


@pytest.mark.parametrize("jpeg_xl", [False, True])
@pytest.mark.parametrize(
    ("opcodes", "options", "curve"),
    [
        (CUBES, {"black": 90}, lambda v: cubed((v - 90) / 165)),
        (CUBES, {"white": 65025, "more_tags": [(50712, 3, 256, SQUARES)]}, lambda v: cubed((v / 255) ** 2)),
        ([], {"white": 65025, "more_tags": [(50712, 3, 256, SQUARES)]}, lambda v: (v / 255) ** 2),
        ([table(0, np.arange(65536) // 2), *CUBES], {}, lambda v: cubed(v / 510)),
    ],
    ids=["black level", "table and polynomials", "table", "two maps"],
)
def test_the_values_are_those_of_the_specification(opcodes, options, curve, jpeg_xl):
    content = lossy_dng_bytes(CODED, opcodes, jpeg_xl=jpeg_xl, **options)
    result, notes = images.encode(images.read(content), "dng")
    assert np.allclose(linear(result), curve(raw_page(content).asarray().astype(float)), atol=5e-5)
    assert 51009 not in raw_page(result).tags
    assert any("not compared" in note for note in notes)


def test_later_opcodes_stay():
    result = rewritten(lossy_dng_bytes(CODED, [*CUBES, OPCODES[4:]]))
    assert raw_page(result).tags[51009].value == OPCODES


def test_curves_that_cannot_be_applied_are_refused():
    half = CUBES[0].replace(struct.pack(">2I", 4096, 4096), struct.pack(">2I", 48, 96))
    on_stored = struct.pack(">I", 1) + CUBES[0]
    for content in (
        lossy_dng_bytes(CODED, [half]),
        lossy_dng_bytes(CODED, [OPCODES[4:], *CUBES]),
        lossy_dng_bytes(CODED, CUBES, more_tags=[(51008, 7, len(on_stored), on_stored)]),
    ):
        with pytest.raises(InputError, match="this kind of DNG is not supported"):
            images.read(content)
