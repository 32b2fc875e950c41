"""The loop that trains a network."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import NamedTuple

import torch
from torch import Tensor

from pksvd_cli.errors import PksvdError, check_count
from pksvd_cli.training.checkpoint import Checkpoint
from pksvd_cli.training.identity import Run, identity_of
from pksvd_cli.training.network import TrainableNetwork
from pksvd_cli.training.optimiser import Optimiser

_WARM_UP_STEPS = 100
# The rate holds for this share of the steps, and then falls to zero in a straight line.
_HELD_SHARE = 0.3


class Report(NamedTuple):
    """The loss and the seconds are means for one step, since the last report."""

    step: int
    loss: float
    seconds: float


def train(
    network: TrainableNetwork,
    loss_at: Callable[[int], Tensor],
    run: Run,
    *,
    checkpoint_path: Path | None = None,
    on_report: Callable[[Report], None] | None = None,
    every: int = 250,
) -> None:
    """Train a network in place, on its device.

    Parameters
    ----------
    network : TrainableNetwork
        With its starting weights, even if the run is to be resumed.
    loss_at : callable
        Gives the loss of a step, counted from 1. If that depends on `run` and the step alone, a resumed run is the
        same as an unbroken one.
    run : Run
        The settings, and what identifies the data.
    checkpoint_path : Path, optional
        Where the run is saved, and continued from. The last step is never saved, so no checkpoint can stand in for
        a finished run. Delete it once the result is safe.
    on_report : callable, optional
        Is given a `Report`, with gradients turned off so that it can validate.
    every : int
        The steps between checkpoints, and between reports.

    Raises
    ------
    CheckpointError
        If the checkpoint is damaged or from another run. The network and the file are then unchanged.
    """
    check_count("the steps between checkpoints", every, 1)
    optimiser = Optimiser(network.weights, run.rate)
    checkpoint = None
    done = 0
    if checkpoint_path:
        checkpoint = Checkpoint(checkpoint_path, identity_of(run, network))
        done = checkpoint.restore(network, optimiser)

    losses = []
    since = perf_counter()
    for step in range(done + 1, run.steps + 1):
        loss = loss_at(step)
        gradient_norm = optimiser.step(loss, _rate_share(step, run.steps))
        if not gradient_norm.isfinite():
            raise PksvdError(f"training diverged at step {step}: the gradient is not finite")
        losses.append(loss.item())

        is_last = step == run.steps
        if step % every and not is_last:
            continue
        if checkpoint and not is_last:
            checkpoint.save(step, network, optimiser)
        if on_report:
            with torch.no_grad():
                on_report(Report(step, fmean(losses), (perf_counter() - since) / len(losses)))
        losses.clear()
        since = perf_counter()


def _rate_share(step: int, steps: int) -> float:
    """The warm-up, stable, decay schedule."""
    warm_up = step / _WARM_UP_STEPS
    decay = (1 - (step - 1) / steps) / (1 - _HELD_SHARE)
    return min(warm_up, 1, decay)
