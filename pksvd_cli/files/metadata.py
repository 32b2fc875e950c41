"""What a file says about its picture, in a form that any format's writer can take."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Metadata:
    """Everything beside the pixels and their layout."""

    icc: bytes | None = None
    native: Any = field(default=None)
