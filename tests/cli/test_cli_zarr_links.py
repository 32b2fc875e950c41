"""Zarr stores that hold symbolic links."""

import os
import shutil
import stat
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr
from zarr_samples import (
    PLANE,
    attributes_at,
    edit_json,
    files_in,
    turn_into_links,
    values_at,
    write_labels,
    write_pyramid,
)

from pksvd_cli.files.codecs.zarr_nodes import linked_places

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links")
CELLS = PLANE // 50 + 1
SECRET = b'{"password": "hunter2"}'


def labelled(version="0.4", **options):
    write_pyramid("a.zarr", PLANE, version, **options)
    write_labels("a.zarr", {"cells": CELLS}, version, **options)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("linked", ["files", "folders"])
@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize(("crop", "rows"), [("", slice(None)), ("--crop 0,8,64,32", slice(8, 40))])
def test_a_store_of_links_gives_plain_files_and_stays_as_it_is(absolute, linked, version, crop, rows, pksvd, files):
    labelled(version, **({"shards": (32, 32)} if version == "0.5" else {}))
    paths = files_in("a.zarr") if linked == "files" else ["a.zarr/0", "a.zarr/labels"]
    turn_into_links(paths, "elsewhere", absolute=absolute)
    before = files("elsewhere")
    ran = pksvd(f"denoise a.zarr --sigma 0 --dtype uint16 {crop} -o deeper/down/b.zarr")
    assert files("elsewhere") == before
    assert str(Path("elsewhere").resolve()) in ran.err
    shutil.rmtree("elsewhere")
    assert not any(path.is_symlink() for path in Path("deeper").rglob("*"))
    assert np.array_equal(values_at("deeper/down/b.zarr/0"), PLANE[rows] * np.uint16(257))
    assert np.array_equal(values_at("deeper/down/b.zarr/labels/cells/0"), CELLS[rows])
    assert attributes_at("deeper/down/b.zarr/labels")["labels"] == ["cells"]


def test_links_within_the_store_are_followed_without_a_word(pksvd):
    labelled()
    Path("a.zarr/notes.txt").write_text("day 1")
    Path("a.zarr/README").symlink_to("notes.txt")
    Path("link.zarr").symlink_to("a.zarr")
    assert "link" not in pksvd("denoise link.zarr --sigma 0 -o b.zarr").err.replace("link.zarr", "")
    assert Path("b.zarr/README").read_text() == "day 1"
    assert not Path("b.zarr/README").is_symlink()


@pytest.mark.parametrize("options", ["-o b.zarr", "-o b.zarr --crop 0,0,8,8"])
@pytest.mark.parametrize("name", ["0/1/2", "0/1", "0", "0/.zarray", ".zattrs", "labels/cells/1/0/0"])
def test_a_dangling_link_to_data_is_refused(name, options, refused):
    labelled()
    turn_into_links([f"a.zarr/{name}"], "elsewhere")
    shutil.rmtree("elsewhere")
    assert f"{name} does not lead to a file" in refused(f"denoise a.zarr --sigma 0 {options}", code=1)


def test_a_dangling_chunk_is_no_fill_value_in_another_format_or_a_bare_array(refused):
    zarr.create_array("a.zarr", data=PLANE, chunks=(16, 16))
    turn_into_links(["a.zarr/c/2/3"], "elsewhere")
    shutil.rmtree("elsewhere")
    assert "c/2/3 does not lead to a file" in refused("denoise a.zarr -o b.tif", code=1)


def test_a_chunk_that_is_a_pipe_is_not_waited_for(pksvd):
    labelled()
    Path("a.zarr/0/0/0").unlink()
    os.mkfifo("a.zarr/0/0/0")
    assert "0/0/0 does not lead to a file" in pksvd("denoise a.zarr", code=1).err


def test_other_dangling_links_and_circles_are_named_and_rebuilt_levels_need_no_chunks(pksvd):
    labelled()
    turn_into_links(["a.zarr/1/0/0", "a.zarr/labels/cells"], "elsewhere")
    shutil.rmtree("elsewhere")
    Path("a.zarr/labels/up").symlink_to("..")
    ran = pksvd("denoise a.zarr --sigma 0 -o b.zarr")
    assert "leads to no file, or in a circle: labels/up, labels/cells" in ran.err
    assert attributes_at("b.zarr/labels")["labels"] == []
    assert values_at("b.zarr/1").all()


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("README", "home/secret"),
        ("extras", "home"),
        ("0/.zattrs", "home/secret"),
        ("labels/cells/0/.zattrs", "home/secret"),
        ("labels/cells/0/9", "home"),
        ("labels/cells/0/0/99", "home/secret"),
        ("OME/METADATA.ome.xml", "home/secret"),
    ],
)
def test_unrelated_files_beyond_the_store_stay_out_of_the_result(name, target, pksvd, files):
    labelled()
    Path("home").mkdir()
    Path("home/secret").write_bytes(SECRET)
    Path("home/1").write_bytes(SECRET)
    link = Path("a.zarr", name)
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(Path(target).absolute())
    ran = pksvd("denoise a.zarr --sigma 0 -o b.zarr")
    assert not any(b"hunter2" in content for content in files("b.zarr").values())
    assert any("left out" in line and name in line for line in ran.err.splitlines())


@pytest.mark.parametrize("name", ["labels/cells/0/0/0", "labels/.zgroup", "0/0/0"])
def test_an_unrelated_file_in_the_place_of_data_is_refused(name, refused):
    labelled()
    Path("secret").write_bytes(SECRET)
    Path("a.zarr", name).unlink()
    Path("a.zarr", name).symlink_to(Path("secret").absolute())
    assert name in refused("denoise a.zarr --sigma 0", code=1)


def test_all_that_git_annex_holds_is_kept(pksvd):
    labelled()
    edit_json("a.zarr/0/.zattrs", objective="63x")
    Path("a.zarr/README").write_text("day 1")
    turn_into_links(files_in("a.zarr"), ".git/annex/objects")
    assert "left out" not in pksvd("denoise a.zarr --sigma 0 -o b.zarr").err
    assert Path("b.zarr/README").read_text() == "day 1"
    assert zarr.open_array("b.zarr/0").attrs["objective"] == "63x"


def test_the_result_is_as_private_as_what_the_links_lead_to(pksvd):
    labelled()
    turn_into_links(files_in("a.zarr/labels"), "private")
    Path("private").chmod(0o700)
    pksvd("denoise a.zarr --sigma 0 -o b.zarr")
    assert stat.S_IMODE(Path("b.zarr").stat().st_mode) == 0o700


def test_a_level_cannot_lie_outside_its_image(refused):
    labelled()
    zarr.create_array("other", data=PLANE, zarr_format=2)
    multiscales = attributes_at("a.zarr")["multiscales"]
    multiscales[0]["datasets"][1]["path"] = "../other"
    edit_json("a.zarr/.zattrs", multiscales=multiscales)
    assert "outside itself" in refused("denoise a.zarr", code=1)


def test_the_places_that_links_add_to_a_store_are_known():
    labelled()
    assert linked_places(Path("a.zarr")) == set()
    turn_into_links(["a.zarr/0/1/1"], "chunks")
    turn_into_links(["a.zarr/labels"], "groups")
    Path("a.zarr/around").symlink_to("..")
    places = linked_places(Path("a.zarr"))
    assert {Path(name).resolve() for name in ("chunks/moved0", "groups/moved0", "groups/moved0/cells/0")} <= places
    assert Path().resolve() not in places


def test_the_store_that_links_lead_into_is_an_input_too(refused):
    labelled()
    Path("links.zarr").mkdir()
    for entry in Path("a.zarr").iterdir():
        Path("links.zarr", entry.name).symlink_to(entry.absolute())
    assert "inputs are never replaced" in refused("denoise links.zarr --sigma 5 -o a.zarr --overwrite")
