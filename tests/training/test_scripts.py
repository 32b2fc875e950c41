"""Each script under `training/` runs for a few seconds, on sets made from scikit-image's pictures."""

import json
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from pictures import as_uint8, with_noise
from skimage import data

from pksvd_cli.fitted.tables import FOLDER, read_table
from pksvd_cli.networks.network import Network
from pksvd_cli.networks.weights import read_weights
from pksvd_cli.threads import Workers

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, picture in {"train400": data.camera()[150:330, 150:330], "train_colour": data.astronaut()}.items():
        (folder / name).mkdir()
        for turns in range(8):
            iio.imwrite(folder / name / f"{turns}.png", np.rot90(picture, turns), compress_level=1)
    (folder / "train_photos").mkdir()
    (folder / "cameras/fit").mkdir(parents=True)
    for shot in ("sidd_03", "sidd_09"):
        iio.imwrite(folder / f"cameras/fit/{shot}_mean.png", clean := data.astronaut()[:256, :256])
        iio.imwrite(folder / f"cameras/fit/{shot}_real.png", as_uint8(with_noise(clean, 5)))
    return folder


def run(script, *arguments):
    subprocess.run([sys.executable, ROOT / "training" / script, *map(str, arguments)], check=True)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_fitted_data_names_its_script(path):
    assert (ROOT / read_table(path.stem)["origin"]["script"].split()[1]).is_file()


@pytest.mark.slow
def test_the_passes_are_fitted(sets, tmp_path):
    run("passes.py", sets, "fast", "--crops", 2, "--rounds", 1, "--output", tmp_path)
    fitted, shipped = json.loads((tmp_path / "passes_fast.json").read_text()), read_table("passes_fast")
    assert fitted.keys() == shipped.keys() and fitted["light"] != shipped["light"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "words"), [("judge", ["judge.py"]), ("cnn_fast", ["polish.py", "fast"])])
def test_a_network_is_trained_and_a_run_can_be_resumed(name, words, sets, tmp_path):
    def trained(steps):
        folders = "--checkpoints", tmp_path, "--output", tmp_path
        run(words[0], sets, *words[1:], "--steps", steps, "--validation", 1, *folders)
        return read_weights(tmp_path / f"{name}.npz")

    first, again, further = trained(2), trained(2), trained(3)
    assert all(np.array_equal(first[key], again[key]) for key in first)
    assert not np.array_equal(first["last"], further["last"])
    assert json.loads((tmp_path / f"{name}.json").read_text())["shape"] == read_table(name)["shape"]
    assert further.keys() == Network.named(name).weights.keys()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["photo", "mosaic", "stack"])
def test_a_network_is_trained_on_from_the_shipped_one(kind, sets, tmp_path):
    name, (script, *words) = f"polish_{kind}", ["photo.py"] if kind == "photo" else ["polish.py", kind]
    folders = "--checkpoints", tmp_path, "--output", tmp_path
    run(script, sets, *words, "--steps", 1, "--validation", 1, "--warm-start", name, *folders)
    before, after = (read_weights(folder / f"{name}.npz")["last"] for folder in (FOLDER, tmp_path))
    assert 0 < np.abs(after - before).max() < 0.01
    assert json.loads((tmp_path / f"{name}.json").read_text())["origin"]["start"] == read_table(name)["origin"]


def test_the_weights_are_a_few_megabytes():
    assert sum(path.stat().st_size for path in FOLDER.glob("*.npz")) < 6e6


def test_training_computes_what_the_product_does(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "training")
    import torch
    from learner import TrainedLayers
    from winograd import Convolution

    layers, network = TrainedLayers(), Network.named("noise_estimator")
    layers.weights = {name: torch.from_numpy(each) for name, each in read_weights(FOLDER / "judge.npz").items()}
    inputs = np.random.default_rng(0).standard_normal((1, 16, 32, 112), np.float32)
    theirs, ours = network.shape.apply(layers, torch.from_numpy(inputs)), network.apply(inputs, Workers(1))
    np.testing.assert_allclose(theirs, ours, atol=0.01)
    summary = network.shape.summarise(layers, torch.from_numpy(inputs), theirs)
    np.testing.assert_allclose(summary.ravel(), network.summarise(inputs, ours), atol=0.01)

    torch.manual_seed(0)
    arguments = images, weights, biases = [
        torch.randn(*shape, requires_grad=True) for shape in ((3, 12, 8, 32), (9, 32, 48), (48,))
    ]
    direct = torch.conv2d(images.permute(0, 3, 1, 2), weights.view(3, 3, 32, 48).permute(3, 2, 0, 1), biases, padding=1)
    results = Convolution.apply(*arguments, True, None), direct.relu().permute(0, 2, 3, 1)
    for fast, slow in zip(*(torch.autograd.grad(each.square().sum(), arguments) for each in results), strict=True):
        np.testing.assert_allclose(fast, slow, atol=1e-4 * slow.abs().max().item())
