"""The shell blocks of the README and the recipes run as they are written.

Only blocks that call `pksvd` run, without their lines that install or benchmark. `<!-- not run -->` on the
line before a block leaves it out.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pillow_heif
import pytest
import tifffile
from astropy.io import fits
from PIL import Image
from raw_samples import BAYER, dng_bytes, exposed, filtered, light

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(?:sh|bash|shell)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(r"^\s*(\S*/)?(cd|git|make|pipx?|python3?|source|uv|\.) .*\n", re.MULTILINE)
CALL = re.compile(r"(?<!\S)(\S*/)?pksvd (?=[a-z-])")


@pytest.fixture
def reader_files(image):
    """The files that the pages take their reader to have."""
    shutil.copytree(ROOT / "sample_images", "sample_images")
    for name in ("photo.jpg", "photos/a.jpg", "photos/trip/b.jpg"):
        image(name, sigma=8, shape=(96, 96, 3))
    for seed in range(2):
        image(f"series/{seed}.png", seed=seed)
    photons = np.random.default_rng(0).poisson(image("clean/disc.png", sigma=0) / 4, (3, 48, 56))
    stack = (100 + 2 * photons).astype(np.uint16)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    np.save("stack.npy", stack)
    tifffile.imwrite("movie.tif", stack, imagej=True, metadata={"axes": "TYX"})
    fits.writeto("sky.fits", stack[0])
    Path("shot.dng").write_bytes(dng_bytes(exposed(filtered(light(96), BAYER), 500)))
    pillow_heif.from_pillow(Image.open("photo.jpg")).save("phone.heic")
    scan = image("scan.png")
    iio.imwrite("scratches.png", 255 * np.eye(*scan.shape, dtype=np.uint8))


@pytest.mark.parametrize("page", ["README.md", "docs/recipes.md"])
def test_the_commands_of_a_page_succeed(reader_files, page, tmp_path_factory):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = [NOT_RUN.sub("", block) for block in BLOCK.findall(text)]
    script = "".join(CALL.sub("pksvd ", block) for block in blocks if CALL.search(block))
    assert script, f"{page} shows no pksvd command"

    program = tmp_path_factory.mktemp("bin") / "pksvd"
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m pksvd_cli "$@"\n')
    program.chmod(0o755)
    environment = os.environ | {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    ran = subprocess.run(["bash", "-exo", "pipefail", "-c", script], env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "pksvd: error" not in ran.stderr, ran.stderr
