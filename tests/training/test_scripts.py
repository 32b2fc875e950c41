"""Each script under `training/` runs for a few seconds, on sets made from scikit-image's pictures."""

import json
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from skimage import data

from pksvd_cli.fitted.tables import FOLDER, read_table

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, picture in {"train400": data.camera()[150:330, 150:330], "train_colour": data.astronaut()}.items():
        (folder / name).mkdir()
        for turns in range(8):
            iio.imwrite(folder / name / f"{turns}.png", np.rot90(picture, turns), compress_level=1)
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
