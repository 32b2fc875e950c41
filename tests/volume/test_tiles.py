from itertools import combinations

import numpy as np
import pytest

from pksvd_cli.volume import tiles
from pksvd_cli.volume.tiles import Halo, Tiling
from pksvd_cli.volume.volume import Volume


@pytest.mark.parametrize("halo", [Halo(3), Halo(3, 1), Halo(0, 2)])
@pytest.mark.parametrize("shape", [(70, 50), (1, 30, 90), (19, 40, 40), (9, 10, 30, 30)])
def test_cores_cover_the_volume_once_and_are_read_for_no_longer_than_the_lag(shape, halo, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_VALUES", 3 * 20**2)
    volume = Volume.from_array(np.zeros(shape))
    leading = range(len(shape) - 2)
    spanned = tuple(reversed(leading)) if halo.planes else ()
    reaches = [halo.planes if axis in spanned[:1] else 0 for axis in leading] + [halo.pixels] * 2
    tiling = Tiling.of(volume, volume.whole, halo, spanned)
    for bounds in tiling.tiles:
        volume.values[bounds.core] += 1
        for core, read, reach, size in zip(bounds.core, bounds.read, reaches, shape, strict=True):
            assert 0 <= max(0, core.start - reach) - read.start < tiles.GRID
            assert read.stop == min(size, core.stop + reach)
    assert (volume.values == 1).all()
    for (early, first), (late, second) in combinations(enumerate(tiling.tiles), 2):
        if all(a.start < b.stop and b.start < a.stop for a, b in zip(first.core, second.read, strict=True)):
            assert late - early <= tiling.lag
