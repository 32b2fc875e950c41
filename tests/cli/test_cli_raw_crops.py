"""A crop of a raw file counts from the picture that a developer shows."""

from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from raw_samples import BAYER, dng_bytes, exposed, filtered, light


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_crop_is_that_region_of_the_whole_picture(pksvd, refused, orientation):
    default_crop = [(50719, 4, 2, (6, 10)), (50720, 4, 2, (200, 200))]
    mosaic = exposed(filtered(light(), BAYER))
    Path("a.dng").write_bytes(dng_bytes(mosaic, orientation=orientation, more_tags=default_crop))
    pksvd("denoise a.dng --sigma 0 -o whole.png")
    pksvd("denoise a.dng --sigma 0 -o crop.png --crop 20,30,60,50")
    whole, crop = (iio.imread(name, plugin="pillow", rotate=True) for name in ("whole.png", "crop.png"))
    assert np.array_equal(crop, whole[30:80, 20:80])
    assert "200×200" in refused("denoise a.dng --sigma 0 -o large.png --crop 0,0,201,200")
