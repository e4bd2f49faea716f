import gc
import os
import pickle
import shutil
from pathlib import Path

import pytest
from exact_scene import scene_on, write_models
from filelock import FileLock
from helpers import add_clip, dynacam

from dynacam.pipeline import load_body
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.clips.render import render
from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.models.catalog import choose
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.synth.awkward import write_video
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.video.decode import Reader, Video, decode
from dynacam.pipeline.video.survey import MIN_SHOT_FRAMES

os.environ["PYTHONPATH"] = str(Path(__file__).parent / "subprocesses")
SLOWEST_FILES = ("demo", "faults", "build", "training", "cluster", "projects", "publishing", "methods", "review")
SLOWEST_FILES += ("trace", "footage", "paths", "video")

THREAD_COUNTS = ("PYTHON_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
FEWER_PAGE_FAULTS = (
    "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=0x40000000:glibc.malloc.trim_threshold=0x40000000"
)
"""Has glibc reuse freed arrays' memory, and take it in huge pages. Other C libraries ignore it."""


def pytest_xdist_setupnodes(specs):
    """Each process, with all that it starts, keeps to its share of the cores. Threads without a core only spin."""
    os.environ.update(dict.fromkeys(THREAD_COUNTS, str(max(available_cores() // len(specs), 1))))
    os.environ.setdefault("GLIBC_TUNABLES", FEWER_PAGE_FAULTS)


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that neither process is left with one at the end."""
    rank = {f"test_{name}": k for k, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: rank.get(item.path.stem, len(rank)))


def pytest_collection_finish():
    """Every job ends with a garbage collection, which would otherwise go through all that the tests import."""
    gc.freeze()


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Gives the result of a function that fills a folder. Only the first of pytest's processes to ask calls it."""
    root = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent

    def result(make):
        folder, file = root / make.__name__, root / f"{make.__name__}.pickle"
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                folder.mkdir(exist_ok=True)
                file.write_bytes(pickle.dumps(make(folder)))
        return pickle.loads(file.read_bytes())

    return result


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
def street(made_once):
    """A short flat video of four people, and its exact labels."""

    def footage(folder):
        video = folder / "street.mp4"
        return video, film(Take("street", 1, seed=1, frames=36, fps=15), video)[0]

    return made_once(footage)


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
def undisturbed(street, made_once):
    """The arguments that build three short videos, and the dataset that one process with two threads makes of them."""

    def three_videos(folder):
        footage, out = folder / "footage", folder / "out"
        footage.mkdir(exist_ok=True)
        images = [frame.thumbnail((640, 360)) for frame in decode(Video(street[0]))]
        for k in range(3):
            write_video(footage / f"part {k}.mp4", images[12 * k : 12 * k + MIN_SHOT_FRAMES + k], fps=30)
        arguments = ["build", footage, "--models", "portable", "--clips", "2", "--fov", "60"]
        run = dynacam(*arguments, "--out", out, "--workers", 1, PYTHON_CPU_COUNT="2")
        assert run.returncode == 0, run.stderr
        return arguments, out

    return made_once(three_videos)


@pytest.fixture(scope="session")
def smpl_folder(tmp_path_factory):
    """Stand-ins for SMPL's three genders."""
    return write_models(tmp_path_factory.mktemp("smpl"))


@pytest.fixture(scope="session")
def scene(smpl_folder):
    return scene_on(smpl_folder)
