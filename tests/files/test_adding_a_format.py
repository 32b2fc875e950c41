"""A new format is one module and one line in the table."""

import subprocess
import sys

import numpy as np
import pytest
from file_samples import noise, npy_bytes, pillow_bytes

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.files import codecs, formats, images

TINY = '''
"""TINY: a mark, the height and the width in a byte each, and then grey bytes."""

import numpy as np

from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.codecs import Codec, Opened
from pksvd_cli.files.layout import flat_layout
from pksvd_cli.files.series import Series


def open_image(source):
    height, width = source.stream.read(6)[4:]
    layout = flat_layout(height, width, "grey")

    def load():
        pixels = np.frombuffer(source.stream.read(), np.uint8).reshape(layout.shape)
        return [Series(pixels.copy(), layout)]

    return Opened([layout], load)


def write_image(series, stream):
    pixels = series[0].pixels
    stream.write(b"TINY" + bytes(pixels.shape) + pixels.tobytes())


CODEC = Codec(open_image, write_image, Capacity(colours=("grey",), longest_side=255))
'''

PLANES = '''
"""A folder with a file for each plane."""

import numpy as np

from pksvd_cli.files.capacity import Capacity
from pksvd_cli.files.codecs import Codec, Opened
from pksvd_cli.files.layout import Layout
from pksvd_cli.files.series import Series


def open_image(source):
    pixels = np.stack([np.load(path) for path in sorted(source.path.glob("*.npy"))])
    layout = Layout(pixels.shape, "ZYX", pixels.dtype)
    return Opened([layout], lambda: [Series(pixels, layout)])


def write_image(series, folder):
    for number, plane in enumerate(series[0].pixels):
        np.save(folder / f"plane{number}.npy", plane)


CODEC = Codec(open_image, write_image, Capacity(measures=True, dtypes=None))
'''


@pytest.fixture
def add_format(tmp_path, monkeypatch):
    """Puts a module among the codecs and its line in the table, until the test ends."""
    monkeypatch.setattr(codecs, "__path__", [*codecs.__path__, str(tmp_path)])
    monkeypatch.setattr(formats, "FORMATS", list(formats.FORMATS))
    monkeypatch.setattr(formats, "EXTENSIONS", dict(formats.EXTENSIONS))
    modules = []

    def add(code, name, module, *line, **fields):
        (tmp_path / f"{module}.py").write_text(code)
        modules.append(f"{codecs.__name__}.{module}")
        return formats.register(name, module, *line, **fields)

    yield add
    for module in modules:
        sys.modules.pop(module, None)


@pytest.fixture
def tiny(add_format):
    return add_format(TINY, "Tiny", "tiny", "tiny", rb"TINY")


def test_it_is_written_recognised_and_read(tiny, tmp_path):
    pixels = noise((20, 30))
    notes = images.write(images.read(pillow_bytes(pixels, "PNG", dpi=(300, 300))), tmp_path / "a.tiny")
    assert notes == ["left out, as Tiny has no place for it: the resolution"]
    picture = images.read((tmp_path / "a.tiny").read_bytes())
    assert picture.format == tiny
    assert images.default_format(picture.header) == tiny
    assert formats.looks_like_image(tmp_path / "a.tiny")
    np.testing.assert_array_equal(picture.series[0].pixels, pixels)


@pytest.mark.parametrize(
    ("pixels", "problem"),
    [
        (noise((20, 30, 3)), "full colour"),
        (noise((20, 30), np.uint16), "uint16 values"),
        (noise((20, 300)), "more than 255 pixels a side"),
    ],
)
def test_what_it_cannot_hold_is_refused(tiny, pixels, problem):
    with pytest.raises(InputError, match=f"Tiny cannot hold {problem}: write PNG or TIFF instead"):
        images.check_writable(images.probe(npy_bytes(pixels)), "tiny")


def test_messages_know_of_it(tiny):
    with pytest.raises(UsageError, match=r"dng or tiny$"):
        formats.format_for_extension("doc")
    with pytest.raises(InputError, match=r"known format .*Tiny"):
        images.read(b"some text")
    with pytest.raises(InputError, match="damaged or unsupported Tiny file"):
        images.read(b"TINY\x10\x10 cut short")


def test_a_format_may_be_a_folder(add_format, tmp_path):
    planes = add_format(PLANES, "Planes", "planes", "planes", markers=("plane0.npy",))
    pixels = noise((3, 20, 30), np.float32)
    images.write(images.read(npy_bytes(pixels)), tmp_path / "a.planes")
    picture = images.read(tmp_path / "a.planes")
    assert picture.format == planes
    np.testing.assert_array_equal(picture.series[0].pixels, pixels)


@pytest.mark.parametrize("format", formats.FORMATS, ids=lambda format: format.module)
def test_each_format_can_be_written_or_has_a_stand_in(format):
    assert (format.codec.write is not None) == format.writable
    assert (format.codec.stand_in is None) == format.writable


def test_the_table_loads_no_library():
    code = "import sys, pksvd_cli.files.formats; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
