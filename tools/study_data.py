"""The datasets that TRACE and the baselines are trained and scored on. Each is made once, in the work folder."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
from measuring import PETS_TEST

from dynacam import flows
from dynacam.benchmark.real_truth import lens_of, pets_truth
from dynacam.pipeline import Labels, load_body, open_dataset
from dynacam.pipeline.clips.labels import clip_labels
from dynacam.pipeline.clips.render import render
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.dataset.index import write_index
from dynacam.pipeline.dataset.records import Record, Row, write_record
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.settings.fields import Manifest, Source
from dynacam.pipeline.settings.synth import SynthSettings
from dynacam.pipeline.video.decode import Reader, Video, decode
from dynacam.pipeline.video.encode import encoder

MOVES = ["follow", "track", "drift", "pan", "zoom", "shake"]
"""On flat scenes these give both kinds of clip."""
HIDDEN_FRAMES = slice(30, 75)


def _synth(out: Path, **settings: object) -> Path:
    flows.synth(SynthSettings.model_validate(settings), out)
    return out


def _material(data: Path, split: str) -> dict[str, object]:
    """Choose a split's motions and backdrops. Training and test scenes share none."""
    backdrops = sorted((data / "panoramas").glob("*.jpg"))[split == "test" :: 2]
    return {"motions": data / "cmu", "subjects": split, "backdrops": backdrops}


def training_sets(data: Path, work: Path) -> list[Path]:
    """Make the training sets: many short scenes, some at 30 fps, and our labels of PETS's first 400 frames."""
    slow = _synth(work / "slow", scenes=280, clips=0, fps=8, scene_frames=26, seed=11, **_material(data, "train"))
    brisk = _synth(work / "brisk", scenes=32, frames=75, seed=12, motions=data / "cmu", subjects="train")
    if not (video := work / "pets-first.mp4").exists():
        with encoder(video, (768, 576), np.arange(PETS_TEST.start) / 10, 14) as write:
            for frame in islice(decode(Video(data / "pets09" / "vtest.avi")), PETS_TEST.start):
                write(frame.planes)
    source = Source(path=video, split="train", intrinsics=lens_of(pets_truth(data / "pets09")).intrinsics)
    if not (work / "real").exists():
        flows.build(Manifest(models="portable", clips=8, sources=[source]), work / "real")
    return [slow, brisk, work / "real"]


def synthetic_test(data: Path, work: Path, seed: int = 14) -> Path:
    return _synth(work / f"test-{seed}", scenes=16, travelling=6, seed=seed, moves=MOVES, **_material(data, "test"))


def _add(folder: DatasetFolder, name: str, source: str, labels: Labels) -> None:
    labels.with_arrays(meta=labels.meta | {"source_id": source, "clip_id": name}).save(folder.clip_labels(name))
    write_record(folder, Record(name, "imported", [Row(source, source, "test", "ok", "", name, labels.meta["kind"])]))
    write_index(folder, {})


def pets_test(data: Path, work: Path) -> Path:
    """Cut four clips of each kind from frames 401 to 795, with PETS's own truth."""
    folder, truth = DatasetFolder(work / "pets"), pets_truth(data / "pets09").frames(PETS_TEST.start, PETS_TEST.stop)
    if not folder.description():
        planned = plan_paths(truth, 100, [14], moves=["follow", "pan", "drift", "roll", "zoom", "pan", "shake", "roll"])
        paths = {f"pets-c{k:03d}": path for k, path in enumerate(islice(planned, 8))}
        reader, start = Reader(Video(data / "pets09" / "vtest.avi")), PETS_TEST.start
        files = {folder.clip_video(name): path for name, path in paths.items()}
        render(lambda a, b: reader.frames(start + a, start + b), truth.camera.at(0), truth.time_s, files)
        for name, path in paths.items():
            _add(folder, name, "pets", clip_labels(truth, path, load_body()))
    return folder.root


def _film(folder: DatasetFolder, name: str, source: str, labels: Labels, images: Iterable[np.ndarray]) -> None:
    with encoder(folder.clip_video(name), labels.size, labels.time_s) as write:
        for image in images:
            write(image)
    _add(folder, name, source, labels)


def interrupted(dataset: Path, work: Path) -> Path:
    """Make two clips of each group scene. In one a slab hides the subject for 1.5 s; the other has a cut."""
    folder, opened = DatasetFolder(work / f"{dataset.name}-interrupted"), open_dataset(dataset)
    sources = [] if folder.description() else sorted(set(opened.index["source"]))
    for source in (name for name in sources if name.startswith(("street", "plaza", "panorama"))):
        first, second = opened.clip(f"{source}-c000"), opened.clip(f"{source}-c001")
        a, b = first.labels.frames(0, 50), second.labels.frames(50, 100)
        boxes = {name: np.concatenate([a[name], b[name]]) for name in ("person_id", "box_xyxy", "accepted")}
        frames = {
            "time_s": np.arange(100) / 30,
            "frame": np.r_[a.frame, b.frame + 50],
            "K": np.concatenate([a["K"], b["K"]]),
        }
        cut = Labels(**frames, **boxes, image_size=a.image_size, meta={"kind": "cutting", "labels_from": "exact"})
        _film(folder, f"{source}-cut", source, cut, [*islice(first.frames(), 50), *islice(second.frames(), 50, None)])

        labels, images = first.labels, list(first.frames())
        hidden = np.isin(labels.frame, range(100)[HIDDEN_FRAMES])
        box = labels["box_xyxy"][hidden & (labels.person_id == labels.meta["subjects"][0])]
        left, right = max(int(box[:, 0].min()) - 10, 0), int(box[:, 2].max()) + 10
        for image in images[HIDDEN_FRAMES]:
            image[:, left:right] = 110
        middle = labels["box_xyxy"][:, ::2].mean(1)
        accepted = labels.usable & ~(hidden & (middle > left) & (middle < right))
        _film(
            folder,
            f"{source}-slab",
            source,
            labels.with_arrays(accepted=accepted, meta=labels.meta | {"kind": "occluded"}),
            images,
        )
    return folder.root
