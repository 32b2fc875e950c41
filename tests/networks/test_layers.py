"""The networks on our kernels, against slow versions."""

import naive
import numpy as np
import pytest

from pksvd_cli.fitted.tables import FOLDER
from pksvd_cli.networks.network import shipped_network
from pksvd_cli.networks.weights import read_weights
from pksvd_cli.threads import Workers


@pytest.mark.parametrize(
    ("name", "channels"), [("cnn_fast", 16), ("cnn_grey", 16), ("cnn_colour", 48), ("noise_estimator", 112)]
)
@pytest.mark.parametrize("size", [(16, 16), (48, 32)])
def test_a_network_gives_what_the_direct_sums_give(name, channels, size):
    network = shipped_network(name)
    slow = naive.Layers(read_weights(FOLDER / f"{name}.npz"))
    inputs = np.random.default_rng(0).standard_normal((1, *size, channels), np.float32)
    outputs = network.apply(inputs, Workers(3))
    expected = network.shape.apply(slow, inputs.astype(float))
    np.testing.assert_allclose(outputs, expected, atol=1e-3 * np.abs(expected).max())
    assert outputs.tobytes() == network.apply(inputs, Workers(1)).tobytes()
    if network.shape.summary:
        expected = network.shape.summarise(slow, inputs, outputs).ravel()
        np.testing.assert_allclose(network.summarise(inputs, outputs), expected, atol=1e-3)


def test_the_weights_take_a_few_megabytes():
    total_bytes = sum(path.stat().st_size for path in FOLDER.glob("*.npz"))
    assert 10**6 < total_bytes < 8 * 10**6
