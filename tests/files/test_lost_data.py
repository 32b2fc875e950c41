"""Files that once came out wrong, or passed for whole, with no word."""

import logging
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from file_samples import encoded, gradient, in_pillow, in_tifffile, noise, pillow_bytes, rewritten, tiff_bytes
from PIL import Image

from pksvd_cli.errors import InputError
from pksvd_cli.files import images
from pksvd_cli.files.codecs import tiff_writing

IMAGEJ = Path("/usr/share/java/ij.jar")
SUM_OF_PLANES = """class Sums {
    public static void main(String[] paths) {
        ij.ImageStack stack = new ij.io.Opener().openImage(paths[0]).getStack();
        for (int plane = 1; plane <= stack.getSize(); plane++) {
            ij.process.ImageStatistics found = stack.getProcessor(plane).getStats();
            System.out.println(Math.round(found.mean * found.pixelCount));
        }
    }
}"""
PHOTO = np.kron(noise((12, 16, 3)), np.ones((8, 8, 1), np.uint8)) // 2 + noise((96, 128, 3), top=40)


@pytest.mark.skipif(not (IMAGEJ.exists() and shutil.which("javac")), reason="needs Debian's imagej")
@pytest.mark.parametrize(("dtype", "large"), [("u1", False), ("u2", False), ("u2", True)])
def test_imagej_reads_what_we_write(dtype, large, tmp_path, monkeypatch):
    pixels = noise((5, 30, 40), dtype)
    if large:
        monkeypatch.setattr(tiff_writing, "_CLASSIC_BYTES", 5000)
    content = rewritten(tiff_bytes(pixels, imagej=True, compression="zlib"))
    (tmp_path / "a.tif").write_bytes(content)
    (tmp_path / "Sums.java").write_text(SUM_OF_PLANES)
    command = ["java", "-Djava.awt.headless=true", "-cp", IMAGEJ, tmp_path / "Sums.java", tmp_path / "a.tif"]
    assert list(map(int, subprocess.check_output(command, timeout=120).split())) == pixels.sum(axis=(1, 2)).tolist()
    assert not in_tifffile(content).is_bigtiff
    assert np.array_equal(images.read(content).series[0].pixels, pixels)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"optimize": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("quality", [50, 100])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("zeros", [False, True])
def test_half_a_jpeg_is_refused(options, quality, ending, zeros):
    content = pillow_bytes(PHOTO, "JPEG", quality=quality, **options)
    half = len(content) // 2
    with pytest.raises(InputError, match="damaged"):
        images.read(content[:half] + bytes(half * zeros) + ending)


@pytest.mark.parametrize("picture", [PHOTO, np.zeros((400, 400), np.uint8)], ids=["photo", "black"])
@pytest.mark.parametrize("padding", [0, 3, 5000])
def test_padding_in_a_jpeg_is_no_damage(picture, padding):
    content = pillow_bytes(picture, "JPEG", optimize=True)
    padded = content[:-2] + bytes(padding) + content[-2:] + bytes(padding)
    assert np.array_equal(images.read(padded).series[0].pixels, in_pillow(content))


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
def test_damage_is_found_with_logging_off(options):
    content = tiff_bytes(noise((6, 32, 32), np.uint16), **options)
    logging.disable()
    try:
        for end in range(100, len(content) - 100, 197):
            with pytest.raises(InputError):
                images.read(content[:end])
    finally:
        logging.disable(logging.NOTSET)


def ome_file(pages, sizes, blocks):
    xml = (
        '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:a">'
        f'<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" SizeX="12" SizeY="10" {sizes}>'
        f'<Channel ID="Channel:0:0" SamplesPerPixel="1"/>{blocks}</Pixels></Image></OME>'
    )
    return tiff_bytes(noise((pages, 10, 12)), description=xml, metadata=None, photometric="minisblack")


def test_a_block_with_no_page_and_no_count_means_every_page():
    blocks = "".join(
        f'<TiffData FirstT="{t}"><UUID FileName="{n}.tif">urn:uuid:{n}</UUID></TiffData>' for t, n in enumerate("ab")
    )
    result = in_tifffile(rewritten(ome_file(5, 'SizeZ="5" SizeC="1" SizeT="2"', blocks)))
    assert [(series.axes, series.shape) for series in result.series] == [("ZYX", (5, 10, 12))]


@pytest.mark.parametrize("block", ["<TiffData/>", '<TiffData PlaneCount="100000000"/>'])
def test_planes_that_cannot_be_there_are_refused_from_their_number(block):
    with pytest.raises(InputError, match="100,000,000"):
        images.probe(ome_file(1, 'SizeZ="100000000" SizeC="1" SizeT="1"', block))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({33550: (2, 3, 0), 33922: (0, 0, 0, 100, 900, 0)}, {33922: (0, 0, 0, 110, 879, 0)}),
        ({33922: (0, 0, 0, 1, 2, 0, 30, 20, 0, 3, 4, 0)}, {33922: (-5, -7, 0, 1, 2, 0, 25, 13, 0, 3, 4, 0)}),
        ({34264: (2, 1, 0, 100, 1, -3, 0, 900, *[0] * 7, 1)}, {34264: (2, 1, 0, 117, 1, -3, 0, 884, *[0] * 7, 1)}),
    ],
)
def test_a_crop_of_a_map_stays_in_its_place(before, after):
    content = tiff_bytes(noise((30, 40)), extratags=[(code, "d", len(value), value) for code, value in before.items()])
    tags = in_tifffile(encoded(images.read(content).cropped(5, 7, 10, 10))).pages[0].tags
    assert {code: tuple(np.ravel(tags[code].value)) for code in after} == after


@pytest.mark.parametrize(("unit", "dpi"), [(1, None), (2, (100, 200)), (3, (254, 508))])
def test_the_resolution_in_exif_keeps_its_unit_and_both_figures(unit, dpi):
    exif = Image.Exif()
    exif.update({282: 100, 283: 200, 296: unit})
    result = in_pillow(rewritten(pillow_bytes(gradient(), "JPEG", exif=exif)))
    assert (result.info["jfif_density"] if result.info["jfif_unit"] else None) == dpi


def test_a_resolution_with_no_unit_gets_none():
    jpeg = bytearray(pillow_bytes(gradient(), "JPEG"))
    jpeg[14:18] = struct.pack(">HH", 100, 200)
    assert rewritten(bytes(jpeg))[13:18] == jpeg[13:18]
    tiff = tiff_bytes(gradient(), resolution=(100, 200), resolutionunit=1)
    page = in_tifffile(rewritten(tiff)).pages[0]
    assert (page.resolution, page.resolutionunit) == ((100, 200), 1)
    assert in_pillow(rewritten(tiff, "jpg")).info["jfif_unit"] == 0


def test_exif_in_several_segments_is_kept():
    exif = Image.Exif()
    exif[270] = "long " * 20_000
    block = exif.tobytes()[6:]
    plain = pillow_bytes(gradient(), "JPEG")
    parts = [b"Exif\0\0" + block[start : start + 60_000] for start in (0, 60_000)]
    content = (
        plain[:20] + b"".join(b"\xff\xe1" + struct.pack(">H", len(part) + 2) + part for part in parts) + plain[20:]
    )
    assert in_pillow(rewritten(content)).getexif()[270] == exif[270]


@pytest.mark.parametrize(("name", "word"), [(b"ICCRGBG1012", "ICC"), (b"XMP DataXMP", "XMP")])
def test_a_gifs_extensions_are_named(name, word):
    content = pillow_bytes(noise((9, 9)), "GIF")
    assert word in images.read(content[:-1] + b"\x21\xff\x0b" + name + b"\x03abc\0;").notes[0]


@pytest.mark.parametrize(
    ("bigtiff", "magic"), [(False, 54773648), (True, 117637889)], ids=["Micro-Manager", "ScanImage"]
)
def test_a_block_after_the_header_is_named(bigtiff, magic):
    content = bytearray(tiff_bytes(noise((9, 9)), bigtiff=bigtiff, metadata=None))
    # The directory moves to the end, and the block takes its place.
    start, form = (16, "<Q") if bigtiff else (8, "<I")
    struct.pack_into(form, content, start // 2, len(content))
    content += content[start:]
    content[start : start + 4] = struct.pack("<I", magic)
    assert "private block" in images.read(bytes(content)).notes[0]
