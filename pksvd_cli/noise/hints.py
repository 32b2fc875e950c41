"""What a user can say about the noise without giving its level. This imports no NumPy, so that `--help` can use it."""

from dataclasses import dataclass

NOISE_KINDS = ("auto", "white", "photon", "correlated", "photo")


@dataclass(frozen=True)
class Hints:
    """kind: one of `NOISE_KINDS`. remove_stripes: offsets of whole rows and columns are noise, however strong."""

    kind: str = "auto"
    remove_stripes: bool = False

    @property
    def is_white(self) -> bool:
        return self.kind in ("white", "photon")
