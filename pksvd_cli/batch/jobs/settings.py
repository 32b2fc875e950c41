"""What the user asked of a run of `denoise` or `inpaint`."""

from dataclasses import dataclass, field

import numpy as np

from pksvd_cli.batch.inputs.amounts import Amount
from pksvd_cli.batch.inputs.sources import Source
from pksvd_cli.batch.jobs.given_noise import GivenNoise
from pksvd_cli.batch.jobs.job import Reader
from pksvd_cli.denoising.options import DenoiseOptions


@dataclass(frozen=True)
class DenoiseSettings:
    """What all jobs of a run share. `options.sigma` is set from `sigma` for each image."""

    options: DenoiseOptions
    reader: Reader
    sigma: Amount | None = None
    crop: tuple[int, int, int, int] | None = None
    overwrite: bool = False
    strip_metadata: bool = False
    estimate_psnr: bool = False
    return_dictionary: bool = False
    dtype: str | None = None
    match_intensity: bool = False
    fills: bool = False
    mask: Source | None = None
    given_noise: GivenNoise = field(default_factory=GivenNoise)

    @property
    def result_type(self) -> np.dtype | None:
        """The type that was asked for, if it is not the input's."""
        return None if self.dtype in (None, "same") else np.dtype(self.dtype)
