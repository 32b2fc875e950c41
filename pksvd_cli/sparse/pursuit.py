"""Sparse coding by orthogonal matching pursuit (OMP), and by its popularity-based form (POMP).

Signals (N, n) and atoms (K, n) are rows. A signal takes at most T pursuit steps, each of which chooses one atom.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

# It is slow to import, and denoising does not need it.
lazy from scipy.sparse import csr_array

from pksvd_cli.errors import InputError, check_count, check_number
from pksvd_cli.kernels.buffers import LANES, PANEL_ROWS, aligned_zeros, padded, round_up, row_pitch
from pksvd_cli.kernels.masked_pursuit import code_masked
from pksvd_cli.kernels.matrices import multiply
from pksvd_cli.kernels.pursuit import (
    ATOM_LANES,
    BLOCK,
    MEAN,
    PENALTY,
    SQUARED_ERROR,
    SUMMARY_COLUMNS,
    add_codes,
    code_signals,
)
from pksvd_cli.sparse.dictionary import Dictionary, as_dictionary, known_signals
from pksvd_cli.threads import Workers, spans

# OMP stops at an RMS error of this many σ (Elad and Aharon, 2006).
ERROR_GAIN = 1.15
# A larger σ would overflow float32 when squared, and means the same.
_MAX_SIGMA = 1e15
# Signals are rescaled if their peak is outside this range. It is estimated from about this many of them.
_MIN_PEAK = 1e-8
_MAX_PEAK = 1e8
_PEAK_SAMPLE = 1000
# Codes are returned as float64 if their scale is outside this range.
_MIN_FLOAT32_SCALE = 1e-30
_MAX_FLOAT32_SCALE = 1e30
# A job's blocks of signals times the dictionary's values: a few milliseconds at most.
_JOB_WORK = 2**20
# Signals are shared out in about this many jobs, unless those would have fewer blocks than this.
_JOB_COUNT = 8
_MIN_JOB_BLOCKS = 16


@dataclass(frozen=True)
class Codes:
    """Signal i is its mean plus values[i, t] × atom indices[i, t], for t below counts[i]. The other slots are zero."""

    indices: np.ndarray  # (N, T)
    values: np.ndarray  # (N, T)
    counts: np.ndarray  # (N,)
    summary: np.ndarray  # (N, 3), which the properties read.

    @classmethod
    def zeros(cls, size: int, sparsity: int) -> Codes:
        """Empty codes for `size` signals."""
        return cls(
            indices=np.zeros((size, sparsity), np.int32),
            values=np.zeros((size, sparsity), np.float32),
            counts=np.zeros(size, np.int32),
            summary=np.zeros((size, SUMMARY_COLUMNS), np.float32),
        )

    def __getitem__(self, rows: slice) -> Codes:
        """A view of some signals' codes."""
        return Codes(self.indices[rows], self.values[rows], self.counts[rows], self.summary[rows])

    @property
    def means(self) -> np.ndarray:
        """The mean that was taken out of each signal, or 0."""
        return self.summary[:, MEAN]

    @property
    def squared_errors(self) -> np.ndarray:
        """The squared norm of each signal's residual."""
        return self.summary[:, SQUARED_ERROR]

    @property
    def penalties(self) -> np.ndarray:
        """The sum of the penalties of each signal's atoms."""
        return self.summary[:, PENALTY]


def popularity_penalties(popularity: np.ndarray, sigma: float) -> np.ndarray:
    """−2σ² ln p, from eq. 6 of the PK-SVD paper. An atom with p = 0 is never chosen."""
    possible = popularity > 0
    log_popularity = np.log(np.where(possible, popularity, 1))
    return np.where(possible, -2 * sigma**2 * log_popularity, np.inf)


def error_bound(length: int, sigma: float) -> float:
    """n (1.15σ)²: the squared error at which OMP stops, for noisy signals of this length."""
    return length * (ERROR_GAIN * sigma) ** 2


class Pursuit:
    """Atoms prepared for coding.

    Parameters
    ----------
    atoms : ndarray, shape (K, n)
        Unit rows.
    sparsity : int
        T, the most pursuit steps. It is lowered to K and to n.
    penalties : ndarray, shape (steps, K), optional
        For POMP. The last row serves any later pursuit steps. Without them this is OMP.
    bound : float, default 0
        The squared error at which a signal's pursuit stops.
    centre : bool, default False
        Take each signal's mean out first, which is what a fixed DC atom does.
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
        self.length = length
        self.sparsity = min(sparsity, size, length)
        self._bound = bound
        self._centre = centre
        self._width = round_up(size, ATOM_LANES)
        pitch = row_pitch(self._width)
        self._atoms = padded(atoms, size, round_up(length, LANES))
        self._transposed = padded(atoms.T, length, pitch)
        self._gram = aligned_zeros(round_up(size, PANEL_ROWS), pitch)
        multiply(self._gram, padded(atoms, len(self._gram), length), self._transposed)
        self._penalties = aligned_zeros(self.sparsity, pitch)
        if penalties is not None and len(penalties):
            row_of_step = np.minimum(np.arange(self.sparsity), len(penalties) - 1)
            self._penalties[:, :size] = penalties[row_of_step]

    @classmethod
    def of(cls, dictionary: Dictionary, sparsity: int | None, sigma: float | None, popular: bool) -> Pursuit:
        """POMP if `popular` and there is a σ and a popularity matrix. Otherwise OMP, bounded by σ if given.

        `sparsity` counts a fixed DC atom, but the codes' indices do not.
        """
        dc_atoms = int(dictionary.fixed_dc)
        atoms = dictionary.atoms[dc_atoms:]
        popularity = dictionary.popularity
        length = atoms.shape[1]
        if sparsity is None:
            sparsity = max(length // 2, 1 + dc_atoms) if popularity is None else len(popularity)
        steps = sparsity - dc_atoms
        if popular and sigma is not None and popularity is not None:
            penalties = popularity_penalties(popularity[dc_atoms:, dc_atoms:], sigma)
            return cls(atoms, steps, penalties=penalties, centre=dictionary.fixed_dc)
        return cls(atoms, steps, bound=error_bound(length, sigma or 0), centre=dictionary.fixed_dc)

    def fill(self, codes: Codes, signals: np.ndarray) -> None:
        """Code `signals` (N, n) into empty `codes`, on this thread."""
        length, pitch = self._transposed.shape
        block = aligned_zeros(BLOCK, length)
        scratch = aligned_zeros(BLOCK + self.sparsity + 1, pitch)
        code_signals(
            np.ascontiguousarray(signals, np.float32),
            self._transposed,
            self._gram,
            self._penalties,
            self._width,
            self._centre,
            self._bound,
            block,
            scratch,
            codes.indices,
            codes.values,
            codes.counts,
            codes.summary,
        )

    def fill_known(self, codes: Codes, signals: np.ndarray, known: np.ndarray, *, centre: bool = False) -> np.ndarray:
        """As `fill`, from the `known` entries alone. Returns the residuals (N, n), which are 0 in the others."""
        length, pitch = self._transposed.shape
        padded_length = self._atoms.shape[1]
        residuals = padded(np.where(known, signals, 0), len(signals), padded_length)
        masks = padded(known, len(known), padded_length)
        # There is a direction for the mean, and one for each pursuit step.
        directions = self.sparsity + 1
        inverse_energies = aligned_zeros(pitch)
        basis = aligned_zeros(directions, padded_length)
        triangle = aligned_zeros(directions + 1, directions)
        code_masked(
            residuals,
            masks,
            self._atoms,
            self._transposed,
            self._penalties,
            self._width,
            self._centre or centre,
            self._bound,
            inverse_energies,
            basis,
            triangle,
            codes.indices,
            codes.values,
            codes.counts,
            codes.summary,
        )
        return residuals[:, :length]

    def add(self, out: np.ndarray, codes: Codes, sign: float = 1.0) -> None:
        """Add `sign` times the coded signals, without their means, to rows that are padded to a multiple of LANES."""
        add_codes(out, self._atoms, codes.indices, codes.values, codes.counts, sign)

    def jobs(self, count: int) -> list[slice]:
        """Slices of `count` signals that take a few milliseconds at most, and enough of them to share out evenly."""
        blocks_in_time = _JOB_WORK // self._transposed.size
        blocks_to_share = max(_MIN_JOB_BLOCKS, count // (_JOB_COUNT * BLOCK) + 1)
        blocks = max(min(blocks_in_time, blocks_to_share), 1)
        return spans(count, BLOCK * blocks)

    def code(self, signals: np.ndarray, workers: Workers, known: np.ndarray | None = None) -> Codes:
        """The codes of `signals` (N, n), from all their entries or the `known` ones, on all the workers."""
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
) -> csr_array:
    """Code the rows of `signals`, so that `codes @ dictionary.atoms` approximates them.

    With `sigma` and a popularity matrix this is POMP. Otherwise it is OMP, which with `sigma` stops at an RMS
    error of 1.15σ.

    Parameters
    ----------
    signals : array_like, shape (N, n)
        NaN and masked entries are missing, and take no part. So the approximation fills them.
    dictionary : Dictionary or array_like, shape (K, n)
        The rows of a plain array are scaled to unit length, and the codes are for those.
    sparsity : int, optional
        The most atoms for one signal, a fixed DC atom included. By default it is the number of rows of the popularity
        matrix, or n / 2 without one.
    sigma : float, optional
        The standard deviation of the noise, in the signals' units.
    threads : int, optional
        By default, one for each core. The result does not depend on it.

    Returns
    -------
    scipy.sparse.csr_array, shape (N, K)
        The coefficients. They are float32, unless the signals' scale is beyond about 1e±30.

    Raises
    ------
    PksvdError
        If an argument is invalid, a signal is infinite, or the signals and the atoms differ in length.

    See Also
    --------
    learn_dictionary

    Examples
    --------
    >>> sparse_code([[0, 3, 1]], np.eye(3), sparsity=1).toarray()
    array([[0., 3., 0.]], dtype=float32)
    """
    signals, known = known_signals(signals)
    dictionary = as_dictionary(dictionary)
    length = signals.shape[1]
    if length != dictionary.atoms.shape[1]:
        raise InputError(f"the signals have {length} values each, but the atoms {dictionary.atoms.shape[1]}")
    check_count("sparsity", sparsity, 1)
    check_number("sigma", sigma)
    if sparsity is not None:
        sparsity = int(sparsity)  # NumPy's small integers would overflow.

    scale = _scale_for_squaring(signals)
    if scale != 1:
        signals = signals / np.float64(scale)
    if sigma:
        sigma = min(sigma / scale, _MAX_SIGMA)
    with Workers(threads) as workers:
        pursuit = Pursuit.of(dictionary, sparsity, sigma, popular=True)
        codes = pursuit.code(signals, workers, known)
    if not np.isfinite(codes.summary).all():
        raise InputError("signals must be finite, and none may be 1e15 times as large as most")
    return _as_sparse_array(codes, dictionary, scale)


def _scale_for_squaring(signals: np.ndarray) -> float:
    """1, or a power of two that brings the signals to where float32 can hold their squares."""
    sample = signals[:: 1 + len(signals) // _PEAK_SAMPLE]
    peak = max(float(sample.max()), -float(sample.min()))
    if peak == 0:
        peak = float(np.abs(signals).max())
    if _MIN_PEAK < peak < _MAX_PEAK or not 0 < peak < np.inf:
        return 1.0
    _, exponent = np.frexp(peak)
    return 2.0 ** int(exponent)


def _as_sparse_array(codes: Codes, dictionary: Dictionary, scale: float) -> csr_array:
    """The coefficients (N, K) times `scale`, with the means as those of a fixed DC atom."""
    count = len(codes.counts)
    indices = codes.indices
    values = codes.values
    if dictionary.fixed_dc:
        length = dictionary.atoms.shape[1]
        indices = np.column_stack([np.zeros(count, np.int32), indices + 1])
        values = np.column_stack([codes.means * np.float32(length**0.5), values])
    if scale != 1:
        dtype = np.float32 if _MIN_FLOAT32_SCALE < scale < _MAX_FLOAT32_SCALE else np.float64
        values = (values * np.float64(scale)).astype(dtype)
    index_dtype = np.int32 if values.size < 2**31 else np.int64
    row_starts = np.arange(count + 1, dtype=index_dtype) * values.shape[1]
    matrix = csr_array((values.ravel(), indices.ravel(), row_starts), shape=(count, dictionary.size))
    matrix.eliminate_zeros()
    return matrix
