"""`denoise` on many images."""

import json
from pathlib import Path

import pytest

from pksvd_cli.batch.execution.local import JOBS_PER_PROCESS

FAST = "--sigma 20 --preset fast"


@pytest.fixture
def photos(image):
    for seed, name in enumerate(["a.png", "b.jpg", "trip/c.tif", ".hidden.png", ".cache/d.png", "a_denoised.png"]):
        image(f"photos/{name}", seed=seed)
    Path("photos/notes.txt").write_text("not a picture")
    Path("photos/trip/back").symlink_to("..")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("photos", ["photos_denoised/a.png", "photos_denoised/b.jpg"]),
        ("photos/ -r -o out", ["out/a.png", "out/b.jpg", "out/trip/c.tif"]),
        ("photos photos/trip -o out", ["out/photos/a.png", "out/photos/b.jpg", "out/trip/c.tif"]),
        ("photos/a.png photos/trip/c.tif photos/a.png -o out", ["out/a.png", "out/c.tif"]),
        ("photos/trip --residual out -o out", ["out/c.tif", "out/c_residual.tif"]),
    ],
)
def test_the_tree_is_mirrored_without_hidden_files_documents_or_results(pksvd, photos, files, arguments, expected):
    before = set(files())
    pksvd(f"denoise {arguments} --sigma 0")
    assert sorted(set(files()) - before) == expected


def test_the_current_folder_gets_its_results_beside_it(pksvd, photos, files, monkeypatch):
    monkeypatch.chdir("photos")
    pksvd("denoise . --sigma 0")
    assert set(files("../photos_denoised")) == {"a.png", "b.jpg"}


def test_an_output_folder_inside_the_input_is_not_read_again(pksvd, photos):
    pksvd("denoise photos -r -o photos/out --sigma 0")
    records = pksvd("denoise photos -r -o photos/out --sigma 0 --skip-existing --json").records
    assert [record["status"] for record in records] == ["skipped"] * 3


def test_a_glob_that_takes_in_earlier_results(pksvd, refused, photos, files):
    line = "denoise photos/a.png photos/a_denoised.png photos/b.jpg --sigma 0"
    assert "never replaced" in refused(line, "--overwrite")
    before = set(files())
    pksvd(line, "--skip-existing")
    assert set(files()) - before == {"photos/b_denoised.jpg"}


def test_clashes_are_named_before_any_work(refused, photos, image):
    for flag in ("--overwrite", "--skip-existing"):
        assert "photos/a.png is an input" in refused("denoise photos -o photos", flag)
    image("photos/a.jpg")
    message = refused("denoise photos --format png")
    assert "photos/a.jpg" in message
    assert "photos/a.png" in message
    assert "one image" in refused("denoise photos --save-dictionary d.npz")


def test_an_empty_folder_is_a_failure(refused, image):
    image("outer/inner/a.png")
    assert "--recursive" in refused("denoise outer", code=1)


def test_one_corrupt_file_among_a_hundred(pksvd, image, files):
    for number in range(100):
        image(f"in/{number:03}.png", shape=(12, 12), seed=number)
    Path("in/042.png").write_bytes(Path("in/042.png").read_bytes()[:100])
    ran = pksvd("denoise in --sigma 0 --json --report r.json", code=1)
    assert len(files("in_denoised")) == 99
    assert len(ran.errors) == 1
    assert "in/042.png" in ran.errors[0]
    assert [record["input"] for record in ran.records] == [f"in/{number:03}.png" for number in range(100)]
    report = json.loads(Path("r.json").read_text())
    assert (report["summary"]["done"], report["results"][42]["status"]) == (99, "failed")


def test_the_bytes_do_not_depend_on_threads_or_other_inputs(pksvd, photos, files):
    pksvd(f"denoise photos -r {FAST} -o one --threads 1")
    pksvd(f"denoise photos -r {FAST} -o four --threads 4")
    pksvd(f"denoise photos/b.jpg {FAST} -o alone")
    assert files("one") == files("four")
    assert files("alone")["b.jpg"] == files("one")["b.jpg"]


def test_worker_processes_give_the_same_bytes(pksvd, image, files):
    for seed in range(JOBS_PER_PROCESS):
        image(f"in/{seed}.png", shape=(16, 16), seed=seed)
    for threads in (1, 2):
        pksvd(f"denoise in {FAST} -o {threads} --threads {threads}")
    assert files("1") == files("2")


def test_skip_existing_writes_only_what_is_missing(pksvd, photos, files):
    line = f"denoise photos {FAST} -o out --residual out --report out/r.json"
    pksvd(line)
    complete = files("out")
    Path("out/a_residual.png").unlink()
    Path("out/a.png").write_text("retouched")
    ran = pksvd(line, "--skip-existing", "--json")
    assert [record["status"] for record in ran.records] == ["done", "skipped"]
    assert files("out") == complete | {"a.png": b"retouched"}


def test_references_pair_by_name_also_within_one_folder(pksvd, refused, image):
    for name, shape in {"x": (40, 40), "y": (30, 50)}.items():
        image(f"set/{name}_real.png", shape=shape)
        image(f"set/{name}_mean.png", sigma=0, shape=shape)
    image("set/z_real.png")
    ran = pksvd(f"denoise set --reference set {FAST} --json")
    assert [record["reference"] for record in ran.records] == ["set/x_mean.png", "set/y_mean.png", None]
    assert "z_real.png: no single image" in ran.err
    image("other/w.png")
    assert "pairs" in refused("denoise set --reference other -o out")


def test_names_cannot_command_the_terminal(pksvd, image):
    image("in/a\x1b[2J\n.png")
    Path("in/b\x1b]0;title\a.png").write_text("broken")
    ran = pksvd("denoise in --sigma 0", code=1)
    assert r"a\x1b[2J\n.png" in ran.out
    assert r"b\x1b]0;title\x07.png" in ran.err
    assert "\x1b" not in ran.out + ran.err


def test_nothing_is_scored_against_a_copy_of_itself(pksvd, image):
    image("in/a.png")
    image("copies/a.png")
    image("in/b.png", seed=1)
    image("copies/b.png", sigma=0)
    copy, other = pksvd("denoise in --reference copies --preset fast --json").records
    assert copy["psnr_after"] is None
    assert copy["notes"]
    assert other["psnr_after"] > 30
    (named,) = pksvd("denoise in/a.png --reference copies/a.png --preset fast --json").records
    assert any("input's own pixels" in note for note in named["notes"])
