"""Give every Python that the tests start the tests' own warning filters. PYTHONWARNINGS takes no patterns."""

import builtins
import tomllib
import warnings
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
for line in project["tool"]["pytest"]["ini_options"]["filterwarnings"]:
    action, message, category, module = line.split(":")
    warnings.filterwarnings(action, message, getattr(builtins, category), module)
