"""Taking what a caller passes as an array."""

from typing import Any

import numpy as np

from pksvd_cli.errors import InputError


def as_array(values: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error})") from None
