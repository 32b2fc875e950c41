"""What a user chooses about denoising."""

from dataclasses import dataclass, replace

from pksvd_cli.denoising.preset_names import DEFAULT_PRESET, PRESET_NAMES
from pksvd_cli.denoising.presets import Preset, build_preset
from pksvd_cli.errors import InputError, UsageError, check_count, check_number
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.noise.hints import NOISE_KINDS, Hints
from pksvd_cli.noise.model import Detector, NoiseModel
from pksvd_cli.sparse.dictionary import Dictionary, as_dictionary
from pksvd_cli.volume.cfa import NO_CFA, CFAPattern
from pksvd_cli.volume.volume import Region

MOST_STRENGTH = 100
ONE_SOURCE_OF_NOISE = "give only one of sigma, detector and noise"


@dataclass(frozen=True)
class DenoiseOptions:
    """The arguments of `denoise`, checked. With `fills`, a volume may have holes anywhere, as for `inpaint`.

    noise_region: a region of the volume that holds nothing but noise.
    cfa: a pattern, its name, or "none". Once checked, it is no name of a pattern.
    """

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
    noise_kind: str = "auto"
    noise_region: Region | None = None
    remove_stripes: bool = False
    cfa: CFAPattern | str | None = None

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
        object.__setattr__(self, "cfa", _checked_cfa(self.cfa))
        self._check_hints()
        if not self.built_preset.robust:
            self._check_published_pipeline()
        if self.dictionary is not None:
            object.__setattr__(self, "dictionary", as_dictionary(self.dictionary))
            check_patch_dictionary(self.dictionary)

    def _check_hints(self) -> None:
        if self.noise_kind not in NOISE_KINDS:
            kinds = ", ".join(NOISE_KINDS)
            raise UsageError(f"noise must be one of {kinds}, not {self.noise_kind!r}: load_noise reads a noise file")
        if self.has_known_level and (self.noise is not None or self.noise_kind != "auto"):
            raise UsageError(ONE_SOURCE_OF_NOISE)
        if self.remove_stripes and self.sigma == 0:
            raise UsageError("stripes are removed with the noise, and there is none to remove: give its level or kind")
        if self.noise_kind == "photo" and isinstance(self.cfa, CFAPattern):
            raise UsageError("a developed photo has no CFA pattern: give another kind of noise, or no pattern")

    def _check_published_pipeline(self) -> None:
        if self.detector is not None or self.noise_kind not in ("auto", "white"):
            raise UsageError(f"the {self.preset} preset knows only white noise: give sigma, or choose another preset")
        left_out = {
            "look for outliers": self.remove_outliers,
            "remove stripes": self.remove_stripes,
            "use a CFA pattern": isinstance(self.cfa, CFAPattern),
            "take out a fixed pattern": self.noise and self.noise.fixed_pattern,
        }
        for work, is_wanted in left_out.items():
            if is_wanted:
                raise UsageError(f"the {self.preset} preset does not {work}: choose another")

    def with_white_noise(self, sigma: float) -> DenoiseOptions:
        """With this σ in place of whatever else says how strong the noise is."""
        return replace(self, sigma=sigma, detector=None, noise=None, noise_kind="auto", noise_region=None)

    @property
    def has_known_level(self) -> bool:
        """Whether σ or a detector was given, so that nothing is measured."""
        return self.sigma is not None or self.detector is not None

    @property
    def hints(self) -> Hints:
        return Hints(self.noise_kind, bool(self.remove_stripes))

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


def _checked_cfa(cfa: object) -> CFAPattern | str | None:
    if cfa is None or isinstance(cfa, CFAPattern):
        return cfa
    name = cfa if isinstance(cfa, str) else repr(cfa)
    return NO_CFA if name.lower() == NO_CFA else CFAPattern.named(name)


def check_patch_dictionary(dictionary: Dictionary) -> None:
    if (dictionary.patch_size or 0) < 2:
        length = dictionary.atoms.shape[1]
        raise InputError(f"this dictionary is not for images: its atoms of {length} values are not square patches")
