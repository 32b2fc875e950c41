"""`denoise` on one image."""

import os
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image
from skimage.metrics import peak_signal_noise_ratio

import pksvd_cli

FAST = "--sigma 20 --preset fast"


def test_the_result_is_that_of_the_python_call_and_is_scored(pksvd, image):
    noisy = image("noisy.png")
    clean = image("clean.png", sigma=0)
    (record,) = pksvd("denoise noisy.png --sigma 20 --reference clean.png --json").records
    result = iio.imread("noisy_denoised.png")
    np.testing.assert_array_equal(result, pksvd_cli.denoise(noisy, 20))
    assert record["psnr_before"] == pytest.approx(peak_signal_noise_ratio(clean, noisy))
    assert record["psnr_after"] == pytest.approx(peak_signal_noise_ratio(clean, result))
    assert record["psnr_after"] > record["psnr_before"] + 8
    assert (record["output"], record["psnr_peak"], record["sigma"]) == ("noisy_denoised.png", 255, 20)


def test_psnr_is_measured_on_the_jpeg_that_was_written(pksvd, image):
    image("noisy.png")
    clean = image("clean.png", sigma=0)
    (record,) = pksvd(f"denoise noisy.png {FAST} -o out.jpg --reference clean.png --json").records
    assert record["psnr_after"] == pytest.approx(peak_signal_noise_ratio(clean, iio.imread("out.jpg")))


def test_a_reference_of_another_size_is_refused_before_writing(refused, image):
    image("noisy.png")
    image("clean.png", shape=(40, 40))
    assert "40×40" in refused("denoise noisy.png --reference clean.png", code=1)


def test_with_no_options_the_noise_is_measured(pksvd, image):
    image("noisy.png", shape=(96, 96))
    (record,) = pksvd("denoise noisy.png --json").records
    assert record["sigma_setting"] is None
    assert record["sigma"] == pytest.approx(20, rel=0.15)


def test_percent_follows_the_depth_or_the_given_range(pksvd, image):
    tifffile.imwrite("deep.tif", image("a.png").astype(np.uint16) * 16)
    assert pksvd("denoise a.png --sigma 10% --preset fast --json").records[0]["sigma"] == pytest.approx(25.5)
    (record,) = pksvd("denoise deep.tif --sigma 10% --data-range 4095 --preset fast --json").records
    assert (record["sigma"], record["data_range"]) == (pytest.approx(409.5), 4095)


def test_an_8_bit_sigma_on_unit_floats_is_refused(refused, pksvd, image):
    np.save("unit.npy", image("a.png") / 255)
    assert "write 9.8%" in refused("denoise unit.npy --sigma 25")
    np.save("constant.npy", np.zeros((9, 9)))
    pksvd("denoise constant.npy --sigma 25 --preset fast")
    assert not np.load("constant_denoised.npy").any()


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("a.JPG", "", "a_denoised.JPG"),
        ("a.ome.tif", "", "a_denoised.ome.tif"),
        ("subject01.happy", "", "subject01.happy_denoised.png"),
        ("a.gif", "", "a_denoised.png"),
        ("a.png", "--format tif", "a_denoised.tif"),
        ("a.png", "-o new/", "new/a.png"),
        ("a.png", "-o new --crop 1,2,10,20", "new/a_crop_1_2_10_20.png"),
        ("a.png", "--crop 1,2,10,20", "a_crop_1_2_10_20_denoised.png"),
    ],
)
def test_output_names(pksvd, image, files, name, options, expected):
    extension = Path(name).suffix.lower()
    made = "made.gif" if extension == ".happy" else f"made{extension}"
    image(made, shape=(48, 56, 3))
    Path(made).rename(name)
    pksvd(f"denoise {name} --sigma 0 {options}")
    assert set(files()) == {name, expected}


def test_a_crop_is_that_part_of_the_result_as_displayed(pksvd, image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # A quarter turn.
    Image.fromarray(image("a.png")).save("turned.png", exif=exif)
    pksvd(f"denoise turned.png {FAST} -o whole.png")
    pksvd(f"denoise turned.png {FAST} -o part.png --crop 4,10,30,20")
    whole, part = (iio.imread(name, rotate=True).astype(int) for name in ("whole.png", "part.png"))
    assert np.abs(part - whole[10:30, 4:34]).mean() < 1


def test_the_residual_is_what_was_removed(pksvd, image):
    noisy = image("a.png")
    pksvd(f"denoise a.png {FAST} --residual removed.tif")
    np.testing.assert_array_equal(tifffile.imread("removed.tif") + iio.imread("a_denoised.png"), noisy)


def test_less_strength_removes_less(pksvd, image):
    image("a.png")
    lines = [f"denoise a.png {FAST} --strength {strength} --json --overwrite" for strength in (0.5, 1)]
    weak, full = (pksvd(line).records[0]["removed_rms"] for line in lines)
    assert 0 < weak < 0.9 * full


def test_each_channel_of_a_stack_gets_its_own_noise_model(pksvd, image):
    planes = [[image("a.png", sigma, (64, 64), seed) for sigma in (5, 20)] for seed in range(3)]
    tifffile.imwrite("stack.tif", np.array(planes), imagej=True, metadata={"axes": "ZCYX"})
    (record,) = pksvd("denoise stack.tif --preset fast --json --report r.html").records
    assert (record["planes"], record["channels"]) == (3, 2)
    assert [model["name"] for model in record["noise"]] == ["channel 1", "channel 2"]
    removed = tifffile.imread("stack_denoised.tif") - np.array(planes, float)
    assert removed.std(axis=(2, 3)) == pytest.approx(np.tile([5, 20], (3, 1)), rel=0.25)


def test_a_saved_dictionary_can_be_used_again(pksvd, image):
    image("a.png")
    (learned,) = pksvd(f"denoise a.png {FAST} --save-dictionary d.npz --json").records
    (reused,) = pksvd(f"denoise a.png {FAST} --dictionary d.npz -o again.png --json").records
    assert learned["atoms"] == reused["atoms"] == pksvd_cli.load_dictionary("d.npz").size
    assert np.abs(iio.imread("again.png") - iio.imread("a_denoised.png").astype(int)).mean() < 1


def test_metadata_is_kept_unless_stripped(pksvd, image):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "SecretCam"
    Image.fromarray(image("a.png")).save("a.jpg", exif=exif)
    pksvd("denoise a.jpg --sigma 0 -o kept.jpg")
    pksvd("denoise a.jpg --sigma 0 -o bare.jpg --strip-metadata")
    assert b"SecretCam" in Path("kept.jpg").read_bytes()
    assert b"SecretCam" not in Path("bare.jpg").read_bytes()


def test_max_pixels(refused, image):
    image("a.png")
    assert "--max-pixels" in refused("denoise a.png --max-pixels 100", code=1)


def test_quiet_prints_nothing(pksvd, image):
    image("a.png")
    ran = pksvd(f"denoise a.png {FAST} --quiet")
    assert ran.out == ran.err == ""


def test_a_pipe_gives_the_same_bytes_as_a_file(pksvd, start, image):
    image("a.png")
    pksvd(f"denoise a.png {FAST}")
    out, err = start(f"denoise - {FAST}").communicate(Path("a.png").read_bytes())
    assert out == Path("a_denoised.png").read_bytes()
    assert b"- -> -" in err


@pytest.mark.parametrize(
    "line",
    [
        "denoise a.png -o a.png",
        "denoise a.png -o ./new/../a.png",
        "denoise a.png -o soft.png",
        "denoise a.png -o hard.png",
        "denoise soft.png -o a.png",
        "denoise a.png -o .",
        "denoise a.png --residual a.png",
        "denoise a.png --save-dictionary a.png",
        "denoise a.png --report link.html",
        "denoise a.png --reference b.png -o b.png",
        "denoise a.png --dictionary d.npz --save-dictionary d.npz",
        "learn a.png --init d.npz -o d.npz",
        "add-noise a.png -o hard.png --sigma 5",
        "bench a.png --sigma 5 --report link.html",
        "inspect d.npz --plot dictionary.png",
    ],
)
def test_no_output_replaces_an_input(refused, image, line):
    image("a.png")
    image("b.png")
    pksvd_cli.save_dictionary(pksvd_cli.Dictionary(np.eye(64)), "d.npz")
    os.link("a.png", "hard.png")
    for link, target in {"soft.png": "a.png", "link.html": "a.png", "dictionary.png": "d.npz"}.items():
        Path(link).symlink_to(target)
    assert "never replaced" in refused(line, "--overwrite")


def test_a_file_opened_as_stdin_is_not_replaced(start, image, files):
    image("a.png")
    before = files()
    with Path("a.png").open("rb") as stream:
        assert start("denoise - -o a.png --overwrite", stdin=stream).wait() == 2
    assert files() == before


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (f"denoise a.png {FAST} -o", "old.png"),
        (f"denoise a.png {FAST} --residual", "old.png"),
        (f"denoise a.png {FAST} --report", "old.csv"),
        (f"denoise a.png {FAST} --save-dictionary", "old.npz"),
        ("learn a.png --atoms 8 -o", "old.npz"),
        ("add-noise a.png --sigma 5 -o", "old.png"),
        (f"bench a.png {FAST} --report", "old.json"),
    ],
)
def test_an_existing_file_is_replaced_only_with_overwrite(refused, pksvd, image, line, name):
    image("a.png")
    Path(name).write_text("precious")
    assert "--overwrite" in refused(line, name)
    pksvd(line, name, "--overwrite")
    assert Path(name).read_bytes() != b"precious"


def test_targets_that_cannot_be_written_are_found_first(refused, image):
    image("a.png")
    image("locked.png")
    Path("locked.png").chmod(0o444)
    Path("folder.json").mkdir()
    assert "Not a directory" in refused("denoise a.png -o a.png/b.png")
    assert "write-protected" in refused("denoise a.png -o locked.png --overwrite")
    assert "not a plain file" in refused("denoise a.png --report folder.json --overwrite")
    assert "too long" in refused("denoise a.png -o", "x" * 300 + ".png")
    assert "both" in refused("denoise a.png -o b.png --residual b.png")
