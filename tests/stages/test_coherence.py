"""Inter-frame coherence and drift, and the search that follows them."""

import numpy as np
import pytest
from pictures import with_noise
from skimage import data

from pksvd_cli.stages.coherence import MIN_COHERENCE, BlockSpectra, measure_coherence
from pksvd_cli.stages.passes import shipped_passes
from pksvd_cli.stages.search_paths import Links

SCENE = data.camera() / 30
SETTINGS = shipped_passes("passes_stack_fast").light[0]._replace(depth=1, plane_step=1, phase=0, reach=3)


def frame(scene, down=0, across=0, seed=0):
    return BlockSpectra(with_noise(scene[100 - down :, 150 - across :][:128, :128], 1, seed))


@pytest.mark.parametrize("drift", [(0, 0), (3, -5), (-7, 1)])
def test_drift_is_found_in_noise(drift):
    found = measure_coherence(frame(SCENE), frame(SCENE, *drift, seed=1))
    assert found.drift == drift
    assert found.coherence > MIN_COHERENCE


def test_another_scene_is_not_coherent():
    assert measure_coherence(frame(SCENE), frame(data.brick() / 30, seed=1)).coherence < MIN_COHERENCE


def test_a_repeated_frame_is_not_coherent():
    assert measure_coherence(frame(SCENE), frame(SCENE)).coherence == 0


def test_a_search_follows_the_drift_to_the_ends_of_its_run():
    links = Links((range(4), range(4, 8)), np.outer(np.arange(8), [2, -1]))
    route, _ = links.routes(SETTINGS)[2]
    assert route.tolist() == [[2, 0, 0, 0], [3, 0, 2, -1], [1, 0, -2, 1], [0, 2, -2, 1]]


def test_a_search_along_a_second_axis_crosses_runs():
    links = Links((range(3), range(3, 6)), np.outer(np.arange(6), [2, -1]), stride=3)
    route, _ = links.routes(SETTINGS)[2]
    assert route.tolist() == [[2, 0, 0, 0], [1, 0, -2, 1], [5, 0, 0, 0]]
