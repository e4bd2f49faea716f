"""What is declared, pinned and imported agrees."""

import ast
import subprocess
import sys
import tomllib
from collections import defaultdict
from importlib.metadata import distributions, packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
PINS = (ROOT / "constraints.txt").read_text(encoding="utf-8")
PINNED = [Requirement(line) for line in PINS.splitlines() if not line.startswith("#")]


def names(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements}


def imported_by_the_product():
    for folder in ("benchmark", "cli", "flows", "pipeline", "trace_model"):
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield node.module.partition(".")[0]


def test_whatever_the_product_imports_is_declared():
    declared = names(PROJECT["dependencies"]).union(*(names(lines) for name, lines in EXTRAS.items() if name != "dev"))
    providers = packages_distributions() | {"onnxruntime": ["onnxruntime-gpu"]}
    modules = set(imported_by_the_product()) - {"dynacam", *sys.stdlib_module_names}
    assert "supervision" in modules
    assert [name for name in modules if not declared & set(map(canonicalize_name, providers[name]))] == []


def test_every_requirement_is_pinned_within_its_range_and_without_an_address():
    pins = defaultdict(list)
    for pin in PINNED:
        pins[canonicalize_name(pin.name)] += [specifier.version for specifier in pin.specifier]
    for wanted in map(Requirement, [*PROJECT["dependencies"], *(line for lines in EXTRAS.values() for line in lines)]):
        if wanted.name != "dynacam":
            assert list(wanted.specifier.filter(pins[canonicalize_name(wanted.name)])), (
                f"run make constraints: {wanted}"
            )
    assert "://" not in PINS


@pytest.mark.parametrize("family", ["opencv", "onnxruntime"])
def test_all_extras_together_bring_one_build(family):
    assert len({pin.name for pin in PINNED if pin.name.startswith(family)}) == 1
    assert len({found.name for found in distributions() if found.name.startswith(family)}) <= 1


@pytest.mark.parametrize(
    ("module", "extra", "command"),
    [("accelerate", "train", "train data --out run"), ("h5py", "hdf5", "import a.mat --format pennaction --out data")],
)
def test_a_missing_extra_is_named(tmp_path, module, extra, command):
    (tmp_path / "a.mat").touch()
    script = f"import sys; sys.modules['{module}'] = None; from dynacam.cli.main import run; sys.exit(run())"
    run = subprocess.run([sys.executable, "-c", script, *command.split()], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode and f"pip install '.[{extra}]'" in run.stderr and "Traceback" not in run.stderr


def test_a_deprecated_call_of_ours_fails_a_command():
    script = "__name__ = 'dynacam.example'; import datetime; datetime.datetime.utcnow()"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 1 and "DeprecationWarning" in run.stderr
