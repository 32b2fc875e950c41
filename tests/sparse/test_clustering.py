"""Subtractive clustering, against the paper's equations written out slowly."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pksvd_cli.sparse.clustering import Clustering, potentials
from pksvd_cli.sparse.norms import unit_rows
from pksvd_cli.threads import Workers

PAPER = Clustering(radius=0.5, suppression_radius=1.0, accept_ratio=0.5, reject_ratio=0.15)
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def workers():
    with Workers(2) as pool:
        yield pool


def cloud(seed, count, length, clusters=5, spread=0.3):
    """Weighted unit points around a few directions, with either sign. Also returns the directions."""
    rng = np.random.default_rng(seed)
    directions = unit_rows(rng.standard_normal((clusters, length)))
    points = directions[np.arange(count) % clusters] + rng.normal(0, spread / length**0.5, (count, length))
    points *= rng.choice([-1, 1], (count, 1))
    weights = rng.uniform(0.5, 2, count)
    return unit_rows(points).astype(np.float32), weights, directions


def squared_distances(points):
    """Between each pair of points, to the nearer of the second and its negative."""
    points = points.astype(np.float64)
    to_point = ((points[:, None] - points) ** 2).sum(axis=2)
    to_negative = ((points[:, None] + points) ** 2).sum(axis=2)
    return np.minimum(to_point, to_negative)


def slow_potentials(points, weights, radius):
    return np.exp(-squared_distances(points) / (radius**2 / 4)) @ weights


def slow_centres(points, weights, rule):
    distances = squared_distances(points)
    potential = slow_potentials(points, weights, rule.radius)
    highest = potential.max()
    centres = []
    while potential.max() > rule.reject_ratio * highest:
        best = potential.argmax()
        share = potential[best] / highest
        if share > rule.accept_ratio or share + distances[best, centres].min() ** 0.5 / rule.radius > 1:
            centres.append(best)
            potential -= potential[best] * np.exp(-distances[best] / (rule.suppression_radius**2 / 4))
        potential[best] = 0
    return centres


@quick
@given(st.integers(0, 999), st.integers(1, 200), st.integers(1, 70), st.floats(0.2, 3))
def test_potentials_follow_the_equation(workers, seed, count, length, radius):
    points, weights, _ = cloud(seed, count, length)
    expected = slow_potentials(points, weights, radius)
    np.testing.assert_allclose(potentials(points, weights, radius, workers), expected, rtol=3e-4)


@quick
@given(st.integers(0, 999), st.integers(1, 120), st.integers(3, 30), st.sampled_from([0.3, 0.5, 1.0]))
def test_centres_follow_the_accept_and_reject_rules(workers, seed, count, length, suppression_radius):
    points, weights, _ = cloud(seed, count, length, spread=0.5)
    rule = Clustering(0.5, suppression_radius, 0.5, 0.15)
    assert rule.centres(points, weights, workers).tolist() == slow_centres(points, weights, rule)


def test_each_direction_gets_one_centre_whatever_its_signs(workers):
    points, weights, directions = cloud(0, 400, 20, clusters=8, spread=0.1)
    cosines = np.abs(points[PAPER.centres(points, weights, workers)] @ directions.T)
    assert cosines.shape == (8, 8)
    assert cosines.max(axis=0).min() > 0.99


def test_weights_order_the_centres_and_reject_the_light_ones(workers):
    points = np.eye(4, dtype=np.float32)
    weights = np.array([0.3, 1, 0.1, 0.7])
    assert PAPER.centres(points, weights, workers).tolist() == [1, 3, 0]
    assert PAPER.centres(points, weights, workers, limit=2).tolist() == [1, 3]


@pytest.mark.parametrize("count", [0, 3])
def test_no_weight_gives_no_centre(workers, count):
    assert len(PAPER.centres(np.eye(3, dtype=np.float32)[:count], np.zeros(count), workers)) == 0


def test_potentials_have_the_same_bits_on_any_number_of_threads(workers):
    points, weights, _ = cloud(1, 3000, 64)
    with Workers(1) as alone:
        expected = potentials(points, weights, 0.5, alone)
    assert potentials(points, weights, 0.5, workers).tobytes() == expected.tobytes()


def test_memory_is_linear_in_the_number_of_points(workers):
    points, weights, _ = cloud(2, 8000, 16)
    PAPER.centres(points[:10], weights[:10], workers)  # Compiling allocates too.
    tracemalloc.start()
    PAPER.centres(points, weights, workers)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6 * points.nbytes
