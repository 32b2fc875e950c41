"""`--report`, from the command line to the file. The pages' behaviour is in tests/reports."""

import csv
import json
import re
import shlex
from base64 import b64decode
from pathlib import Path

import imageio.v3 as iio
import pytest
from PIL import ExifTags, Image

from pksvd_cli.metrics import psnr
from pksvd_cli.reports.records import RECORD_FIELDS


def test_the_command_in_a_report_repeats_the_run(pksvd, image, files):
    image("-it's $(here).png")
    pksvd("denoise --sigma 8% --preset fast --seed 3 --strength 0.8 --report r.json --", "-it's $(here).png")
    first = files()
    Path("-it's $(here)_denoised.png").unlink()
    _, *words = shlex.split(json.loads(first["r.json"])["command"])
    pksvd("", *words)
    assert files() == first


def test_the_estimated_psnr_is_near_the_true_one(pksvd):
    samples = Path(__file__).parents[2] / "sample_images"
    clean = iio.imread(samples / "camera_clean.png")
    ran = pksvd("denoise --sigma 25 --preset fast --report r.csv -o a.png", samples / "camera_noisy.png")
    with Path("r.csv").open(newline="", encoding="utf-8") as stream:
        (row,) = csv.DictReader(stream)
    assert float(row["estimated_psnr"]) == pytest.approx(psnr(clean, iio.imread("a.png")), abs=1)
    assert "estimated PSNR" in ran.out


@pytest.mark.parametrize("options", ["--sigma 60", "--sigma 20 --crop 0,0,16,16", ""])
def test_where_no_estimate_holds_there_is_a_reason(pksvd, image, options):
    image("a.png", shape=(96, 96))
    (record,) = pksvd(f"denoise a.png {options} --preset fast --report r.json --json").records
    assert record["estimated_psnr"] is None
    assert record["no_estimate_reason"]


@pytest.mark.parametrize("extension", ["json", "csv", "html"])
def test_a_report_holds_no_absolute_path_and_no_metadata(pksvd, image, tmp_path, monkeypatch, extension):
    private = tmp_path / "alice"
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "SecretCam"
    Image.fromarray(image(private / "in/a.jpg")).save(private / "in/a.jpg", exif=exif)
    image(private / "clean/a.png")
    image(private / "in/b.png")
    (private / "clean/b.png").write_text("broken")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    pksvd(
        f"denoise --sigma 0 --report r.{extension}",
        private / "in",
        "--reference",
        f"{tmp_path}//alice/clean/",
        code=1,
    )
    text = Path(f"r.{extension}").read_text(encoding="utf-8")
    pictures = [b64decode(found) for found in re.findall(r'base64,([^"]+)', text)]
    assert bool(pictures) == (extension == "html")
    assert not any(b"SecretCam" in picture for picture in pictures)
    assert "in_denoised/a.jpg" in text
    assert "reference clean/b.png" in text
    assert "alice" not in text
    assert tmp_path.name not in text
    assert "SecretCam" not in text


def test_the_reference_explains_every_field():
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")
    assert [name for name in RECORD_FIELDS if f"`{name}`" not in page] == []
