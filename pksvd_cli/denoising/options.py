"""What a user chooses about denoising."""

from dataclasses import dataclass

from pksvd_cli.denoising.preset_names import DEFAULT_PRESET
from pksvd_cli.denoising.presets import PRESETS
from pksvd_cli.errors import InputError, UsageError, check_count, check_number
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.noise.model import Detector
from pksvd_cli.sparse.dictionary import Dictionary


@dataclass(frozen=True)
class DenoiseOptions:
    """The arguments of `denoise`, checked."""

    sigma: float | None = None
    detector: Detector | None = None
    preset: str = DEFAULT_PRESET
    method: str = "pksvd"
    dictionary: Dictionary | None = None
    strength: float = 1.0
    threads: int | None = None
    seed: int = 0
    trained: bool = True
    remove_outliers: bool = False

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise UsageError(f"preset must be one of {', '.join(PRESETS)}, not {self.preset!r}")
        LearningSettings(method=self.method, seed=self.seed)
        check_number("sigma", self.sigma)
        check_number("strength", self.strength)
        check_count("threads", self.threads, 1)
        if self.detector is not None and self.sigma is not None:
            raise UsageError("give either sigma or a detector's gain and read noise, not both")
        if self.detector is not None and PRESETS[self.preset].published_only:
            raise UsageError(f"the {self.preset} preset knows only white noise: give sigma, or choose another preset")
        if self.remove_outliers and PRESETS[self.preset].published_only:
            raise UsageError(f"the {self.preset} preset does not look for outliers: choose another")
        if self.dictionary is not None:
            check_patch_dictionary(self.dictionary)


def check_patch_dictionary(dictionary: Dictionary) -> None:
    if not isinstance(dictionary, Dictionary):
        raise UsageError(f"dictionary must be a Dictionary, as load_dictionary gives, not {type(dictionary)}")
    if (dictionary.patch_size or 0) < 2:
        length = dictionary.atoms.shape[1]
        raise InputError(f"this dictionary is not for images: its atoms of {length} values are not square patches")
