"""`pksvd inpaint`"""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from PIL import Image

MASK = np.zeros((48, 56), bool)
MASK[8:16, 8:48] = True


@pytest.fixture
def scratched(image):
    clean = image("a.png", sigma=0)
    iio.imwrite("a.png", np.where(MASK, 255, clean).astype(np.uint8))
    iio.imwrite("mask.png", MASK * np.uint8(255))
    return clean


def test_it_fills_under_the_mask_and_nothing_else(pksvd, scratched):
    ran = pksvd("inpaint a.png --mask mask.png --preset fast --report r.html")
    result = iio.imread("a_inpainted.png")
    assert np.array_equal(result[~MASK], scratched[~MASK])
    assert np.abs(result - scratched.astype(int)).mean() < 2
    assert "320 pixels filled" in ran.err


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("bits.png", MASK),
        ("ones.tif", MASK.astype(np.uint16)),
        ("red.png", np.dstack([MASK, 0 * MASK, 0 * MASK]).astype(np.uint8) * 255),
        ("layer.png", np.dstack([0 * MASK] * 3 + [MASK]).astype(np.uint8) * 255),
        ("lossy.jpg", MASK * np.uint8(255)),
    ],
)
def test_masks_as_people_save_them(name, pixels, pksvd, scratched, files):
    Image.fromarray(pixels).save(name)
    for mask, output in ((name, "one.png"), ("mask.png", "other.png")):
        pksvd(f"inpaint a.png --mask {mask} --preset fast -o {output}")
    assert files()["one.png"] == files()["other.png"]


def test_a_folder_leaves_out_its_mask_and_its_earlier_results(pksvd, scratched):
    pksvd("inpaint a.png --mask mask.png --preset paper")
    pksvd("inpaint . --mask mask.png --preset paper -o out")
    assert [path.name for path in Path("out").iterdir()] == ["a.png"]


def test_nan_and_no_data_need_no_mask_and_one_mask_serves_a_stack(pksvd, scratched):
    stack = np.stack([scratched] * 3).astype(np.float32)
    stack[0, 30, 30] = np.nan
    stack[2, 40, 5] = -9999
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    assert "2 pixels filled" in pksvd("inpaint stack.tif --no-data -9999 --preset fast").err
    assert np.abs(tifffile.imread("stack_inpainted.tif") - scratched).max() < 3
    assert "961 pixels filled" in pksvd("inpaint stack.tif --mask mask.png --preset fast --overwrite").err


def test_a_clean_jpeg_is_not_merely_copied(pksvd, scratched):
    Image.open("a.png").save("a.jpg", quality=95)
    pksvd("inpaint a.jpg --mask mask.png --preset fast")
    assert iio.imread("a_inpainted.jpg")[MASK].max() < 200


def test_masks_that_cannot_be_meant(pksvd, refused, scratched):
    iio.imwrite("small.png", MASK[:40] * np.uint8(255))
    iio.imwrite("all.png", np.full(MASK.shape, 255, np.uint8))
    assert "the mask is 56×40, and the image 56×48" in refused("inpaint a.png --mask small.png", code=1)
    assert "nothing to fill from" in refused("inpaint a.png --mask all.png", code=1)
    assert "mask gone.png" in refused("inpaint a.png --mask gone.png", code=1)
    assert "is an input" in refused("inpaint a.png --mask mask.png -o mask.png --overwrite")
    assert "nothing was filled" in pksvd("inpaint a.png").err
