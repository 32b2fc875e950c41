"""The lengths of signals and atoms, which are rows."""

import numpy as np


def row_norms(rows: np.ndarray) -> np.ndarray:
    """The Euclidean norms (N,) of `rows` (N, n)."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1. Rows of zeros stay so."""
    norms = np.maximum(row_norms(rows), np.finfo(np.float32).tiny)
    return rows / norms[:, None]
