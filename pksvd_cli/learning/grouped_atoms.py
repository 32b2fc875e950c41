"""A dictionary in training that gains groups of atoms by subtractive clustering, and loses atoms."""

import numpy as np

from pksvd_cli.kernels.products import inner_products
from pksvd_cli.learning.elimination import atom_weights
from pksvd_cli.learning.settings import AS_PUBLISHED, LearningSettings
from pksvd_cli.learning.trainer import Trainer
from pksvd_cli.sparse.clustering import Clustering
from pksvd_cli.sparse.norms import row_norms, unit_rows
from pksvd_cli.sparse.pursuit import Codes, Pursuit

# The signals have a peak near 1, so a shorter residual is float32 rounding and has no direction.
_MIN_NORM = 1e-5


class GroupedAtoms:
    """`atoms` (K, n) and the `groups` (K,) they came in, oldest first. Neither changes in place."""

    def __init__(
        self, trainer: Trainer, atoms: np.ndarray, groups: np.ndarray, max_size: int, settings: LearningSettings
    ) -> None:
        self.atoms = atoms
        self.groups = groups
        self._trainer = trainer
        self._max_size = max_size
        self._settings = settings
        self._rng = np.random.default_rng(settings.seed)
        self._clustering = Clustering(
            settings.cluster_radius, settings.suppression_radius, settings.accept_ratio, settings.reject_ratio
        )

    def __len__(self) -> int:
        return len(self.atoms)

    def grow(self, pursuit_steps: int, limit: int) -> int:
        """Add a group of up to `limit` cluster centres of the residuals after `pursuit_steps`. Returns its size."""
        limit = min(limit, self._max_size - len(self))
        if limit <= 0:
            return 0
        residuals = self._residuals_after(pursuit_steps)
        norms = row_norms(residuals)
        sample = self._sample(norms)
        directions = unit_rows(residuals[sample])
        weights = norms[sample]
        if len(self) and len(sample):
            # An old atom within r_a already stands for that neighbourhood.
            nearest_cosines = np.abs(inner_products(directions, self.atoms)).max(axis=1)
            squared_distances = 2 - 2 * nearest_cosines
            weights[squared_distances < self._clustering.radius**2] = 0
        centres = self._clustering.centres(directions, weights, self._trainer.workers, limit)
        group = self.groups.max(initial=-1) + 1
        self.atoms = np.vstack([self.atoms, directions[centres]])
        self.groups = np.concatenate([self.groups, np.full(len(centres), group)])
        return len(centres)

    def update(self, codes: Codes) -> None:
        """The K-SVD update, always by power iteration."""
        power_steps = self._settings.power_steps or AS_PUBLISHED["power_steps"]
        self.atoms = self._trainer.update(self.atoms, codes, power_steps)

    def prune_from(self, first: int, codes: Codes) -> None:
        """Of the atoms from `first` on, keep the cluster centres under the weights ‖xⁱ‖₁."""
        weights = atom_weights(codes, len(self))[first:]
        if weights.any():
            centres = self._clustering.centres(self.atoms[first:], weights, self._trainer.workers)
            self.keep(np.concatenate([np.arange(first), first + centres]))

    def keep(self, indices: np.ndarray) -> None:
        """Drop all atoms but these."""
        self.atoms = self.atoms[indices]
        self.groups = self.groups[indices]

    def _residuals_after(self, pursuit_steps: int) -> np.ndarray:
        if len(self) == 0 or pursuit_steps == 0:
            return self._trainer.signals
        self._trainer.code(Pursuit(self.atoms, pursuit_steps))
        return self._trainer.residuals

    def _sample(self, norms: np.ndarray) -> np.ndarray:
        """Distinct rows to cluster, drawn in proportion to their energy by the Efraimidis–Spirakis method."""
        usable = np.flatnonzero(norms > _MIN_NORM)
        keys = self._rng.standard_exponential(len(usable)) / norms[usable] ** 2
        drawn = np.argsort(keys, kind="stable")[: self._settings.cluster_sample]
        return usable[drawn]
