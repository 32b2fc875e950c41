"""What tells one training run from another."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from pksvd_cli.errors import check_count, check_number
from pksvd_cli.training.network import TrainableNetwork


@dataclass(frozen=True)
class Run:
    """All that decides a run's result, beside the network that it starts from.

    Parameters
    ----------
    steps : int
        The length of the learning rate's schedule, so a longer run is no continuation of a shorter one.
    rate : float
        The greatest learning rate.
    seed : int
        That of the batches.
    data : str
        A digest of what the batches are made from. See `digest_of_files` and `digest_of_arrays`.
    settings : mapping of str to str
        Whatever else the loss depends on.
    """

    steps: int
    rate: float
    seed: int
    data: str
    settings: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_count("steps", self.steps, 1)
        check_number("rate", self.rate)


def identity_of(run: Run, network: TrainableNetwork) -> dict[str, str]:
    """Each fact under the name that a message gives it. The network must still have its starting weights."""
    return {
        **run.settings,
        "steps": str(run.steps),
        "learning rate": str(run.rate),
        "seed": str(run.seed),
        "data": run.data,
        "shape": json.dumps(asdict(network.shape)),
        "starting weights": digest_of_arrays(network.arrays().values()),
    }


def digest_of_arrays(arrays: Iterable[np.ndarray]) -> str:
    """Of their types, shapes and values, in order."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def digest_of_files(paths: Iterable[Path]) -> str:
    """Of their names and contents, in order. Their folder may move."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.name.encode())
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
