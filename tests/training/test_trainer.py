"""The loop learns, and a checkpoint continues its own run and no other."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pksvd_cli.errors import PksvdError, UsageError
from pksvd_cli.networks.shape import Shape
from pksvd_cli.training.batches import mean_gain, squared_errors
from pksvd_cli.training.checkpoint import CheckpointError
from pksvd_cli.training.convolution import plain_convolution
from pksvd_cli.training.examples import Example
from pksvd_cli.training.identity import Run, digest_of_arrays, digest_of_files
from pksvd_cli.training.network import TrainableNetwork
from pksvd_cli.training.trainer import train

SHAPE = Shape((16, 16), (1, 0), (0, 0), 16)
RUN = Run(steps=6, rate=0.02, seed=0, data="first set", settings={"loss": "squares"})


def new_network(shape=SHAPE, **options):
    return TrainableNetwork(shape, 16, device="cpu", **options)


def batch_at(step):
    """The answer is half of the first feature."""
    features = np.random.default_rng(step).standard_normal((2, 1, 4, 16, 16))
    return Example.of(features, features[:, :, 0] / 2, 1.0).values


def train_on_batches(network, run=RUN, path=None, stop_at=None):
    """Gives the steps that it took."""
    steps = []

    def loss_at(step):
        if step == stop_at:
            raise KeyboardInterrupt
        steps.append(step)
        return squared_errors(network, batch_at(step))[1].mean()

    train(network, loss_at, run, checkpoint_path=path, every=2)
    return steps


def weights_of(network):
    return digest_of_arrays(network.arrays().values())


@pytest.fixture
def leftover(tmp_path):
    """The checkpoint of step 4 of RUN."""
    path = tmp_path / "run.pt"
    with pytest.raises(KeyboardInterrupt):
        train_on_batches(new_network(), path=path, stop_at=6)
    return path


def test_both_convolutions_learn_alike():
    gains = []
    for convolution in (None, plain_convolution):
        network = new_network(convolution=convolution)
        train_on_batches(network, replace(RUN, steps=150))
        gains.append(mean_gain(network, batch_at(0)))
    assert min(gains) > 10
    assert gains[0] == pytest.approx(gains[1], abs=0.5)


def test_a_resumed_run_equals_an_unbroken_one(leftover):
    resumed = new_network()
    unbroken = new_network()
    assert train_on_batches(resumed, path=leftover) == [5, 6]
    train_on_batches(unbroken)
    assert weights_of(resumed) == weights_of(unbroken)


def test_the_checkpoint_of_a_finished_run_does_not_skip_training(tmp_path):
    train_on_batches(new_network(), path=tmp_path / "run.pt")
    assert train_on_batches(new_network(), path=tmp_path / "run.pt") == [5, 6]


@pytest.mark.parametrize(
    ("fact", "run", "network_options"),
    [
        ("steps", replace(RUN, steps=4), {}),
        ("steps", replace(RUN, steps=9), {}),
        ("learning rate", replace(RUN, rate=0.01), {}),
        ("seed", replace(RUN, seed=1), {}),
        ("data", replace(RUN, data="second set"), {}),
        ("loss", replace(RUN, settings={"loss": "logs"}), {}),
        ("loss", replace(RUN, settings={}), {}),
        ("shape", RUN, {"shape": replace(SHAPE, up=(1, 0))}),
        ("starting weights", RUN, {"seed": 1}),
    ],
)
def test_the_checkpoint_of_another_run_is_refused_and_kept(fact, run, network_options, leftover):
    network = new_network(**network_options)
    start = weights_of(network)
    content = leftover.read_bytes()
    with pytest.raises(CheckpointError, match=f"differs in its {fact}"):
        train_on_batches(network, run, leftover)
    assert weights_of(network) == start
    assert leftover.read_bytes() == content


def test_a_checkpoint_that_names_no_run_is_refused(tmp_path):
    torch.save({"step": 6, "weights": new_network().weights, "optimisers": []}, tmp_path / "run.pt")
    with pytest.raises(CheckpointError, match="does not say which run"):
        train_on_batches(new_network(), path=tmp_path / "run.pt")


@pytest.mark.parametrize("length", [0, 1000])
def test_a_truncated_checkpoint_is_refused(length, leftover):
    leftover.write_bytes(leftover.read_bytes()[:length])
    with pytest.raises(CheckpointError, match="cannot be read"):
        train_on_batches(new_network(), path=leftover)


def test_a_run_that_diverges_stops_before_its_checkpoint(tmp_path):
    network = new_network()

    def loss_at(step):
        return squared_errors(network, batch_at(step))[1].mean() * np.nan

    with pytest.raises(PksvdError, match="diverged at step 1"):
        train(network, loss_at, RUN, checkpoint_path=tmp_path / "run.pt", every=1)
    assert not list(tmp_path.iterdir())


def test_a_run_of_no_steps_is_refused():
    with pytest.raises(UsageError, match="steps"):
        replace(RUN, steps=0)


def test_files_are_known_by_their_content_wherever_they_lie(tmp_path):
    digests = []
    for folder, content in (("first", b"a"), ("moved", b"a"), ("edited", b"b")):
        path = tmp_path / folder / "picture.png"
        path.parent.mkdir()
        path.write_bytes(content)
        digests.append(digest_of_files([path]))
    first, moved, edited = digests
    assert first == moved != edited
