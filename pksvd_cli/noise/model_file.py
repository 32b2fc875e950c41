"""The noise file: an `.npz` that opens without pickle, and holds a model for each independent channel."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from pksvd_cli.errors import InputError, UsageError, check_count
from pksvd_cli.noise.bands import Bands
from pksvd_cli.noise.fixed_pattern import FixedPattern
from pksvd_cli.noise.frequencies import CELL
from pksvd_cli.noise.maps import VarianceMap
from pksvd_cli.noise.model import ChannelNoise, Doubt, Evidence, NoiseModel
from pksvd_cli.storage.archives import Archive, opened_archive, save_archive
from pksvd_cli.volume.cfa import CFAPattern

FORMAT_VERSION = 1

_MOST_BYTES = 2**32
_MOST_MODELS = 4096
# An array each, with an entry for every channel. NaN stands for a figure that is not known.
_CHANNEL_FIGURES = ("sigma", "gain", "offset", "read_noise", "clipped_below", "clipped_above", "gain_error")

# A length for each axis, or None for any.
_Shape = tuple[int | None, ...]


def save_noise(models: Sequence[NoiseModel], path: str | os.PathLike[str], *, overwrite: bool) -> None:
    """Write the models of a file's independent channels, atomically."""
    entries: dict[str, Any] = {"format_version": FORMAT_VERSION, "models": len(models)}
    for number, model in enumerate(models):
        entries |= {f"model{number}_{name}": value for name, value in _entries_of(model).items()}
    save_archive(path, entries, overwrite=overwrite)


def load_noise(path: str | os.PathLike[str], index: int | None = None) -> NoiseModel:
    """Read a saved noise model.

    Parameters
    ----------
    path : str or path
        A file from `NoiseModel.save` or from `pksvd estimate -o`.
    index : int, optional
        Which model to read, from 0, if the file has one for each of several independent channels.

    Returns
    -------
    NoiseModel
        `denoise` takes it as `noise`.

    Raises
    ------
    InputError
        If the file is damaged, foreign or too new. The message names it.
    """
    check_count("index", index, 0)
    models = load_noise_models(path)
    is_ambiguous = index is None and len(models) > 1
    if is_ambiguous or (index or 0) >= len(models):
        raise UsageError(f"{path} holds {len(models)} model(s): pass an index from 0 to {len(models) - 1}")
    return models[index or 0]


def load_noise_models(path: str | os.PathLike[str]) -> tuple[NoiseModel, ...]:
    """Every model of a noise file."""
    with opened_archive(path, "noise model", FORMAT_VERSION) as archive:
        if archive.unpacked_bytes > _MOST_BYTES:
            raise InputError(f"it unpacks to over {_MOST_BYTES >> 30} GiB, which is too much for a noise model")
        count = archive.scalar("models", "iu")
        if count is None or not 0 < count <= _MOST_MODELS:
            raise InputError("it holds no noise model")
        return tuple(_ModelReader(archive, f"model{number}_").model() for number in range(count))


def _entries_of(model: NoiseModel) -> dict[str, Any]:
    channels = model.channels
    entries: dict[str, Any] = {
        name: np.array([getattr(channel, name) for channel in channels], np.float64) for name in _CHANNEL_FIGURES
    }
    entries |= {
        "knots": np.array([len(channel.variance) for channel in channels]),
        "brightness": np.concatenate([channel.brightness for channel in channels], dtype=np.float64),
        "variance": np.concatenate([channel.variance for channel in channels], dtype=np.float64),
        "spectra": model.spectra,
        "full_spectra": model.full_spectra,
        "correlated_channels": bool(model.correlated_channels),
        "dark_outliers": bool(model.dark_outliers),
        "evidence": model.evidence.value,
        "variance_map": model.places.logs,
        "variance_map_cell": model.places.cell,
        "graphics_share": model.graphics_share,
        "doubts": " ".join(doubt.name.lower() for doubt in model.doubts),
    }
    if model.mosaic:
        entries |= {"cfa": model.mosaic.pattern}
    if model.bands:
        entries |= {"row_offsets": model.bands.rows, "column_offsets": model.bands.columns}
    if pattern := model.fixed_pattern:
        entries |= {f"pattern_{name}": value for name, value in vars(pattern).items()}
    return entries


class _ModelReader:
    """Reads the entries that have one prefix, and checks each."""

    def __init__(self, archive: Archive, prefix: str) -> None:
        self._archive = archive
        self._prefix = prefix

    def model(self) -> NoiseModel:
        channels = self._channels()
        noisy = sum(channel.sigma > 0 for channel in channels)
        correlated_channels = bool(self._scalar("correlated_channels", "b"))
        if correlated_channels and noisy != 3:
            raise self._error("correlated_channels", "needs three channels with noise")
        spectra = self._spectra("spectra", (noisy, CELL, CELL))
        if spectra is not None and not spectra.all():
            raise self._error("spectra", "must be positive")
        return NoiseModel(
            channels,
            spectra=spectra,
            correlated_channels=correlated_channels,
            dark_outliers=bool(self._scalar("dark_outliers", "b")),
            mosaic=self._cfa(),
            full_spectra=self._spectra("full_spectra", (noisy, None, None)),
            fixed_pattern=self._fixed_pattern(len(channels)),
            evidence=Evidence(self._scalar("evidence", "U") or Evidence.GIVEN.value),
            places=self._variance_map(noisy),
            bands=self._bands(),
            graphics_share=float(self._scalar("graphics_share", "fiu") or 0),
            doubts=self._doubts(),
        )

    def _channels(self) -> tuple[ChannelNoise, ...]:
        sigmas = self._required("sigma", (None,))
        knots = self._required("knots", sigmas.shape).astype(int)
        if (knots < 1).any():
            raise self._error("knots", "must be 1 or more")
        starts = np.cumsum(knots)[:-1]
        brightnesses = np.split(self._required("brightness", (knots.sum(),)), starts)
        variances = np.split(self._required("variance", (knots.sum(),)), starts)
        figures = {name: self._figures(name, len(sigmas)) for name in _CHANNEL_FIGURES}

        channels = []
        for number, (sigma, brightness, variance) in enumerate(zip(sigmas, brightnesses, variances, strict=True)):
            if (np.diff(brightness) <= 0).any():
                raise self._error("brightness", "must rise from knot to knot")
            if sigma < 0 or (variance < 0).any() or (sigma > 0 and not variance.any()):
                raise self._error("variance", "and sigma must be positive")
            own: dict[str, Any] = {name: values[number] for name, values in figures.items()}
            if (own["offset"] is None) != (own["read_noise"] is None):
                raise self._error("offset", "and read_noise must be known together")
            own["brightness"] = tuple(brightness.tolist())
            own["variance"] = tuple(variance.tolist())
            channels.append(ChannelNoise(**own))
        return tuple(channels)

    def _figures(self, name: str, channels: int) -> list[float | None]:
        values = self._array(name, (channels,), may_be_nan=True)
        if values is None:
            return [None] * channels
        return [None if np.isnan(value) else float(value) for value in values]

    def _spectra(self, name: str, shape: _Shape) -> np.ndarray | None:
        spectra = self._array(name, shape)
        if spectra is not None and (spectra < 0).any():
            raise self._error(name, "must not be negative")
        return spectra

    def _cfa(self) -> CFAPattern | None:
        colours = self._array("cfa", (None, None))
        if colours is None:
            return None
        if colours.shape[0] != colours.shape[1] or not np.isin(colours, (0, 1, 2)).all():
            raise self._error("cfa", "must be a square of the colours 0, 1 and 2")
        return CFAPattern.of(colours)

    def _fixed_pattern(self, channels: int) -> FixedPattern | None:
        offsets = self._array("pattern_offsets", (None, None, channels))
        if offsets is None:
            return None
        levels = self._required("pattern_levels", (channels,))
        gains = self._array("pattern_gains", offsets.shape)
        return FixedPattern(offsets, levels, gains, self._scalar("pattern_frames", "iu") or 0)

    def _variance_map(self, channels: int) -> VarianceMap:
        logs = self._array("variance_map")
        if logs is not None and (logs.ndim < 3 or len(logs) != channels):
            raise self._error("variance_map", f"cannot have the shape {logs.shape}")
        return VarianceMap(logs, self._scalar("variance_map_cell", "iu") or CELL)

    def _bands(self) -> Bands | None:
        rows = self._array("row_offsets")
        return None if rows is None else Bands(rows, self._required("column_offsets"))

    def _doubts(self) -> tuple[Doubt, ...]:
        """A doubt changes no result, so one that this release does not know is passed over."""
        names = (self._scalar("doubts", "U") or "").upper().split()
        return tuple(Doubt[name] for name in names if name in Doubt.__members__)

    def _scalar(self, name: str, kinds: str) -> Any:
        return self._archive.scalar(self._prefix + name, kinds)

    def _required(self, name: str, shape: _Shape | None = None) -> np.ndarray:
        values = self._array(name, shape)
        if values is None:
            raise self._error(name, "is missing")
        return values

    def _array(self, name: str, shape: _Shape | None = None, *, may_be_nan: bool = False) -> np.ndarray | None:
        values = self._archive.array(self._prefix + name, _MOST_BYTES)
        if values is None:
            return None
        if values.dtype.kind not in "fiu" or values.size == 0 or not _has_shape(values, shape):
            raise self._error(name, f"cannot be {values.dtype} of shape {values.shape}")
        is_wrong = np.isinf(values) if may_be_nan else ~np.isfinite(values)
        if is_wrong.any():
            raise self._error(name, "must be finite")
        return values

    def _error(self, name: str, complaint: str) -> InputError:
        return InputError(f"{self._prefix}{name} {complaint}")


def _has_shape(values: np.ndarray, shape: _Shape | None) -> bool:
    if shape is None:
        return True
    if values.ndim != len(shape):
        return False
    return all(wanted in (None, length) for wanted, length in zip(shape, values.shape, strict=True))
