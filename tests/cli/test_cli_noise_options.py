"""`--noise`, `--noise-from`, `--remove-stripes`, `--cfa`, and the models that `estimate -o` saves."""

import json
from dataclasses import replace
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from pictures import beads, with_noise
from raw_samples import BAYER, dng_bytes, exposed, filtered, light
from sensor_frames import BLACK, Sensor, rms

from pksvd_cli import load_noise
from pksvd_cli.denoising import noise_source
from pksvd_cli.noise.hints import Hints
from pksvd_cli.noise.model import Doubt

SCENE = 20 + 1500 * beads(128)[:96]
COMMANDS = ["denoise --preset fast", "inpaint --preset fast", "estimate", "learn -o atoms.npz --atoms 64 --patches 300"]


@pytest.fixture
def camera(pksvd):
    """A sensor whose model is in camera.npz, from a folder of darks and a stack of flats."""
    sensor = Sensor()
    Path("darks").mkdir()
    for number, frame in enumerate(sensor.frames(0, 10)):
        tifffile.imwrite(f"darks/{number}.tif", frame)
    tifffile.imwrite("flats.tif", sensor.frames(5000, 10))
    ran = pksvd("estimate darks flats.tif -o camera.npz")
    assert "20 frames of 128×96 share a fixed pattern" in ran.out
    return sensor


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
def test_hints_and_a_region_reach_the_measurement(pksvd, image, monkeypatch, command):
    calls = []
    measure = noise_source.measure_region
    monkeypatch.setattr(noise_source, "measure_region", lambda *given: calls.append(given) or measure(*given))
    pixels = image("a.png")
    crop = "--crop 20,20,16,16" if "preset" in command else ""
    pksvd(f"{command} a.png --noise white --remove-stripes --noise-from 3,5,30,20 --cfa BGGR {crop}")
    ((_, region, _, hints),) = calls
    assert np.array_equal(region.values[..., 0], pixels[5:25, 3:33])
    assert region.cfa.pattern.tolist() == [[2, 1], [1, 0]]
    assert hints == Hints("white", remove_stripes=True)


def test_cfa_overrules_the_tag_of_a_file(pksvd):
    Path("shot.dng").write_bytes(dng_bytes(exposed(filtered(light(96), BAYER), 500)))
    for option, name in [("", "Bayer"), ("--cfa none", None), ("--cfa quad-RGGB", "quad Bayer")]:
        assert pksvd(f"estimate shot.dng --json {option}").records[0]["noise"][0]["mosaic"] == name


def test_inpaint_removes_noise_only_if_it_is_told_of_some(pksvd, image):
    clean = image("clean.png", sigma=0)
    noisy = image("a.png")
    pksvd("inpaint a.png --preset fast --noise auto -o b.png")
    assert rms(iio.imread("b.png") - clean.astype(float)) < rms(noisy - clean.astype(float)) / 2


def test_images_of_several_sizes_give_one_model(pksvd, image):
    for seed, shape in enumerate([(48, 56), (64, 48), (80, 100)]):
        image(f"series/{seed}.png", sigma=12, shape=shape, seed=seed)
    (saved,) = pksvd("estimate series -o series.npz --json").records
    assert (saved["output"], saved["images"]) == ("series.npz", 3)
    assert saved["sigma"] == load_noise("series.npz").sigma == pytest.approx(12, rel=0.1)
    assert "no fixed pattern" in saved["notes"][0]
    records = pksvd("denoise series --noise series.npz --preset fast --json").records
    assert [(each["sigma"], each["noise_source"]) for each in records] == [(saved["sigma"], "given")] * 3
    pksvd("learn series --noise series.npz -o atoms.npz --atoms 64 --patches 300")
    assert np.load("atoms.npz")["sigma"] == pytest.approx(saved["sigma"])


def test_each_independent_channel_keeps_its_own_model(pksvd, refused):
    channels = np.stack([with_noise(100 * beads(96), sigma, sigma) for sigma in (3, 12)]).astype(np.float32)
    np.save("two.npy", channels)
    np.save("three.npy", channels[[0, 1, 1]])
    pksvd("estimate two.npy --axes CYX -o two.npz")
    (record,) = pksvd("denoise two.npy --axes CYX --noise two.npz --preset fast --json").records
    assert [each["sigma"] for each in record["noise"]] == pytest.approx([3, 12], rel=0.1)
    assert "2 independent channels" in refused("denoise three.npy --axes CYX --noise two.npz")


def test_an_unlike_input_is_left_out_of_the_model(pksvd, image):
    image("a.png")
    image("b.png", shape=(48, 56, 3))
    Path("c.png").write_bytes(b"no picture")
    ran = pksvd("estimate a.png b.png c.png -o noise.npz --json", code=1)
    assert "3 channel(s) of uint8, and a.png has 1" in ran.errors[0]
    assert ran.records[0]["images"] == 1


def test_a_noise_file_follows_the_rules_of_outputs(pksvd, image, refused):
    image("a.png")
    pksvd("estimate a.png -o noise.npz")
    assert "pass --overwrite" in refused("estimate a.png -o noise.npz")
    pksvd("estimate a.png -o noise.npz --overwrite")
    assert "is an input" in refused("denoise a.png --noise noise.npz --save-dictionary noise.npz --overwrite")
    assert "is an input" in refused("learn a.png --noise noise.npz -o noise.npz --overwrite")


def test_the_fixed_pattern_goes_from_the_whole_and_from_a_crop(pksvd, camera):
    noisy = camera.frame(SCENE)
    tifffile.imwrite("a.tif", noisy)
    (record,) = pksvd("denoise a.tif --preset fast --noise camera.npz -o whole.tif --json").records
    pksvd("denoise a.tif --preset fast --noise camera.npz -o crop.tif --crop 45,31,60,40")
    pksvd("denoise a.tif --preset fast -o blind.tif")
    whole, crop, blind = (tifffile.imread(f"{name}.tif").astype(float) for name in ("whole", "crop", "blind"))
    assert rms(whole - BLACK - SCENE) < 0.5 * rms(blind - BLACK - SCENE)
    assert rms(crop - whole[31:71, 45:105]) < 1.5
    assert record["removed_rms"] == pytest.approx(rms(noisy - whole), rel=0.1)


@pytest.mark.parametrize("orientation", [3, 6])
def test_the_fixed_pattern_turns_with_the_camera(pksvd, camera, orientation):
    tifffile.imwrite("a.tif", camera.frame(0), extratags=[(274, "H", 1, orientation)])
    pksvd("denoise a.tif --preset fast --noise camera.npz -o b.tif")
    assert rms(tifffile.imread("b.tif") - float(BLACK)) < 2.5


def test_the_user_hears_of_a_pattern_that_does_not_suit(pksvd, camera, refused):
    tifffile.imwrite("other.tif", Sensor(seed=1).frame(SCENE))
    assert "does not show in this image" in pksvd("denoise other.tif --preset fast --noise camera.npz").err
    tifffile.imwrite("small.tif", camera.frame(0)[:64])
    assert "128×96 frames, and this image is 128×64" in refused("denoise small.tif --noise camera.npz")


def test_doubts_become_notes(pksvd, image, monkeypatch):
    measure = noise_source.measure_noise

    def doubting(*given):
        measured = measure(*given)
        return measured._replace(model=replace(measured.model, doubts=(Doubt.STRIPES,)))

    monkeypatch.setattr(noise_source, "measure_noise", doubting)
    image("a.png")
    note = Doubt.STRIPES.value
    assert f"a.png: {note}" in pksvd("denoise a.png --preset fast --report report.json").err
    assert note in json.loads(Path("report.json").read_text())["results"][0]["notes"]
    assert note in pksvd("estimate a.png --json").records[0]["notes"]
    assert f"noise.npz: {note}" in pksvd("estimate a.png -o noise.npz").err
    # They were about the measured image.
    assert note not in pksvd("denoise a.png --preset fast --noise noise.npz --overwrite").err


def test_a_report_repeats_the_options_without_private_folders(pksvd, image, tmp_path):
    image("a.png")
    pksvd("estimate a.png -o noise.npz")
    pksvd("denoise a.png --preset fast --cfa none --report report.json --noise", tmp_path / "noise.npz")
    settings = json.loads(Path("report.json").read_text())["settings"]
    assert (settings["noise"], settings["cfa"]) == ("noise.npz", "none")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("denoise a.png --noise pink", "neither a file nor one of auto, white"),
        ("denoise a.png --noise white --sigma 5", "--sigma and --noise cannot"),
        ("denoise a.png --noise-from 0,0,20,20 --gain 2", "--gain and --noise-from cannot"),
        ("denoise a.png --noise-from 0,0,20,20 --noise n.npz", "already says"),
        ("denoise a.png --noise-from 0,0,20", "--noise-from takes X,Y,W,H"),
        ("denoise a.png --noise-from 40,0,20,20", "region 40,0,20,20 does not lie inside the 56×48 image"),
        ("denoise a.png --noise-from 0,0,20,8", "too small"),
        ("denoise a.png --cfa RGBG", "not a CFA pattern"),
        ("denoise a.png --preset paper --remove-stripes", "does not remove stripes"),
        ("inpaint a.png --remove-stripes", "--sigma above 0"),
        ("learn a.png -o d.npz --target-rmse 2 --noise white", "--target-rmse and --noise cannot"),
        ("estimate a.png -o model.txt", "must end in .npz"),
        ("estimate a.png -o m.npz --noise n.npz", "saves what is measured"),
    ],
)
def test_wrong_usage(image, refused, line, message):
    image("a.png")
    assert message in refused(line)


def test_a_damaged_noise_file_stops_the_run(image, refused):
    image("a.png")
    Path("noise.npz").write_bytes(b"nothing")
    assert "noise.npz: not a noise model file" in refused("denoise a.png --noise noise.npz", code=1)
