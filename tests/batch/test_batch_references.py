from pathlib import Path

import pytest

from pksvd_cli.batch.inputs.pairing import pair_references
from pksvd_cli.batch.inputs.sources import Source


@pytest.mark.parametrize(
    ("noisy", "clean", "expected"),
    [
        ("a.png", "a.png a.tif a_clean.png", "a.png"),
        ("a.jpg", "a.tif a_clean.png", "a.tif"),
        (
            "d800_iso1600_1_real.png",
            "d800_iso1600_1_mean.png d800_iso1600_2_mean.png",
            "d800_iso1600_1_mean.png",
        ),
        ("a_noisy.png", "a.png", "a.png"),
        ("a_real.png", "a_real.png a_mean.png", "a_mean.png"),
        ("a.png", "a-GT.png", "a-GT.png"),
        ("a_noisy.png", "a_mask.png a_clean.png", "a_clean.png"),
        ("x/a.png", "y/a.png x/a.png", "x/a.png"),
        ("a_noisy.png", "a_left.png a_right.png", None),
        ("frame_1.png", "frame_2.png", None),
        ("subject01.sad", "subject01.happy", None),
        ("cat_left.png cat_right.png", "cat_right.png", None),
    ],
)
def test_the_reference_of_the_first_image(noisy, clean, expected):
    def sources(folder, names):
        return [Source(Path(folder, name), Path(folder)) for name in names.split()]

    pairs = pair_references(sources("noisy", noisy), sources("clean", clean))
    assert pairs.get(Path("noisy", noisy.split()[0])) == (expected and Path("clean", expected))
