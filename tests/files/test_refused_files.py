"""Damaged, foreign and huge files, and formats that cannot hold a picture."""

import contextlib
import gzip
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from file_samples import (
    GREEN_RAMP,
    WIDE_GAMUT,
    encoded,
    noise,
    npy_bytes,
    picture_of,
    pillow_bytes,
    tiff_bytes,
    with_palette,
)
from PIL import Image

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.files import formats, images

EXTENSIONS = ["png", "tif", "jpg", "webp", "bmp", "gif", "pgm", "npy"]


def grey_file(extension):
    return encoded(picture_of(noise((40, 48))), extension)


def declaring(extension, side):
    """A small file whose header claims `side` × `side` pixels."""
    content = grey_file(extension)
    if extension == "png":
        header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
        return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    if extension == "tif":
        for code, size in ((256, 48), (257, 40), (278, 40)):
            content = content.replace(struct.pack("<HHII", code, 4, 1, size), struct.pack("<HHII", code, 4, 1, side))
        return content
    old, new = {
        "jpg": (struct.pack(">BHH", 8, 40, 48), struct.pack(">BHH", 8, side, side)),
        "bmp": (struct.pack("<II", 48, 40), struct.pack("<II", side, side)),
        "gif": (struct.pack("<HH", 48, 40), struct.pack("<HH", side, side)),
        "pgm": (b"48 40", b"%d %d" % (side, side)),
        "npy": (b"(40, 48), }      ", b"(%d, %d), }" % (side, side)),
    }[extension]
    return content.replace(old, new, 1)


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("share", [0.02, 0.5, 0.95])
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_truncated_file_is_refused_in_one_line(extension, share, capfd):
    content = grey_file(extension)
    with pytest.raises(InputError, match=r"\A.+\Z"):
        images.read(content[: int(len(content) * share)])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}, {"metadata": None, "compression": "zlib"}])
def test_a_truncated_stack_does_not_pass_for_a_shorter_one(options):
    content = tiff_bytes(noise((6, 32, 32), np.uint16), **options)
    for end in range(100, len(content) - 100, 97):
        with pytest.raises(InputError):
            images.read(content[:end])


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_random_damage_raises_nothing_but_input_error(extension):
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(60):
        content = np.frombuffer(grey_file(extension), np.uint8).copy()
        content[random.integers(0, 200, 3)] = random.integers(0, 256, 3)
        refused += 1
        with contextlib.suppress(InputError):
            encoded(images.read(content.tobytes(), max_pixels=10**6))
            refused -= 1
    assert refused > 0


@pytest.mark.parametrize("extension", [extension for extension in EXTENSIONS if extension != "webp"])
def test_a_huge_declared_size_is_refused_from_the_header(extension):
    with pytest.raises(InputError, match=r"60000×60000.*--max-pixels"):
        images.read(declaring(extension, 60000))


def test_the_limit_is_ours_and_not_pillows(monkeypatch, recwarn):
    monkeypatch.setattr("pksvd_cli.files.limits.available_memory", lambda: 2**40)
    assert images.probe(declaring("jpg", 20000)).pixels == 400_000_000
    assert images.probe(declaring("png", 60000), max_pixels=4 * 10**9).pixels == 3_600_000_000
    assert not recwarn


@pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced address-space limit")
def test_more_than_memory_can_hold_is_refused_under_a_cap(tmp_path):
    (tmp_path / "big.png").write_bytes(declaring("png", 25000))
    code = """
import resource, sys, psutil
from pksvd_cli.files import images
cap = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    images.probe(sys.argv[1])
except ValueError as error:
    print(error)
"""
    assert "needs 1.5 GiB of memory" in run_python(code, tmp_path / "big.png")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.NEF", grey_file("tif"), "camera RAW"),
        ("a.tif", b"II*\0\x10\0\0\0CR\2\0", "camera RAW"),
        ("a.jpg", b"\0\0\0\x18ftypheic\0\0\0\0", "HEIC"),
        ("IM0001", bytes(128) + b"DICM", "DICOM"),
        ("a.tif", grey_file("tif")[:128] + b"DICM", "DICOM"),
        ("a.png", b"\x08\0\x05\0\x0a\0\0\0ISO_IR 100\x08\0\x16\0\x1a\0\0\0001.2.840.10008.5", "DICOM"),
        ("a.nii.gz", gzip.compress(bytes(344) + b"n+1\0"), "NIfTI"),
        ("a.mrc", b"\x89HDF\r\n\x1a\n", "HDF5"),
        ("a.fits", b"XISF0100", "as FITS"),
        ("a", b"\0\0\0\x18ftypisom\0\0\0\0", "video"),
        ("a.czi", b"ZISRAWFILE", "OME-TIFF"),
        ("a.tif", tiff_bytes(noise((4, 4)), photometric="depth_map"), "colour model"),
        ("a.png", b"", "empty"),
        ("a.png", b"<html>404</html>", "not an image"),
        ("a.npy", npy_bytes(np.zeros(5)), "two axes"),
        ("a.npy", npy_bytes(np.zeros((0, 5))), "no pixels"),
        ("a.npy", npy_bytes(np.zeros((5, 5), complex)), "complex"),
        ("a.npy", npy_bytes(np.zeros((5, 5), object)), "object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_says_why(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        images.read(tmp_path / name)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        images.probe(tmp_path / "gone.png")


def test_pictures_in_a_folder_are_told_from_documents(tmp_path):
    files = {
        "face.happy": grey_file("gif"),
        "bad.png": b"",
        "a.cr2": b"",
        "notes.txt": b"BMW service",
        "x": b"",
        "script.js.map": b"{}",
        "IM0001": bytes(128) + b"DICM",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert [name for name in files if formats.looks_like_image(tmp_path / name)] == [
        "face.happy",
        "bad.png",
        "a.cr2",
        "IM0001",
    ]


@pytest.mark.parametrize(
    ("source", "extension", "problem"),
    [
        (npy_bytes(noise((8, 8), np.uint16)), "jpg", "uint16"),
        (npy_bytes(noise((8, 8), np.float32)), "png", "float32"),
        (npy_bytes(noise((8, 8, 4))), "jpg", "transparency"),
        (npy_bytes(noise((8, 8, 3))), "gif", "full colour"),
        (npy_bytes(noise((8, 8, 3))), "pgm", "colour"),
        (npy_bytes(noise((2, 8, 8))), "png", "2 planes"),
        (npy_bytes(noise((1, 16384))), "webp", "16383"),
        (pillow_bytes(Image.new("CMYK", (8, 8)), "JPEG"), "png", "CMYK"),
        (pillow_bytes(noise((8, 8, 3)), "PNG", icc_profile=WIDE_GAMUT), "bmp", "colour profile"),
        (pillow_bytes(with_palette(noise((8, 8)), GREEN_RAMP), "PNG"), "jpg", "lookup table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_cannot_hold_the_data_is_refused_from_the_header(tmp_path, source, extension, problem):
    with pytest.raises(InputError, match=f"cannot hold .*{problem}"):
        images.check_writable(images.probe(source), extension)
    with pytest.raises(InputError, match=problem):
        images.write(images.read(source), tmp_path / f"result.{extension}")
    assert list(tmp_path.iterdir()) == []


def test_an_unknown_output_extension_is_wrong_usage():
    with pytest.raises(UsageError, match="heic"):
        formats.format_for_extension(".heic")


def test_a_codec_is_imported_only_for_its_format(tmp_path):
    (tmp_path / "a.png").write_bytes(grey_file("png"))
    code = """
import sys
from pksvd_cli.files import formats
print("numpy" in sys.modules)
from pksvd_cli.files import images
images.encode(images.read(sys.argv[1]), "png")
others = "tifffile tifftools netpbmfile imageio psutil rawpy astropy mrcfile pillow_heif".split()
print([name for name in others if name in sys.modules])
"""
    assert run_python(code, tmp_path / "a.png").split() == ["False", "[]"]
