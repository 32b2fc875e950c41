"""Each script under `training/` runs for a few seconds, on sets made from scikit-image's pictures."""

import json
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from pictures import as_uint8, with_noise
from skimage import data

from pksvd_cli.fitted.tables import FOLDER, read_table
from pksvd_cli.networks.weights import read_weights

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, picture in {"train400": data.camera()[150:330, 150:330], "train_colour": data.astronaut()}.items():
        (folder / name).mkdir()
        for number in range(8):
            iio.imwrite(folder / name / f"{number}.png", np.rot90(picture, number), compress_level=1)
    (folder / "train_photos").mkdir()
    (folder / "cameras/fit").mkdir(parents=True)
    clean = data.astronaut()[:256, :256]
    for shot in ("sidd_03", "sidd_09"):
        iio.imwrite(folder / f"cameras/fit/{shot}_mean.png", clean)
        iio.imwrite(folder / f"cameras/fit/{shot}_real.png", as_uint8(with_noise(clean, 5)))
    return folder


def run(script, *arguments, check=True):
    command = [sys.executable, ROOT / "training" / script, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if check:
        assert result.returncode == 0, result.stderr
    return result


def train(words, sets, folder, *options, check=True):
    script, *recipe = words.split()
    folders = "--checkpoints", folder, "--output", folder
    return run(script, sets, *recipe, "--validation", 1, "--device", "cpu", *folders, *options, check=check)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_fitted_data_names_its_scripts_and_its_warm_starts(path):
    origin = read_table(path.stem)["origin"]
    while origin:
        words = origin["script"].split()
        assert (ROOT / words[1]).is_file()
        if "--warm-start" in words:
            assert (FOLDER / f"{words[-1]}.npz").is_file()
        origin = origin.get("start")


def test_the_weights_are_a_few_megabytes():
    assert sum(path.stat().st_size for path in FOLDER.glob("*.npz")) < 6e6


def test_each_constant_that_is_scored_has_its_shipped_value_among_those_tried(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "training")
    for choice in import_module("choices").CHOICES:
        for module in choice.modules:
            assert getattr(import_module(f"pksvd_cli.{module}"), choice.name) in choice.values


@pytest.mark.slow
def test_the_passes_are_fitted(sets, tmp_path):
    run("passes.py", sets, "fast", "--crops", 2, "--rounds", 1, "--output", tmp_path)
    fitted = json.loads((tmp_path / "passes_fast.json").read_text())
    shipped = read_table("passes_fast")
    assert fitted.keys() == shipped.keys()
    assert fitted["light"] != shipped["light"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "words"), [("noise_estimator", "noise_estimator.py"), ("cnn_fast", "cnn.py fast")])
def test_a_network_is_trained_and_a_finished_run_does_not_reach_the_next(name, words, sets, tmp_path):
    def trained(*options):
        train(words, sets, tmp_path, "--steps", 2, "--checkpoint-every", 1, *options)
        assert not list(tmp_path.glob("*.pt"))
        return read_weights(tmp_path / f"{name}.npz")

    first = trained()
    other = trained("--seed", 1)
    assert not np.array_equal(first["last"], other["last"])
    assert json.loads((tmp_path / f"{name}.json").read_text())["shape"] == read_table(name)["shape"]
    assert other.keys() == read_weights(FOLDER / f"{name}.npz").keys()


@pytest.mark.slow
def test_only_the_same_command_on_the_same_data_continues_from_a_checkpoint(sets, tmp_path):
    def attempt(data, folder, *options):
        return train("cnn.py fast", data, folder, "--steps", 2, "--checkpoint-every", 1, *options, check=False)

    # A folder in the way of the weights stops the run at its very end.
    weights = tmp_path / "cnn_fast.npz"
    weights.mkdir()
    assert attempt(sets, tmp_path).returncode
    weights.rmdir()

    edited = shutil.copytree(sets, tmp_path / "edited")
    iio.imwrite(edited / "train400/0.png", data.camera()[:180, :180])
    refused = attempt(edited, tmp_path)
    assert refused.returncode and "differs in its data:" in refused.stderr
    assert not weights.exists()

    resumed = attempt(sets, tmp_path)
    assert resumed.stdout.startswith("step 2:")
    attempt(sets, tmp_path / "unbroken")
    unbroken = read_weights(tmp_path / "unbroken/cnn_fast.npz")
    assert all(np.array_equal(values, unbroken[name]) for name, values in read_weights(weights).items())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"), [("cnn_photo", "photo_cnn.py"), ("cnn_cfa", "cnn.py cfa"), ("cnn_stack", "cnn.py stack")]
)
def test_a_network_is_trained_on_from_the_shipped_one(name, words, sets, tmp_path):
    train(words, sets, tmp_path, "--steps", 1, "--warm-start", name)
    before, after = (read_weights(folder / f"{name}.npz")["last"] for folder in (FOLDER, tmp_path))
    assert 0 < np.abs(after - before).max() < 0.01
    assert json.loads((tmp_path / f"{name}.json").read_text())["origin"]["start"] == read_table(name)["origin"]
