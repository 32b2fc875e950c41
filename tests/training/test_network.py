"""The trainable network computes what the product's does, with either convolution and on any device."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from pksvd_cli.errors import UsageError
from pksvd_cli.fitted.tables import FOLDER
from pksvd_cli.networks.network import shipped_network
from pksvd_cli.networks.shape import Shape
from pksvd_cli.networks.weights import read_weights
from pksvd_cli.threads import Workers
from pksvd_cli.training.batches import squared_errors
from pksvd_cli.training.convolution import convolution_for, plain_convolution
from pksvd_cli.training.network import TrainableNetwork, choose_device
from pksvd_cli.training.optimiser import Optimiser

WINOGRAD = convolution_for(torch.device("cpu"))
SHAPES = {"refinement": Shape((16, 32), (1, 1), (1, 0), 16), "summarising": Shape((16, 32), (1, 1), (1, 0), 16, 16)}


def assert_close(found, wanted):
    for one, other in zip(found, wanted, strict=True):
        torch.testing.assert_close(one, other, rtol=0, atol=1e-4 * other.abs().max().item())


def loss_of(network):
    rng = np.random.default_rng(0)
    if not network.shape.summary:
        return squared_errors(network, rng.standard_normal((2, 32, 48, 1, 5)).astype(np.float16))[1].mean()
    inputs = network.tensor(rng.standard_normal((2, 16, 24, 16), np.float32))
    outputs = network.apply(inputs)
    return outputs.square().mean() + network.summarise(inputs, outputs).square().mean()


@pytest.mark.parametrize(("rectify", "adds"), [(False, False), (True, False), (False, True)])
def test_the_convolutions_have_the_same_outputs_and_gradients(rectify, adds):
    torch.manual_seed(0)
    shapes = (3, 12, 8, 32), (9, 32, 48), (48,), (3, 12, 8, 48)
    images, weights, biases, onto = (torch.randn(*shape, requires_grad=True) for shape in shapes)
    variables = [images, weights, biases, onto] if adds else [images, weights, biases]

    def results(convolve):
        out = convolve(images, weights, biases, rectify, onto if adds else None)
        return out, *torch.autograd.grad(out.square().sum(), variables)

    assert WINOGRAD is not plain_convolution
    assert_close(results(WINOGRAD), results(plain_convolution))


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_whole_network_has_the_same_loss_and_gradients_with_either(shape):
    def results(convolution):
        network = TrainableNetwork(shape, 16, device="cpu", convolution=convolution)
        loss = loss_of(network)
        return loss, *torch.autograd.grad(loss, list(network.weights.values()))

    assert_close(results(WINOGRAD), results(plain_convolution))


@pytest.mark.parametrize("convolution", [WINOGRAD, plain_convolution], ids=["winograd", "plain"])
@pytest.mark.parametrize(("name", "channels"), [("noise_estimator", 112), ("cnn_fast", 16)])
def test_training_computes_what_the_product_does(name, channels, convolution):
    product = shipped_network(name)
    network = TrainableNetwork(product.shape, channels, device="cpu", convolution=convolution)
    network.load(read_weights(FOLDER / f"{name}.npz"))
    inputs = np.random.default_rng(0).standard_normal((1, 16, 32, channels), np.float32)
    wanted = product.apply(inputs, Workers(1))
    with torch.no_grad():
        found = network.apply(network.tensor(inputs))
        np.testing.assert_allclose(found, wanted, atol=0.01)
        if product.shape.summary:
            summary = network.summarise(network.tensor(inputs), found)
            np.testing.assert_allclose(summary.ravel(), product.summarise(inputs, wanted), atol=0.01)


class MixedDevices(TorchDispatchMode):
    """Notes each operation on tensors of two devices. The meta device lets some pass that a GPU would refuse."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if torch.is_tensor(each) and each.ndim]
        if len({each.device for each in tensors}) > 1:
            self.operations.append(operation)
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_no_tensor_of_a_training_step_is_tied_to_the_cpu(shape):
    with MixedDevices() as mixed:
        network = TrainableNetwork(shape, 16, device="meta")
        optimiser = Optimiser(network.weights, 0.01)
        norms = [optimiser.step(loss_of(network), 1.0) for _ in range(2)]
    assert not mixed.operations
    moments = [each for each in tree_leaves(optimiser.state()) if torch.is_tensor(each) and each.ndim]
    assert {each.device.type for each in [*norms, *moments, *network.weights.values()]} == {"meta"}


@pytest.mark.parametrize(("has_cuda", "wanted"), [(True, "cuda"), (False, "cpu")])
def test_the_default_device_is_cuda_if_there_is_one(has_cuda, wanted, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_cuda)
    assert choose_device().type == wanted


@pytest.mark.parametrize("name", ["abacus", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(name):
    with pytest.raises(UsageError, match=name):
        choose_device(name)


def test_only_training_needs_pytorch_and_it_names_its_extra():
    script = """import sys
sys.modules["torch"] = None
import pksvd_cli.cli.app, pksvd_cli.denoising.calls
import pksvd_cli.training"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1] == (
        "ModuleNotFoundError: pksvd_cli.training needs torch: run pip install torch, "
        'or in the source folder pip install ".[train]"'
    )
