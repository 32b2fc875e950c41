"""Every parameter of the learners, by name."""

from dataclasses import dataclass, fields
from typing import Any

from pksvd_cli.errors import UsageError, check_count, check_number

METHODS = ("pksvd", "subksvd", "ksvd")
# float32 cosines cannot resolve a smaller neighbourhood.
_MIN_RADIUS = 0.01
# The papers update each atom to its singular vector, and have no warm-up.
AS_PUBLISHED: dict[str, Any] = {"warm_up": 0, "power_steps": 2}


@dataclass(frozen=True)
class LearningSettings:
    """The keywords of `learn_dictionary`, with the papers' symbols beside them.

    `atoms` and `sparsity` count a fixed DC atom, as the papers do. Errors are in the signals' units.
    """

    method: str = "pksvd"
    atoms: int | None = None  # K; 256 by default. For subksvd it is a cap.
    sparsity: int | None = None  # T₀
    iterations: int | None = None  # For subksvd, Iter_max: those run once the target is met.
    sigma: float = 0.0  # The noise in the signals.
    target_rmse: float | None = None  # E
    fixed_dc: bool = False  # Row 0 is the constant atom, always chosen first and never updated.
    seed: int = 0

    # K-SVD and PK-SVD
    dct_start: bool = False  # Start from an overcomplete DCT, not from random signals.
    warm_up: int | None = None  # Quick iterations on mini-batches first. By default, where there are many signals.
    power_steps: int = 0  # Power iterations for each atom's singular vector. With none, the update runs on all cores.
    min_uses: int = 4  # An atom with fewer uses is replaced.
    duplicate_cosine: float | None = None  # So is the less used of two atoms this alike.
    replacement_angle: float = 37.0  # θ_threshold, in degrees.
    pseudo_count: float = 0.1  # Added to the counts of eq. 9, so that no atom is ruled out for good.

    # Sub-clustering K-SVD
    cluster_radius: float = 0.5  # r_a
    suppression_radius: float = 1.0  # r_b
    accept_ratio: float = 0.5  # α
    reject_ratio: float = 0.15  # β
    initial_rmse: float | None = None  # E⁰; the signals' RMS by default.
    rmse_decay: float = 0.9  # δ
    unfitted_share: float = 0.1  # A group is added when more of the signals than this need over T₀ atoms.
    cluster_sample: int = 2_000  # The most points that are clustered at once.
    atom_price: float = 1.0  # An atom must save this many coefficients for each of its own values,
    saving_ratio: float = 0.3  # and this share of what a typical atom saves.

    def __post_init__(self) -> None:
        if not isinstance(self.method, str) or self.method not in METHODS:
            raise UsageError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        for field in fields(self):
            if field.name == "method":
                continue
            value = getattr(self, field.name)
            check_number(field.name, value)
            if hasattr(value, "item"):
                # NumPy's small integers would overflow in sums.
                object.__setattr__(self, field.name, value.item())
        self._check_ranges()

    @property
    def dc_atoms(self) -> int:
        """How many of the atoms are the fixed DC atom: 1 or 0."""
        return int(self.fixed_dc)

    def _check_ranges(self) -> None:
        for name in ("atoms", "sparsity"):
            check_count(name, getattr(self, name), 1 + self.dc_atoms)
        for name in ("iterations", "cluster_sample"):
            check_count(name, getattr(self, name), 1)
        for name in ("warm_up", "power_steps", "seed"):
            check_count(name, getattr(self, name), 0)
        for name in ("cluster_radius", "suppression_radius"):
            if getattr(self, name) < _MIN_RADIUS:
                raise UsageError(f"{name} must be {_MIN_RADIUS} or more, not {getattr(self, name)}")
        for name in ("reject_ratio", "rmse_decay", "unfitted_share", "saving_ratio"):
            if getattr(self, name) >= 1:
                raise UsageError(f"{name} must be below 1, not {getattr(self, name)}")
