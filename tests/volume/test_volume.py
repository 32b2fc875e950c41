import io

import numpy as np
import pytest
import tifffile

from pksvd_cli.files import images
from pksvd_cli.volume.normalisation import has_equal_channels
from pksvd_cli.volume.sampling import sample_patches, sorted_values
from pksvd_cli.volume.volume import Volume


@pytest.mark.parametrize(("axes", "expected"), [("TZCYX", "TZ"), ("ZCTYX", "ZT"), ("CTZYX", "TZ")])
def test_a_hyperstack_keeps_time_and_depth_apart(axes, expected):
    pixels = np.arange(2 * 3 * 5 * 8 * 9, dtype=np.uint16).reshape(2, 3, 5, 8, 9)
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, photometric="minisblack", metadata={"axes": axes})
    picture = images.read(stream.getvalue())
    volume = next(picture.parts()).volume
    assert volume.axes == expected
    assert np.array_equal(volume.to_array(), pixels.take(0, axes.index("C")))
    volume.write(volume.whole, np.uint16(7))
    assert (picture.series[0].pixels.take(0, axes.index("C")) == 7).all()


def test_missing_values_are_in_no_sample():
    values = np.ones((2, 40, 40, 2))
    values[0, :9] = 5
    values[1, :, 30:, 1] = np.nan
    volume = Volume(values, "Z", missing=values[..., :1] == 5)
    assert all((each == 1).all() and len(each) for each in sorted_values(volume))
    assert (sample_patches(volume, 8, 500, np.random.default_rng(0)).values == 1).all()


def test_channels_count_as_one_only_if_all_of_them_agree():
    values = np.repeat(np.random.default_rng(0).random((3, 40, 9, 1)), 3, axis=3)
    assert has_equal_channels(Volume(values, "T"))
    values[2, 39, 8, 2] = 0
    assert not has_equal_channels(Volume(values, "T"))
