import os
import shutil
from pathlib import Path

import pytest
from exact_scene import scene_on, write_models
from helpers import add_clip, dynacam

from dynacam.pipeline import load_body
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.clips.render import render
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.models.catalog import choose
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.video.decode import Reader, Video, decode

os.environ["PYTHONPATH"] = str(Path(__file__).parent / "subprocesses")
SLOWEST_FILES = ("demo", "faults", "build", "training", "cluster", "projects", "publishing", "methods", "review")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that neither process is left with one at the end."""
    rank = {f"test_{name}": k for k, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: rank.get(item.path.stem, len(rank)))


@pytest.fixture(scope="session")
def body():
    return load_body()


@pytest.fixture(scope="session")
def data():
    """Real footage and truth, which are not part of the project."""
    folder = Path(os.environ.get("DYNACAM_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}; set DYNACAM_DATA")
    return folder


@pytest.fixture(scope="session")
def portable():
    return choose("detector", "portable", None, {}), choose("pose", "portable", None, {})


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    """A short flat video of four people, and its exact labels."""
    video = tmp_path_factory.mktemp("footage") / "street.mp4"
    return video, film(Take("street", 1, seed=1, frames=36, fps=15), video)[0]


@pytest.fixture(scope="session")
def synthetic(street, tmp_path_factory):
    """A dataset of that video, with one clip that follows someone."""
    folder = DatasetFolder(tmp_path_factory.mktemp("synthetic"))
    video, truth = street
    folder.kept_video("street").parent.mkdir()
    shutil.copy(video, folder.kept_video("street"))
    truth.save(folder.source_labels("street"))
    path = next(plan_paths(truth, 36, [0], (640, 360), ["follow"]))
    render(Reader(Video(video)).frames, truth.camera.at(0), truth.time_s, {folder.clip_video("street-c000"): path})
    clip_labels(truth, path, load_body()).save(folder.clip_labels("street-c000"))
    add_clip(folder, "street-c000", "street", path.kind)
    return folder.root


@pytest.fixture(autouse=True, scope="session")
def own_frame_cache(tmp_path_factory):
    """Training's decoded frames are of throwaway videos here, so they do not belong in the user's cache."""
    os.environ["DYNACAM_FRAME_CACHE"] = str(tmp_path_factory.mktemp("frames"))


@pytest.fixture(scope="session")
def undisturbed(street, tmp_path_factory):
    """The arguments that build three short videos, and the dataset that one process makes of them."""
    footage, out = tmp_path_factory.mktemp("three"), tmp_path_factory.mktemp("undisturbed")
    images = [frame.thumbnail((640, 360)) for frame in decode(Video(street[0]))]
    for k in range(3):
        write_video(footage / f"part {k}.mp4", images[12 * k : 12 * k + 10 + k], fps=15)
    arguments = ["build", footage, "--models", "portable", "--clips", "2", "--fov", "60"]
    run = dynacam(*arguments, "--out", out, "--workers", 1)
    assert run.returncode == 0, run.stderr
    return arguments, out


@pytest.fixture(scope="session")
def smpl_folder(tmp_path_factory):
    """Stand-ins for SMPL's three genders."""
    return write_models(tmp_path_factory.mktemp("smpl"))


@pytest.fixture(scope="session")
def scene(smpl_folder):
    return scene_on(smpl_folder)
