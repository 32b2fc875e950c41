"""Reading the fitted data that ships with the package."""

import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


def read_table(name: str) -> dict[str, Any]:
    """The contents of NAME.json in this folder."""
    return json.loads((FOLDER / f"{name}.json").read_bytes())
