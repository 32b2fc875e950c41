"""The state of an unfinished run on disk. Only that very run can continue from it."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from pksvd_cli.errors import InputError
from pksvd_cli.storage.atomic import atomic_write
from pksvd_cli.training.network import TrainableNetwork
from pksvd_cli.training.optimiser import Optimiser

_FIELDS = {"identity", "step", "weights", "optimiser"}


class CheckpointError(InputError):
    """A checkpoint that this run cannot continue from. It is left as it is, since it may hold hours of work."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path} {problem}: delete it to start afresh, or keep this run's checkpoint elsewhere")


@dataclass(frozen=True)
class Checkpoint:
    """`identity` is that of the run that reads and writes `path`."""

    path: Path
    identity: dict[str, str]

    def save(self, step: int, network: TrainableNetwork, optimiser: Optimiser) -> None:
        state = {"identity": self.identity, "step": step, "weights": network.weights, "optimiser": optimiser.state()}
        content = io.BytesIO()
        torch.save(state, content)
        with atomic_write(self.path, overwrite=True) as stream:
            stream.write(content.getbuffer())

    def restore(self, network: TrainableNetwork, optimiser: Optimiser) -> int:
        """Bring both to the saved state, from whatever device. Gives the steps that are done, or 0 if there is none."""
        if not self.path.exists():
            return 0
        state = self._read()
        theirs = state["identity"]
        different = [fact for fact in self.identity | theirs if self.identity.get(fact) != theirs.get(fact)]
        if different:
            raise CheckpointError(self.path, f"is from another run, which differs in its {', '.join(different)}")
        for name, weights in network.weights.items():
            weights.data.copy_(state["weights"][name])
        optimiser.load_state(state["optimiser"])
        return state["step"]

    def _read(self) -> dict[str, Any]:
        try:
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:  # Damage can raise nearly anything.
            raise CheckpointError(self.path, "cannot be read as a checkpoint") from error
        if not isinstance(state, dict) or state.keys() != _FIELDS:
            raise CheckpointError(self.path, "does not say which run it is from")
        return state
