"""A dictionary in training that gains groups of atoms by subtractive clustering, and loses atoms."""

import numpy as np

from pksvd_cli.kernels.products import inner_products
from pksvd_cli.learning.elimination import atom_weights
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.learning.trainer import Trainer
from pksvd_cli.sparse.clustering import Clustering
from pksvd_cli.sparse.norms import row_norms, unit_rows
from pksvd_cli.sparse.pursuit import Codes, Pursuit

# The signals have a peak near 1, so a shorter residual is float32 rounding and has no direction.
_LEAST_NORM = 1e-5


class GroupedAtoms:
    """`atoms` (K, n) and the `groups` (K,) they came in, oldest first. Neither changes in place."""

    def __init__(
        self, trainer: Trainer, atoms: np.ndarray, groups: np.ndarray, cap: int, settings: LearningSettings
    ) -> None:
        self.atoms, self.groups = atoms, groups
        self._trainer, self._cap, self._settings = trainer, cap, settings
        self._rng = np.random.default_rng(settings.seed)
        self._clustering = Clustering(
            settings.cluster_radius, settings.suppression_radius, settings.accept_ratio, settings.reject_ratio
        )

    def __len__(self) -> int:
        return len(self.atoms)

    def grow(self, turns: int, limit: int) -> int:
        """Add a group of up to `limit` centres of the residuals after `turns` atoms. Returns its size."""
        limit = min(limit, self._cap - len(self))
        if limit <= 0:
            return 0
        residuals = self._trainer.signals
        if len(self) and turns:
            self._trainer.code(Pursuit(self.atoms, turns))
            residuals = self._trainer.residuals
        norms = row_norms(residuals)
        sample = self._sample(norms)
        directions, weights = unit_rows(residuals[sample]), norms[sample]
        if len(self) and len(sample):
            # An old atom within r_a already stands for that neighbourhood.
            nearest = np.abs(inner_products(directions, self.atoms)).max(axis=1)
            weights[2 - 2 * nearest < self._clustering.radius**2] = 0
        centres = self._clustering.centres(directions, weights, self._trainer.workers, limit)
        self.atoms = np.vstack([self.atoms, directions[centres]])
        self.groups = np.r_[self.groups, np.full(len(centres), self.groups.max(initial=-1) + 1)]
        return len(centres)

    def update(self, codes: Codes) -> None:
        self.atoms = self._trainer.update(self.atoms, codes, self._settings.power_steps or 2)

    def prune_from(self, first: int, codes: Codes) -> None:
        """Of the atoms from `first` on, keep the cluster centres under the weights ‖xⁱ‖₁."""
        weights = atom_weights(codes, len(self))[first:]
        if weights.any():
            centres = self._clustering.centres(self.atoms[first:], weights, self._trainer.workers)
            self.keep(np.r_[np.arange(first), first + centres])

    def keep(self, indices: np.ndarray) -> None:
        self.atoms, self.groups = self.atoms[indices], self.groups[indices]

    def _sample(self, norms: np.ndarray) -> np.ndarray:
        """Distinct rows to cluster, drawn in proportion to their energy."""
        usable = np.flatnonzero(norms > _LEAST_NORM)
        keys = self._rng.standard_exponential(len(usable)) / norms[usable] ** 2
        return usable[np.argsort(keys, kind="stable")[: self._settings.cluster_sample]]
