"""Learning a Dictionary from signals, by any of the methods.

The learners work on signals with a peak near 1, and know nothing of a fixed DC atom. This module scales the signals
and takes their means out, and afterwards puts the scale and the DC atom back.
"""

from collections.abc import Iterable
from dataclasses import fields, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.learning.initialisation import overcomplete_dct, random_signals
from pksvd_cli.learning.ksvd import BATCH_PER_ATOM, fit_fixed_size, warm_up
from pksvd_cli.learning.masked import MaskedTrainer
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.learning.subclustering import fit_variable_size
from pksvd_cli.learning.trainer import Learned, Trainer, popularity_of
from pksvd_cli.sparse.dictionary import (
    MAX_ATOMS,
    MAX_SIGNAL_LENGTH,
    Dictionary,
    Iteration,
    as_dictionary,
    known_signals,
)
from pksvd_cli.threads import Progress, Workers, no_progress

DEFAULT_ATOMS = 256
# The default warm-up, and the iterations on all the signals that follow it.
_WARM_UP_ITERATIONS = 60
_CLEAN_ITERATIONS_AFTER_WARM_UP = 2
_NOISY_ITERATIONS_AFTER_WARM_UP = 4
# The default sparsity is one atom for this many of a signal's values. For 8×8 patches these give the papers' values.
_CLEAN_VALUES_PER_ATOM = 6.4
_NOISY_VALUES_PER_ATOM = 4


def learn_dictionary(
    signals: Any,
    *,
    method: str = "pksvd",
    init: Any = None,
    threads: int | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Dictionary:
    """Learn a dictionary in which the rows of `signals` are sparse.

    Parameters
    ----------
    signals : array_like, shape (N, n)
        The training signals, with n up to 4,096. NaN and masked entries are missing, which "subksvd" refuses.
    method : {"pksvd", "ksvd", "subksvd"}, default "pksvd"
        Popularity-based K-SVD, plain K-SVD, or sub-clustering K-SVD, which chooses the number of atoms.
    init : Dictionary or array_like, shape (K, n), optional
        Atoms to continue from.
    threads : int, optional
        By default, one for each core. The result does not depend on it.
    progress : callable, optional
        Called as `progress(stage, done)`, with `done` rising to 1. It may raise to stop the work.
    **settings
        Those below, and the other fields of `pksvd_cli.learning.settings.LearningSettings`. None means the default.

    Returns
    -------
    Dictionary
        The atoms and their popularity matrix, with the `history` and the `rmse` of the training.

    Other Parameters
    ----------------
    atoms : int, default 256
        K, with the DC atom, up to 16,384. With `init` the default is its size. For "subksvd" it is a cap.
    sparsity : int, optional
        T₀, the most atoms for one signal, with the DC atom. By default it is n / 6.4, or n / 4 with noise.
    iterations : int, optional
        Iterations on all the signals: 10 by default, or after the default warm-up 2, or 4 with noise. For "subksvd",
        those that follow reaching the target.
    sigma : float, default 0
        The standard deviation of the noise, in the signals' units.
    target_rmse : float, optional
        The error that "subksvd" aims at, in the signals' units. By default it is 1.15 `sigma`.
    fixed_dc : bool, default False
        For image patches: row 0 is a constant atom, always chosen first and never updated. With a Dictionary as
        `init`, the default is its own.
    seed : int, default 0
        The seed of every random choice.
    warm_up : int, optional
        Quick K-SVD iterations on random mini-batches first: 60 for a random start on many signals, and otherwise 0.
    power_steps : int, default 0
        Power iterations for each atom's singular vector. With none, the atoms are updated for fixed coefficients, on
        all cores. The papers' own algorithm is `warm_up=0, power_steps=2`.

    Raises
    ------
    PksvdError
        If a setting is unknown or invalid, a signal is infinite, or `init` does not fit the signals.

    See Also
    --------
    sparse_code, save_dictionary

    Examples
    --------
    >>> signals = np.random.default_rng(0).standard_normal((500, 16))
    >>> learn_dictionary(signals, atoms=32, sparsity=3).atoms.shape
    (32, 16)
    """
    _check_setting_names(settings)
    if not callable(progress):
        raise UsageError(f"progress must be a function, not {progress!r}")
    if init is not None:
        init = as_dictionary(init, fixed_dc=settings.get("fixed_dc") is True)
        settings.setdefault("fixed_dc", init.fixed_dc)
    given = {name: value for name, value in settings.items() if value is not None}
    with Workers(threads) as workers:
        return learn(signals, LearningSettings(method=method, **given), workers, init, progress)


def learn(
    signals: Any,
    settings: LearningSettings,
    workers: Workers,
    init: Dictionary | None = None,
    progress: Progress = no_progress,
) -> Dictionary:
    """As `learn_dictionary`, for callers that have their settings and workers."""
    signals, known = known_signals(signals)
    count, length = signals.shape
    check_sizes(length, settings, init)
    if known is not None and settings.method == "subksvd":
        raise InputError("subksvd needs whole signals, and these have missing entries: use pksvd or ksvd")

    scaled, scale = _normalised(signals, known, settings.fixed_dc)
    scaled_settings = _with_errors_divided(settings, scale)
    trainer = Trainer(scaled, workers) if known is None else MaskedTrainer(scaled, known, settings.fixed_dc, workers)
    sparsity = settings.sparsity or _default_sparsity(length, settings)
    pursuit_steps = sparsity - settings.dc_atoms
    learner = _learn_variable_size if settings.method == "subksvd" else _learn_fixed_size
    learned = learner(trainer, init, pursuit_steps, scaled_settings, progress)
    return _as_dictionary(learned, settings, scale, count)


def check_sizes(length: int, settings: LearningSettings, init: Dictionary | None) -> None:
    """Refuse, before any work, what cannot be learned from signals of this length."""
    min_length = 1 + settings.dc_atoms
    if not min_length <= length <= MAX_SIGNAL_LENGTH:
        raise InputError(f"signals may have {min_length} to {MAX_SIGNAL_LENGTH} values, not {length}")
    if settings.atoms is not None and settings.atoms > MAX_ATOMS:
        raise UsageError(f"the limit is {MAX_ATOMS} atoms, not {settings.atoms}")
    if settings.method == "subksvd" and not (settings.target_rmse or settings.sigma):
        raise UsageError("subksvd needs a target RMSE above 0, or noise to derive one from")
    if settings.dct_start and not (settings.fixed_dc and (length**0.5).is_integer()):
        raise UsageError("dct_start needs square patches and fixed_dc=True")
    if init is None:
        return
    if init.atoms.shape[1] != length:
        raise InputError(f"the starting atoms have {init.atoms.shape[1]} values each, but the signals {length}")
    if init.fixed_dc != settings.fixed_dc:
        raise InputError(f"the starting dictionary has {'a' if init.fixed_dc else 'no'} fixed DC atom")
    if settings.atoms is not None and settings.atoms < init.size:
        raise UsageError(f"the starting dictionary already has {init.size} atoms, more than {settings.atoms}")


def _check_setting_names(names: Iterable[str]) -> None:
    valid = [field.name for field in fields(LearningSettings)]
    for name in names:
        if name not in valid:
            guesses = get_close_matches(name, valid, 1)
            advice = f": did you mean {guesses[0]}?" if guesses else ""
            raise UsageError(f"there is no setting called {name}{advice}")


def _normalised(signals: np.ndarray, known: np.ndarray | None, centre: bool) -> tuple[np.ndarray, float]:
    """float32 signals with a peak near 1, and the scale taken out: a power of two, which changes no digit."""
    if centre:
        signals = _without_means(signals, known)
    peak = max(float(signals.max()), -float(signals.min()))
    if not np.isfinite(peak):
        raise InputError("signals must be finite")
    _, exponent = np.frexp(peak)
    scale = 2.0 ** int(exponent)
    scaled = np.empty(signals.shape, np.float32)
    np.multiply(signals, 1 / scale, out=scaled, casting="unsafe")
    return scaled, scale


def _without_means(signals: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    """Each signal less the mean of its known entries. The others stay 0."""
    if known is None:
        return signals - signals.mean(axis=1, keepdims=True)
    known_counts = known.sum(axis=1, keepdims=True).clip(1)
    means = signals.sum(axis=1, keepdims=True) / known_counts
    return known * (signals - means)


def _with_errors_divided(settings: LearningSettings, scale: float) -> LearningSettings:
    """The settings for signals that were divided by `scale`."""
    divided = {}
    for name in ("sigma", "target_rmse", "initial_rmse"):
        value = getattr(settings, name)
        if value:
            divided[name] = value / scale
    return replace(settings, **divided)


def _default_sparsity(length: int, settings: LearningSettings) -> int:
    """T₀ with the DC atom. With noise the pursuit stops by itself, so the cap is loose."""
    if settings.sigma > 0 and not settings.target_rmse:
        sparsity = length // _NOISY_VALUES_PER_ATOM + settings.dc_atoms
    else:
        sparsity = round(length / _CLEAN_VALUES_PER_ATOM)
    return max(sparsity, 1 + settings.dc_atoms)


def _learn_variable_size(
    trainer: Trainer, init: Dictionary | None, sparsity: int, settings: LearningSettings, progress: Progress
) -> Learned:
    """Sub-clustering K-SVD, from the atoms and groups of `init` if there is one."""
    if init is None:
        return fit_variable_size(trainer, None, None, sparsity, settings, progress)
    atoms = init.atoms[settings.dc_atoms :]
    groups = None if init.groups is None else init.groups[settings.dc_atoms :]
    return fit_variable_size(trainer, atoms, groups, sparsity, settings, progress)


def _learn_fixed_size(
    trainer: Trainer, init: Dictionary | None, sparsity: int, settings: LearningSettings, progress: Progress
) -> Learned:
    """K-SVD or PK-SVD: the starting atoms, the warm-up, and then the iterations on all the signals."""
    default_size = DEFAULT_ATOMS if init is None else init.size
    size = (settings.atoms or default_size) - settings.dc_atoms
    random_start = init is None and not settings.dct_start
    settings = _with_default_warm_up(settings, len(trainer.signals), size, random_start=random_start)
    atoms = _starting_atoms(trainer.signals, init, size, settings)
    atoms = warm_up(trainer, atoms, sparsity, settings)
    popularity = _starting_popularity(init, size, settings.dc_atoms)
    return fit_fixed_size(trainer, atoms, popularity, sparsity, settings, progress)


def _with_default_warm_up(settings: LearningSettings, count: int, size: int, *, random_start: bool) -> LearningSettings:
    """A warm-up helps a random start where a batch is a small part of the signals. Few full iterations follow it."""
    if settings.warm_up is not None:
        return settings
    if not random_start or count < 2 * BATCH_PER_ATOM * size:
        return replace(settings, warm_up=0)
    iterations = _NOISY_ITERATIONS_AFTER_WARM_UP if settings.sigma else _CLEAN_ITERATIONS_AFTER_WARM_UP
    return replace(settings, warm_up=_WARM_UP_ITERATIONS, iterations=settings.iterations or iterations)


def _starting_atoms(signals: np.ndarray, init: Dictionary | None, size: int, settings: LearningSettings) -> np.ndarray:
    """`size` atoms without the DC atom: an overcomplete DCT, or those of `init` and then random signals."""
    if init is None and settings.dct_start:
        return overcomplete_dct(signals.shape[1], size)
    given = signals[:0] if init is None else init.atoms[settings.dc_atoms :]
    rng = np.random.default_rng(settings.seed)
    drawn = random_signals(signals, size - len(given), settings.fixed_dc, rng)
    return np.vstack([given, drawn])


def _starting_popularity(init: Dictionary | None, size: int, dc_atoms: int) -> np.ndarray | None:
    """The popularity matrix of `init` without the DC atom, if it covers all `size` atoms and a pursuit step."""
    if init is None or init.popularity is None:
        return None
    popularity = init.popularity[dc_atoms:, dc_atoms:]
    steps, atoms = popularity.shape
    if steps == 0 or atoms != size:
        return None
    return popularity


def _as_dictionary(learned: Learned, settings: LearningSettings, scale: float, signal_count: int) -> Dictionary:
    """A learner's result with the DC atom in front, and its errors in the units of the original signals."""
    atoms = learned.atoms
    groups = learned.groups
    usage = learned.counts.sum(axis=0)
    popularity = popularity_of(learned.counts, settings.pseudo_count)
    if settings.fixed_dc:
        centred = atoms - atoms.mean(axis=1, keepdims=True)
        atoms = np.vstack([np.ones_like(atoms[0]), centred])
        # Every signal takes the DC atom at its first pursuit step.
        popularity = np.pad(popularity, (1, 0))
        popularity[0, 0] = 1
        usage = np.insert(usage, 0, signal_count)
        if groups is not None:
            groups = np.insert(groups, 0, 0)
    history = tuple(Iteration(size + settings.dc_atoms, rmse * scale) for size, rmse in learned.history)
    return Dictionary(
        atoms,
        popularity,
        fixed_dc=settings.fixed_dc,
        method=settings.method,
        sigma=settings.sigma,
        target_rmse=settings.target_rmse,
        seed=settings.seed,
        groups=groups,
        usage=usage,
        history=history,
    )
