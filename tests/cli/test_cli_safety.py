"""Nothing is lost or leaked: by permissions, by a second run, by closed streams, or on another system."""

import os
import stat
import sys
from pathlib import Path

import click
import numpy as np
import psutil
import pytest
from PIL import ExifTags, Image

from pksvd_cli import machine
from pksvd_cli.cli.app import run
from pksvd_cli.storage.atomic import atomic_write

FAST = "--sigma 20 --preset fast"


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize(("before", "after"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o644), (0o777, 0o644)])
def test_nothing_is_more_readable_than_its_input(pksvd, image, files, before, after):
    image("a.png")
    Path("a.png").chmod(before)
    pksvd(f"denoise a.png {FAST} -o out/a.png --residual out/r.png --report out/r.html --save-dictionary out/d.npz")
    pksvd("learn a.png -o out/l.npz --atoms 9 --iterations 1")
    pksvd("add-noise a.png -o out/n.png --sigma 3")
    pksvd("inspect out/l.npz --plot out/l.png")
    assert [mode(f"out/{name}") for name in files("out")] == [after] * 7


def test_nothing_is_more_readable_than_the_file_that_it_replaces_or_a_private_folder(pksvd, image):
    image("a.png")
    image("private/b.png")
    Path("a_denoised.png").touch(0o600)
    Path("private").chmod(0o700)
    pksvd("denoise a.png private --sigma 0 --overwrite")
    assert mode("a_denoised.png") == mode("private_denoised/b.png") == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="gives a file to another group")
def test_another_groups_rights_do_not_pass_to_ours(pksvd, image):
    image("a.png")
    os.chown("a.png", -1, 12345)
    Path("a.png").chmod(0o640)
    pksvd("denoise a.png --sigma 0")
    assert mode("a_denoised.png") == 0o600


@pytest.mark.parametrize("name", ["a.jpg", "a.webp"])
@pytest.mark.parametrize("strip", ["", "--strip-metadata"])
def test_a_lossy_file_from_which_nothing_is_removed_is_not_compressed_again(pksvd, image, files, name, strip):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "secret"
    Image.fromarray(image("in.png", shape=(48, 56, 3))).save(name, quality=70, exif=exif)
    pksvd(f"denoise {name} --sigma 0 -o out/{name} {strip}")
    assert np.array_equal(Image.open(f"out/{name}"), Image.open(name))
    result = files("out")[name]
    if strip:
        assert b"secret" not in result
    else:
        assert result == files()[name]


def test_only_our_results_for_other_inputs_are_passed_over(pksvd, image, files):
    for name in ("soil_residual", "sand_denoised", "a", "a_denoised", "a_residual", "a_crop_0_0_9_9_denoised"):
        image(f"in/{name}.png")
    pksvd("denoise in --sigma 0")
    assert set(files("in_denoised")) == {"soil_residual.png", "sand_denoised.png", "a.png"}


def test_a_second_run_leaves_the_first_ones_partial_file(start, image, files):
    image("a.png")
    with atomic_write("b.png", overwrite=True) as stream:
        stream.write(b"first")
        assert start("denoise a.png -o b.png --sigma 0").wait() == 0
    assert files()["b.png"] == b"first"


@pytest.mark.parametrize("closed", [[1], [2], [0, 1, 2]])
def test_closed_streams_do_not_stop_the_work(start, image, files, closed):
    image("in/a.png")

    def close_streams():
        for descriptor in closed:
            os.close(descriptor)

    process = start("denoise in --sigma 0 --residual out", prepare=close_streams)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 0
    assert set(files("in_denoised")) == {"a.png"}


@pytest.mark.parametrize(("stream", "code"), [("stdout", 1), ("stderr", 0)])
def test_a_reader_that_leaves_does_not_stop_the_work(start, image, files, stream, code):
    for number in range(4):
        image(f"in/{number}.png")
    process = start("denoise in --sigma 0 --residual out --threads 1")
    getattr(process, stream).close()
    assert process.wait() == code
    assert len(files("in_denoised")) == 4


def test_wildcards_are_expanded_on_windows(image, files, monkeypatch):
    image("a.png")
    monkeypatch.setattr(click.core, "os", type("Windows", (), {**vars(os), "name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["pksvd", "denoise", "*.png", "--sigma", "0"])
    assert run() == 0
    assert "a_denoised.png" in files()


def test_a_drive_that_does_not_number_its_files(pksvd, refused, image, monkeypatch):
    image("a.png")
    image("b.png")
    real = Path.stat

    def unnumbered(path, **options):
        status = real(path, **options)
        return os.stat_result((status[0], 0, *status[2:]))

    monkeypatch.setattr(Path, "stat", unnumbered)
    pksvd("denoise a.png -o b.png --overwrite --sigma 0")
    assert "is an input" in refused("denoise a.png -o ./a.png --overwrite --sigma 0")


def test_names_that_differ_in_case_clash_only_where_case_is_ignored(pksvd, refused, image, monkeypatch):
    image("one/a.png")
    image("two/A.png")
    pksvd("denoise one/a.png two/A.png -o apart --sigma 0")
    lexists = os.path.lexists

    def lexists_ignoring_case(path):
        in_lower_case = Path(path).parent / Path(path).name.lower()
        return lexists(path) or lexists(in_lower_case)

    monkeypatch.setattr(os.path, "lexists", lexists_ignoring_case)
    assert "would hold both" in refused("denoise one/a.png two/A.png -o out --sigma 0")


def test_memory_is_known_without_a_figure_for_swap(monkeypatch):
    def disabled():
        raise RuntimeError("PdhAddEnglishCounterW failed")

    monkeypatch.setattr(psutil, "swap_memory", disabled)
    assert machine.available_memory() > 2**20


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        (
            "0::/slurm/job/step",
            {"slurm/job/cpu.max": "50000 100000", "slurm/job/memory.max": "1000", "slurm/memory.max": "max"},
        ),
        (
            "3:cpu,cpuacct:/unit\n4:memory:/unit",
            {
                "cpu,cpuacct/unit/cpu.cfs_quota_us": "100",
                "cpu,cpuacct/unit/cpu.cfs_period_us": "100",
                "memory/unit/memory.limit_in_bytes": "1000",
            },
        ),
    ],
)
def test_the_limits_of_a_control_group_and_of_those_above_it_count(membership, limits, monkeypatch):
    for name, content in (limits | {"membership": membership}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    monkeypatch.setattr(machine, "_CGROUP_MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(machine, "_CGROUP_ROOT", Path())
    assert machine.available_cores() == 1
    assert machine.available_memory() == 0
