"""Learning a Dictionary from signals, by any of the methods."""

from dataclasses import fields, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from pksvd_cli.errors import InputError, UsageError
from pksvd_cli.learning.ksvd import BATCH_PER_ATOM, fit_fixed_size, warm_up
from pksvd_cli.learning.masked import MaskedTrainer
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.learning.starts import overcomplete_dct, random_signals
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
_WARM_UP = 60


def learn_dictionary(
    signals: Any,
    *,
    method: str = "pksvd",
    init: Any = None,
    threads: int | None = None,
    progress: Progress = no_progress,
    **settings: Any,
) -> Dictionary:
    """Learn a dictionary in which the rows of `signals` (N, n) are sparse.

    `method` is "pksvd", "ksvd" or "subksvd", and `init` a dictionary or an array of atoms to continue from. NaN and
    masked entries are missing. The other keywords are
    the fields of `LearningSettings`: chiefly `atoms`, `sparsity`, `iterations`, `sigma`, `target_rmse`,
    `seed` and, for image patches, `fixed_dc=True`.
    """
    known = [field.name for field in fields(LearningSettings)]
    for name in settings.keys() - known:
        advice = "".join(f": did you mean {guess}?" for guess in get_close_matches(name, known, 1))
        raise UsageError(f"there is no setting called {name}{advice}")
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
    signals, known = known_signals(signals)
    check_sizes(signals.shape[1], settings, init)
    if known is not None and settings.method == "subksvd":
        raise InputError("subksvd needs whole signals, and these have missing entries: use pksvd or ksvd")
    scaled, scale = _normalised(signals, known, settings.fixed_dc)
    trainer = Trainer(scaled, workers) if known is None else MaskedTrainer(scaled, known, settings.fixed_dc, workers)
    errors = {name: getattr(settings, name) for name in ("sigma", "target_rmse", "initial_rmse")}
    inner = replace(settings, **{name: value / scale for name, value in errors.items() if value})
    first = int(settings.fixed_dc)
    start = None if init is None else init.atoms[first:]
    sparsity = (settings.sparsity or _default_sparsity(signals.shape[1], settings)) - first
    if settings.method == "subksvd":
        groups = None if init is None or init.groups is None else init.groups[first:]
        learned = fit_variable_size(trainer, start, groups, sparsity, inner, progress)
    else:
        size = (settings.atoms or (init.size if init else DEFAULT_ATOMS)) - first
        inner = _with_defaults(inner, len(signals), size, continues=init is not None or settings.dct_start)
        atoms = warm_up(trainer, _starting_atoms(scaled, start, size, settings), sparsity, inner)
        given = None if init is None or init.size - first != size else init.popularity
        popularity = given[first:, first:] if given is not None and len(given) > first else None
        learned = fit_fixed_size(trainer, atoms, popularity, sparsity, inner, progress)
    return _as_dictionary(learned, settings, scale, len(signals))


def check_sizes(length: int, settings: LearningSettings, init: Dictionary | None) -> None:
    """Refuse, before any work, what cannot be learned from signals of this length."""
    if not 1 + settings.fixed_dc <= length <= MAX_SIGNAL_LENGTH:
        raise InputError(f"signals may have {1 + settings.fixed_dc} to {MAX_SIGNAL_LENGTH} values, not {length}")
    if (settings.atoms or 0) > MAX_ATOMS:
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
    if (settings.atoms or init.size) < init.size:
        raise UsageError(f"the starting dictionary already has {init.size} atoms, more than {settings.atoms}")


def _with_defaults(settings: LearningSettings, count: int, size: int, *, continues: bool) -> LearningSettings:
    """A warm-up helps a random start where a batch is a small part of the signals. Few full iterations follow it."""
    if settings.warm_up is not None:
        return settings
    if continues or count < 2 * BATCH_PER_ATOM * size:
        return replace(settings, warm_up=0)
    return replace(settings, warm_up=_WARM_UP, iterations=settings.iterations or (4 if settings.sigma else 2))


def _normalised(signals: np.ndarray, known: np.ndarray | None, centre: bool) -> tuple[np.ndarray, float]:
    """float32 signals with a peak near 1, and the scale taken out: a power of two, which changes no digit."""
    if centre and known is not None:
        signals = known * (signals - signals.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True).clip(1))
    elif centre:
        signals = signals - signals.mean(axis=1, keepdims=True)
    peak = max(float(signals.max()), -float(signals.min()))
    if not np.isfinite(peak):
        raise InputError("signals must be finite")
    scale = 2.0 ** int(np.frexp(peak)[1])
    return np.multiply(signals, 1 / scale, out=np.empty(signals.shape, np.float32), casting="unsafe"), scale


def _default_sparsity(length: int, settings: LearningSettings) -> int:
    """With noise the pursuit stops by itself, so the cap is loose. For 8×8 these are the papers' values."""
    loose = settings.sigma > 0 and not settings.target_rmse
    return max(1 + settings.fixed_dc, length // 4 + settings.fixed_dc if loose else round(length / 6.4))


def _starting_atoms(signals: np.ndarray, start: np.ndarray | None, size: int, settings: LearningSettings) -> np.ndarray:
    if start is None and settings.dct_start:
        return overcomplete_dct(signals.shape[1], size)
    given = signals[:0] if start is None else start
    rng = np.random.default_rng(settings.seed)
    return np.vstack([given, random_signals(signals, size - len(given), settings.fixed_dc, rng)])


def _as_dictionary(learned: Learned, settings: LearningSettings, scale: float, signal_count: int) -> Dictionary:
    atoms, groups, usage = learned.atoms, learned.groups, learned.counts.sum(axis=0)
    popularity = popularity_of(learned.counts, settings.pseudo_count)
    if settings.fixed_dc:
        centred = atoms - atoms.mean(axis=1, keepdims=True)
        atoms = np.vstack([np.ones_like(atoms[0]), centred])
        popularity = np.pad(popularity, (1, 0))
        popularity[0, 0] = 1
        usage = np.r_[signal_count, usage]
        groups = None if groups is None else np.r_[0, groups]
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
        history=tuple(Iteration(size + settings.fixed_dc, rmse * scale) for size, rmse in learned.history),
    )
