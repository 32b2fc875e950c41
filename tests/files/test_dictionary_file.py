"""The versioned dictionary file."""

import dataclasses
import io
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from file_samples import npy_bytes
from numpy.testing import assert_array_equal

from pksvd_cli.errors import InputError
from pksvd_cli.files.dictionaries import load_dictionary, save_dictionary
from pksvd_cli.sparse.dictionary import Dictionary, Iteration

# Never regenerate this file: it stands for those that users have saved.
VERSION_1 = Path(__file__).parents[1] / "fixtures" / "dictionary_v1.npz"
FULL = Dictionary(
    np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1]]) / 2,
    np.array([[1, 0, 0], [0, 0.75, 0.25]]),
    fixed_dc=True,
    method="subksvd",
    sigma=25.0,
    target_rmse=0.018,
    seed=7,
    groups=np.array([0, 1, 1]),
    usage=np.array([40, 30, 10]),
    history=(Iteration(2, 0.1), Iteration(3, 0.017)),
)


def assert_same(found, expected):
    for field in dataclasses.fields(Dictionary):
        assert_array_equal(getattr(found, field.name), getattr(expected, field.name), field.name, strict=True)


@pytest.mark.parametrize(
    "dictionary",
    [FULL, Dictionary(np.random.default_rng(0).normal(size=(5, 7))), Dictionary(np.eye(2), seed=2**70)],
)
def test_every_field_comes_back(tmp_path, dictionary):
    save_dictionary(dictionary, tmp_path / "atoms")
    assert_same(load_dictionary(tmp_path / "atoms"), dictionary)


def test_version_1_still_loads():
    assert_same(load_dictionary(VERSION_1), FULL)


def test_numpy_opens_it_and_the_bytes_do_not_depend_on_the_clock(tmp_path, monkeypatch):
    save_dictionary(FULL, tmp_path / "a.npz")
    monkeypatch.setattr(time, "time", lambda: 2e9)
    save_dictionary(load_dictionary(tmp_path / "a.npz"), tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    with np.load(tmp_path / "a.npz") as file:
        entries = dict(file)
    assert (entries["format_version"], entries["patch_size"], entries["method"]) == (1, 2, "subksvd")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "version 3.*upgrade"),
        ({"format_version": 2, "patch_depth": 0}, "patch_depth"),
        ({"format_version": None}, "not a pksvd dictionary"),
        ({"format_version": "one"}, "format_version"),
        ({"atoms": None}, "no atoms"),
        ({"atoms": np.full((3, 4), np.nan)}, "finite"),
        ({"atoms": np.ones(4)}, "2-D"),
        ({"atoms": np.array([print])}, "pickled"),
        ({"popularity": np.ones((2, 5))}, "5 columns for 3 atoms"),
        ({"groups": np.arange(2)}, "groups"),
        ({"patch_size": 8}, "patch_size is 8"),
        ({"sigma": np.nan}, "sigma"),
        ({"seed": np.arange(2)}, "seed"),
        ({"history": np.ones(3)}, "history"),
    ],
)
def test_an_inconsistent_file_is_refused_by_name(tmp_path, change, message):
    with np.load(VERSION_1) as file:
        entries = dict(file) | change
    np.savez(tmp_path / "bad.npz", **{name: value for name, value in entries.items() if value is not None})
    with pytest.raises(InputError, match=rf"bad\.npz: .*{message}"):
        load_dictionary(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    "content", [b"", VERSION_1.read_bytes()[:900], npy_bytes(np.eye(3))], ids=["empty", "truncated", "npy"]
)
def test_a_truncated_or_foreign_file(tmp_path, content):
    (tmp_path / "bad.npz").write_bytes(content)
    with pytest.raises(InputError, match="not a dictionary file"):
        load_dictionary(tmp_path / "bad.npz")


def test_a_flipped_bit_is_noticed(tmp_path):
    content = VERSION_1.read_bytes().replace(np.float32(0.75).tobytes(), np.float32(0.5).tobytes())
    (tmp_path / "bad.npz").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_dictionary(tmp_path / "bad.npz")


def test_a_huge_declared_array_is_never_allocated(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("format_version.npy", npy_bytes(1))
        archive.writestr("atoms.npy", header.getvalue())
    with pytest.raises(InputError, match="declares the shape"):
        load_dictionary(tmp_path / "huge.npz")


def test_a_missing_dictionary(tmp_path):
    with pytest.raises(InputError, match=r"gone\.npz: cannot be read"):
        load_dictionary(tmp_path / "gone.npz")
