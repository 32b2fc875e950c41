"""The type of a file's result, and whether anything that can be seen was done."""

import numpy as np

from pksvd_cli.denoising.volumes import Denoised
from pksvd_cli.files.picture import Part, Picture
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.volume.casting import check_fits, scale_to
from pksvd_cli.volume.sampling import sorted_values

# Whole numbers cannot hold a result if nine tenths of the pixels lie within this many, with at most this σ.
_FEW_LEVELS, _FINE_SIGMA = 16, 2
# Removing less than this share of a picture's range cannot be seen.
_NEXT_TO_NOTHING = 1 / 400


def with_type(picture: Picture, dtype: np.dtype) -> tuple[Picture, list[str]]:
    """The picture itself if it has this type, or else a copy, and any notes."""
    sources = {series.layout.dtype for series in picture.series} - {dtype}
    if not sources:
        return picture, []
    for part in picture.parts():
        check_fits(part.volume, dtype)
    scales = {scale_to(dtype, source) for source in sources} - {1}
    notes = [f"the values were multiplied by {scale}, from 8 bits to 16" for scale in scales]
    if any(series.lookup_table is not None for series in picture.series):
        notes.append(f"the lookup table was left out, since it has no place beside {dtype} values")
    return picture.as_type(dtype), notes


def needs_fractions(part: Part, noise: NoiseModel) -> bool:
    """Whether rounding would undo much of the denoising, as it does at a photon or so a pixel."""
    if part.layout.limits is None or part.layout.extras or part.layout.indexed:
        return False
    for values, channel in zip(sorted_values(part.volume), noise.channels, strict=False):
        if channel.sigma > 0 and len(values):
            low, middle, high = np.quantile(values, [0.05, 0.5, 0.95])
            if high - low <= _FEW_LEVELS and channel.variance_at(middle) <= _FINE_SIGMA**2:
                return True
    return False


def is_idle(denoised: Denoised) -> bool:
    spans = [np.ptp(np.quantile(values, [0.01, 0.99])) for values in sorted_values(denoised.volume) if len(values)]
    return bool(denoised.removed_rms <= _NEXT_TO_NOTHING * max(spans, default=0))
