"""How the weights follow their gradients: by Muon in the inner layers, and by Adam in the others."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from pksvd_cli.networks.weights import is_inner

_WEIGHT_DECAY = 0.02
_MOST_GRADIENT_NORM = 2.0
_NEWTON_SCHULZ_STEPS = 5


class Optimiser:
    """`rate` is Muon's greatest learning rate. Adam takes a fifth of it."""

    def __init__(self, weights: Mapping[str, Tensor], rate: float) -> None:
        self._weights = list(weights.values())
        inner = [values for name, values in weights.items() if is_inner(name, values)]
        outer = [values for name, values in weights.items() if not is_inner(name, values)]
        self._parts = Muon(inner, rate, _WEIGHT_DECAY), torch.optim.Adam(outer, rate / 5, betas=(0.9, 0.99))

    def step(self, loss: Tensor, rate_share: float) -> Tensor:
        """Descend once, at this share of the greatest rate. Gives the gradient's norm before it was clipped."""
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(self._weights, _MOST_GRADIENT_NORM)
        for part in self._parts:
            part.param_groups[0]["lr"] = part.defaults["lr"] * rate_share
            part.step()
            part.zero_grad()
        return norm

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def load_state(self, state: list[dict[str, Any]]) -> None:
        for part, own in zip(self._parts, state, strict=True):
            part.load_state_dict(own)


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, made orthogonal (Jordan et al., 2024).

    PyTorch's own works in bfloat16, which is slow on processors that lack it.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, decay: float) -> None:
        super().__init__(weights, {"lr": lr, "decay": decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]  # It takes no closure.
        (group,) = self.param_groups
        for weights in group["params"]:
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            momentum.lerp_(weights.grad, 0.05)
            update = _orthogonalised(weights.grad.lerp(momentum, 0.95).flatten(0, 1))
            weights.mul_(1 - group["lr"] * group["decay"])
            weights.sub_(update.view_as(weights), alpha=group["lr"])


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The Newton–Schulz iteration X ← X (a + b XᵀX + c (XᵀX)²), which takes the singular values to about 1."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix.T @ matrix
        factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        factor.diagonal().add_(3.4445)
        matrix = matrix @ factor
    return matrix
