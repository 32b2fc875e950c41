"""Print pip constraints that hold each library at the lowest version that pyproject.toml declares."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if bound := re.match(r"([\w.-]+)[^;]*>=\s*([\w.]+)[^;]*(;.*)?", requirement):
        name, version, marker = bound.groups(default="")
        print(f"{name}=={version}{marker}")
