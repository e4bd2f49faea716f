"""The main job on real footage, as the README gives it."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from helpers import dynacam

from dynacam.pipeline import open_dataset
from dynacam.pipeline.skeleton import SOLES
from dynacam.pipeline.video.decode import Video, decode

ROOT = Path(__file__).parents[1]
UNSHIPPED = {".git", ".uv", ".venv", "node_modules", ".mypy_cache", "build", "out", "dynacam.egg-info"}


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    """The command as a wheel installs it. The environment borrows our dependencies, but cannot see the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT, folder / "tree", ignore=lambda at, names: set(names) & UNSHIPPED if Path(at) == ROOT else ())
    venv.create(env := folder / "env", symlinks=True)
    install = [sys.executable, "-m", "pip", "--quiet", "--python", env / "bin" / "python", "install", "--no-deps"]
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", folder / "tree"], cwd=folder, check=True)
    subprocess.run([*install, *folder.glob("*.whl")], check=True)
    (packages,) = env.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    for name in ("benchmark", "cli", "flows", "manifests", "pipeline", "trace_model"):
        files = {path.relative_to(ROOT) for path in (ROOT / name).rglob("*.*") if "__pycache__" not in path.parts}
        assert not [file for file in files if not (packages / "dynacam" / file).exists()]
    return env / "bin" / "dynacam"


@pytest.fixture(scope="module")
def demo(from_wheel, tmp_path_factory):
    out = tmp_path_factory.mktemp("checkout") / "out" / "demo"
    run = subprocess.run([from_wheel, "demo"], cwd=out.parents[1], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return out, run.stdout


def test_the_demo_builds_every_kind_and_its_sources_agree(demo):
    out, printed = demo
    index = open_dataset(out).index
    assert set(index["status"]) == {"ok"} and set(index["kind"]) == {"rotating", "translating", "travelling"}
    assert "out/demo/trajectories.png" in printed and len(list(decode(Video(out / "overlay.mp4")))) == 100
    assert float(re.search(r"([\d.]+) m apart", printed)[1]) < 0.3
    assert [float(error) < 0.1 for error in re.findall(r"path ([\d.]+) m", printed)] == [True, True]


@pytest.mark.parametrize("source", ["sports2d", "sports2d-on-sphere"])
def test_the_man_stays_on_the_roof_and_the_walker_on_the_ground(demo, source):
    labels = open_dataset(demo[0]).source(source)
    labels, ground = labels.rows(labels.accepted), labels.meta["ground"]
    height_m = (labels.keypoints_world[:, SOLES] @ ground["up"]).min(1) + ground["height_m"]
    assert height_m[(labels.person_id == 0) & (labels.frame < 140)].min() > 1.3
    walker = labels.person_id == 1
    assert np.abs(height_m[walker]).mean() < 0.08 and np.ptp(labels.root_world[walker, 0]) > 5


@pytest.mark.parametrize("source", ["sports2d", "sports2d-on-sphere"])
def test_the_man_is_one_person_through_his_flip(demo, source):
    labels = open_dataset(demo[0]).source(source)
    assert set(labels.person_id) == {0, 1} and set(range(220)) <= set(labels.frame[labels.person_id == 0].tolist())


def test_the_example_manifest_and_the_manuals_code_run(demo, monkeypatch):
    checkout = demo[0].parents[1]
    shutil.copytree(ROOT / "manifests", checkout / "manifests")
    # Into a copy of the demo's dataset, whose perception it can reuse.
    shutil.copytree(demo[0], checkout / "designed")
    run = dynacam("build", checkout / "manifests" / "designed.yaml", "--out", checkout / "designed", "--prune")
    assert run.returncode == 0, run.stderr
    assert open_dataset(checkout / "designed").index["clip"].tolist() == ["sports2d-d000", "sports2d-on-sphere-d000"]

    monkeypatch.chdir(checkout)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "format.md").read_text(encoding="utf-8"), re.S)[1], names)
    assert names["image"].shape == (540, 960, 3) and names["vertices"].shape[0] == len(names["labels"])
