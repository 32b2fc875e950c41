"""MRC, held against mrcfile's reading of the input and the result."""

import io
import struct

import mrcfile
import numpy as np
import pytest
import tifffile
from file_samples import encoded, noise, picture_of

from pksvd_cli.errors import InputError
from pksvd_cli.files import images

IMOD = 1146047817
EXTENDED = np.frombuffer(b"tilt angles 0123", "V1")


@pytest.fixture
def saved(tmp_path):
    def save(pixels):
        with mrcfile.new(tmp_path / "a.mrc", pixels, overwrite=True) as file:
            file.voxel_size = (1.5, 2.5, 4)
            file.header.origin = (30, 40, 50)
            file.header.exttyp = b"SERI"
            file.set_extended_header(EXTENDED)
        return (tmp_path / "a.mrc").read_bytes()

    return save


@pytest.fixture
def checked(tmp_path):
    def check(content):
        (tmp_path / "b.mrc").write_bytes(content)
        report = io.StringIO()
        assert mrcfile.validate(tmp_path / "b.mrc", print_file=report), report.getvalue()
        return mrcfile.open(tmp_path / "b.mrc")

    return check


@pytest.mark.parametrize("dtype", ["i1", "i2", "u2", "f2", "f4", ">f4"])
@pytest.mark.parametrize("shape", [(40, 48), (5, 16, 24), (2, 3, 16, 24)])
def test_values_voxel_size_and_extended_header_stay(dtype, shape, saved, checked):
    pixels = noise(shape, np.dtype(dtype).newbyteorder("=")).astype(dtype)
    with checked(encoded(images.read(saved(pixels)).with_history("Denoised"))) as file:
        assert file.data.dtype == dtype and np.array_equal(file.data, pixels)
        assert file.voxel_size.tolist() == (1.5, 2.5, 4) and file.extended_header.tobytes() == EXTENDED.tobytes()
        assert file.get_labels()[-1].strip() == "Denoised" and len(file.get_labels()) == 2


def test_a_crop_in_another_type_keeps_its_place(saved, checked):
    picture = images.read(saved(noise((5, 16, 24), np.int16))).cropped(4, 2, 10, 8).as_type(np.dtype(np.float32))
    with checked(encoded(picture)) as file:
        assert file.data.dtype == np.float32 and file.data.shape == (5, 8, 10)
        assert file.voxel_size.tolist() == (1.5, 2.5, 4) and file.header.origin.tolist() == (36, 45, 50)


@pytest.mark.parametrize(
    ("stamp", "flags", "version", "sign"),
    [(IMOD, 1, 0, -1), (IMOD, 1, 77, -1), (IMOD, 5, 0, 1), (IMOD, 1, 20140, 1), (0, 0, 0, 1)],
)
@pytest.mark.parametrize("origin", [(30, 40, 50), (0, 0, 0)])
def test_a_crop_moves_the_origin_as_the_files_convention_has_it(stamp, flags, version, sign, origin, saved):
    content = bytearray(saved(noise((5, 16, 24), np.int16)))
    content[108:112] = struct.pack("<i", version)
    content[152:160] = struct.pack("<ii", stamp, flags)
    content[196:208] = struct.pack("<fff", *origin)
    result = encoded(images.read(bytes(content)).cropped(4, 2, 10, 8))
    shift = np.array([4 * 1.5, 2 * 2.5, 0]) if stamp or any(origin) else 0
    assert np.array_equal(struct.unpack_from("<fff", result, 196), np.array(origin) + sign * shift)
    assert struct.unpack_from("<iii", result, 16) == (4, 2, 0)


def test_a_crop_along_the_axes_that_the_user_names_keeps_its_place(saved, checked):
    pixels = noise((12, 5, 24), np.int16)
    with checked(encoded(images.read(saved(pixels), axes="YZX").cropped(4, 2, 10, 8))) as file:
        assert np.array_equal(file.data, pixels[2:10, :, 4:14]) and file.header.origin.tolist() == (36, 40, 58)


@pytest.mark.parametrize(("flags", "dtype"), [(0, np.uint8), (1, np.int8)])
def test_imod_says_whether_bytes_are_signed(flags, dtype, saved):
    content = bytearray(saved(noise((16, 24), np.int8)))
    content[152:160] = struct.pack("<ii", IMOD, flags)
    picture = images.read(bytes(content))
    assert picture.series[0].pixels.dtype == dtype and encoded(picture)[1024:] == content[1024:]


def test_an_old_file_with_no_marks_is_known_by_its_name(saved, tmp_path):
    pixels = noise((16, 24), np.int16)
    content = bytearray(saved(pixels))
    content[208:216] = bytes(8)
    (tmp_path / "old.st").write_bytes(content)
    assert np.array_equal(images.read(tmp_path / "old.st").series[0].pixels, pixels)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_another_format_becomes_a_valid_file(dtype, checked):
    pixels = noise((5, 16, 24), dtype)
    with checked(encoded(picture_of(pixels), "mrc")) as file:
        assert np.array_equal(file.data, pixels)


def test_what_cannot_be_read_says_why(saved):
    content = saved(noise((5, 16, 24), np.int16))
    cases = {
        content[:-1]: "cut short",
        content[:600]: "damaged",
        struct.pack("<ii", 60000, 60000) + content[8:]: "--max-pixels",
        saved(np.zeros((8, 8), np.complex64)): "Fourier",
    }
    for damaged, message in cases.items():
        with pytest.raises(InputError, match=message):
            images.read(damaged)


@pytest.mark.parametrize(("text", "lost"), [(None, []), ("a comment", ["TIFF's descriptive tags"])])
def test_a_tiff_without_exif_is_not_said_to_lose_it(text, lost):
    stream = io.BytesIO()
    tifffile.imwrite(stream, np.ones((20, 30), np.float32), description=text, metadata=None if text else {})
    _, notes = images.encode(images.read(stream.getvalue()), "mrc")
    assert [note.rpartition(": ")[2] for note in notes] == lost
