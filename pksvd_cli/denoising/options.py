"""What a user chooses about denoising."""

from dataclasses import dataclass

from pksvd_cli.denoising.preset_names import DEFAULT_PRESET, PRESET_NAMES
from pksvd_cli.denoising.presets import Preset, build_preset
from pksvd_cli.errors import InputError, UsageError, check_count, check_number
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.noise.model import Detector, NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary, as_dictionary

MOST_STRENGTH = 100


@dataclass(frozen=True)
class DenoiseOptions:
    """The arguments of `denoise`, checked. With `fills`, a volume may have holes anywhere, as for `inpaint`."""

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
    colour_strength: float | None = None
    plane_by_plane: bool = False
    noise: NoiseModel | None = None
    fills: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.preset, str) or self.preset not in PRESET_NAMES:
            raise UsageError(f"preset must be one of {', '.join(PRESET_NAMES)}, not {self.preset!r}")
        LearningSettings(method=self.method, seed=self.seed)
        check_number("sigma", self.sigma)
        check_number("strength", "none" if self.strength is None else self.strength)
        check_number("colour_strength", self.colour_strength)
        if max(self.strengths) > MOST_STRENGTH:
            raise UsageError(f"a strength must be {MOST_STRENGTH} or less, not {max(self.strengths):g}")
        check_count("threads", self.threads, 1)
        check_count("seed", "none" if self.seed is None else self.seed, 0)
        for name in ("sigma", "strength", "colour_strength"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, float(value))
        if not isinstance(self.detector, Detector | None):
            raise UsageError(f"detector must be a Detector(gain, read_noise, offset), not {self.detector!r}")
        if self.detector is not None and self.sigma is not None:
            raise UsageError("give either sigma or a detector's gain and read noise, not both")
        if self.detector is not None and not self.built_preset.robust:
            raise UsageError(f"the {self.preset} preset knows only white noise: give sigma, or choose another preset")
        if self.remove_outliers and not self.built_preset.robust:
            raise UsageError(f"the {self.preset} preset does not look for outliers: choose another")
        if self.dictionary is not None:
            object.__setattr__(self, "dictionary", as_dictionary(self.dictionary))
            check_patch_dictionary(self.dictionary)

    @property
    def built_preset(self) -> Preset:
        return build_preset(self.preset, trained=bool(self.trained))

    @property
    def strengths(self) -> tuple[float, float]:
        """For brightness, and for colour."""
        return self.strength, self.strength if self.colour_strength is None else self.colour_strength

    @property
    def sigma_multipliers(self) -> tuple[float, float]:
        """How much stronger the noise is taken to be."""
        return max(self.strengths[0], 1.0), max(self.strengths[1], 1.0)


def check_patch_dictionary(dictionary: Dictionary) -> None:
    if (dictionary.patch_size or 0) < 2:
        length = dictionary.atoms.shape[1]
        raise InputError(f"this dictionary is not for images: its atoms of {length} values are not square patches")
