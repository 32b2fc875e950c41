"""Sparse coding by POMP and OMP."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pksvd_cli.errors import InputError, check_count, check_number
from pksvd_cli.kernels.buffers import aligned_zeros, padded, round_up, row_pitch
from pksvd_cli.kernels.masked_pursuit import code_masked
from pksvd_cli.kernels.matrices import multiply
from pksvd_cli.kernels.pursuit import ATOM_LANES, BLOCK, add_codes, code_signals
from pksvd_cli.sparse.dictionary import Dictionary, as_dictionary, known_signals
from pksvd_cli.threads import Workers, spans

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# OMP stops at an RMS error of this many σ (Elad and Aharon, 2006).
ERROR_GAIN = 1.15
_HUGE = 1e15


@dataclass(frozen=True)
class Codes:
    """Signal i is its mean plus values[i, t] × atom indices[i, t], for t below counts[i]. The rest is zero."""

    indices: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    summary: np.ndarray

    @classmethod
    def zeros(cls, size: int, sparsity: int) -> "Codes":
        indices, values = np.zeros((size, sparsity), np.int32), np.zeros((size, sparsity), np.float32)
        return cls(indices, values, np.zeros(size, np.int32), np.zeros((size, 3), np.float32))

    def __getitem__(self, rows: slice) -> "Codes":
        return Codes(self.indices[rows], self.values[rows], self.counts[rows], self.summary[rows])

    @property
    def means(self) -> np.ndarray:
        return self.summary[:, 0]

    @property
    def squared_errors(self) -> np.ndarray:
        return self.summary[:, 1]

    @property
    def penalties(self) -> np.ndarray:
        return self.summary[:, 2]


def popularity_penalties(popularity: np.ndarray, sigma: float) -> np.ndarray:
    """−2σ² ln p of eq. 6. An atom with p = 0 is never chosen."""
    possible = popularity > 0
    return np.where(possible, -2 * sigma**2 * np.log(np.where(possible, popularity, 1)), np.inf)


class Pursuit:
    """Atoms (K, n) prepared for coding.

    penalties: (T, K) for POMP; the last row serves any later turns. Without them this is OMP.
    bound: the squared error at which a signal's pursuit stops.
    centre: take each signal's mean out first, which is what a fixed DC atom does.
    """

    def __init__(
        self,
        atoms: np.ndarray,
        sparsity: int,
        *,
        penalties: np.ndarray | None = None,
        bound: float = 0.0,
        centre: bool = False,
    ) -> None:
        size, length = atoms.shape
        self.length, self.sparsity = length, min(sparsity, size, length)
        self._bound, self._centre = bound, centre
        self._width = round_up(size, ATOM_LANES)
        pitch = row_pitch(self._width)
        self._atoms = padded(atoms, size, round_up(length, 16))
        self._transposed = padded(atoms.T, length, pitch)
        self._gram = aligned_zeros(round_up(size, 4), pitch)
        multiply(self._gram, padded(atoms, len(self._gram), length), self._transposed)
        self._penalties = aligned_zeros(self.sparsity, pitch)
        if penalties is not None and len(penalties):
            self._penalties[:, :size] = penalties[np.minimum(np.arange(self.sparsity), len(penalties) - 1)]

    @classmethod
    def of(cls, dictionary: Dictionary, sparsity: int | None, sigma: float | None, popular: bool) -> "Pursuit":
        """POMP if `popular`, else OMP, bounded by σ if given. Indices do not count a fixed DC atom."""
        first = int(dictionary.fixed_dc)
        atoms, popularity = dictionary.atoms[first:], dictionary.popularity
        length = atoms.shape[1]
        if sparsity is None:
            sparsity = max(length // 2, 1 + first) if popularity is None else len(popularity)
        if popular and sigma is not None and popularity is not None:
            penalties = popularity_penalties(popularity[first:, first:], sigma)
            return cls(atoms, sparsity - first, penalties=penalties, centre=dictionary.fixed_dc)
        bound = length * (ERROR_GAIN * (sigma or 0)) ** 2
        return cls(atoms, sparsity - first, bound=bound, centre=dictionary.fixed_dc)

    def fill(self, codes: Codes, signals: np.ndarray) -> None:
        """Code `signals` into fresh `codes`, on this thread."""
        length, pitch = self._transposed.shape
        code_signals(
            np.ascontiguousarray(signals, np.float32),
            self._transposed,
            self._gram,
            self._penalties,
            self._width,
            self._centre,
            self._bound,
            aligned_zeros(BLOCK, length),
            aligned_zeros(BLOCK + self.sparsity + 1, pitch),
            codes.indices,
            codes.values,
            codes.counts,
            codes.summary,
        )

    def fill_known(self, codes: Codes, signals: np.ndarray, known: np.ndarray, *, centre: bool = False) -> np.ndarray:
        """The same from the `known` entries alone. Returns the residuals, which are 0 in the others."""
        (length, pitch), turns = self._transposed.shape, self.sparsity + 1
        residuals, masks = (
            padded(each, len(each), self._atoms.shape[1]) for each in (np.where(known, signals, 0), known)
        )
        code_masked(
            residuals,
            masks,
            self._atoms,
            self._transposed,
            self._penalties,
            self._width,
            self._centre or centre,
            self._bound,
            aligned_zeros(pitch),
            aligned_zeros(turns, masks.shape[1]),
            aligned_zeros(turns + 1, turns),
            codes.indices,
            codes.values,
            codes.counts,
            codes.summary,
        )
        return residuals[:, :length]

    def add(self, out: np.ndarray, codes: Codes, sign: float = 1.0) -> None:
        """Add the coded signals, without their means, to rows that are padded to a multiple of 16."""
        add_codes(out, self._atoms, codes.indices, codes.values, codes.counts, sign)

    def jobs(self, count: int) -> list[slice]:
        """Runs of signals that take a few milliseconds at most, and enough of them to share out evenly."""
        blocks = min(2**20 // self._transposed.size, max(16, count // (8 * BLOCK) + 1))
        return spans(count, BLOCK * max(blocks, 1))

    def code(self, signals: np.ndarray, workers: Workers, known: np.ndarray | None = None) -> Codes:
        codes = Codes.zeros(len(signals), self.sparsity)

        def code_rows(rows: slice) -> None:
            if known is None:
                self.fill(codes[rows], signals[rows])
            else:
                self.fill_known(codes[rows], signals[rows], known[rows])

        workers.run(code_rows, self.jobs(len(signals)))
        return codes


def sparse_code(
    signals: Any,
    dictionary: Any,
    *,
    sparsity: int | None = None,
    sigma: float | None = None,
    threads: int | None = None,
) -> "csr_array":
    """Code the rows of `signals` (N, n), so that `codes @ dictionary.atoms` approximates them.

    With `sigma` and a popularity matrix this is POMP. Otherwise it is OMP, which with `sigma` stops at an RMS
    error of 1.15σ. `sparsity` caps the atoms of a signal, a fixed DC atom included. It defaults to the rows
    of the popularity matrix, or to n / 2 without one. Returns a float32 (N, K) sparse array.
    NaN and masked entries are missing, and take no part. `dictionary` may be a plain array of atoms.
    """
    from scipy.sparse import csr_array

    (signals, known), dictionary = known_signals(signals), as_dictionary(dictionary)
    size, length = signals.shape
    if length != dictionary.atoms.shape[1]:
        raise InputError(f"the signals have {length} values each, but the atoms {dictionary.atoms.shape[1]}")
    check_count("sparsity", sparsity, 1)
    check_number("sigma", sigma)
    scale = _scale_for_squaring(signals)
    with Workers(threads) as workers:
        pursuit = Pursuit.of(dictionary, sparsity and int(sparsity), sigma and min(sigma / scale, _HUGE), popular=True)
        codes = pursuit.code(signals if scale == 1 else signals / np.float64(scale), workers, known)
    if not np.isfinite(codes.summary).all():
        raise InputError("signals must be finite, and none may be 1e15 times as large as most")
    indices, values = codes.indices, codes.values
    if dictionary.fixed_dc:
        indices = np.column_stack([np.zeros(size, np.int32), indices + 1])
        values = np.column_stack([codes.means * np.float32(length**0.5), values])
    if scale != 1:
        values = (values * np.float64(scale)).astype(np.float32 if 1e-30 < scale < 1e30 else np.float64)
    starts = np.arange(size + 1, dtype=np.int32 if values.size < 2**31 else np.int64) * values.shape[1]
    matrix = csr_array((values.ravel(), indices.ravel(), starts), shape=(size, dictionary.size))
    matrix.eliminate_zeros()
    return matrix


def _scale_for_squaring(signals: np.ndarray) -> float:
    """1, or a power of two that brings the signals to where float32 can hold their squares."""
    sample = signals[:: 1 + len(signals) // 1000]
    peak = max(float(sample.max()), -float(sample.min())) or float(np.abs(signals).max())
    return 1.0 if 1e-8 < peak < 1e8 or not 0 < peak < np.inf else 2.0 ** int(np.frexp(peak)[1])
