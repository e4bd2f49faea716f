"""The footage that accuracy is reported on, and the other footage that the fit is tuned on, with their truth."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from measuring import PETS_TEST, perceive_shot

from dynacam.benchmark.real_truth import PARKOUR_SIZE, opencap_truth, parkour_truth, pets_truth, pose2sim_truth
from dynacam.pipeline.building.synthetic import FIXED_LAYOUTS
from dynacam.pipeline.clips.render import render
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.motion.library import motion_files
from dynacam.pipeline.paths.path import CameraPath
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.skeleton import FEET
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.synth.staging import Material
from dynacam.pipeline.video.decode import Reader, Video, decode
from dynacam.pipeline.video.encode import encoder
from dynacam.pipeline.video.survey import Shot, Survey, survey

TEST_SEED, SCENES_PER_LAYOUT, TUNING_SEED, SHORT_SCENE_FRAMES = 2023, 5, 77, 75
HARD_LAYOUTS = (
    "waist_up",
    "counter",
    "poster",
    "seated",
    "upright",
    "low_resolution",
    "sitting_down",
    "stairs",
    "children",
)


def held_out_material(data: Path) -> Material:
    """CMU's test subjects, and every second backdrop; tuning uses the other subjects and backdrops."""
    return Material(motion_files(data / "cmu", "test"), sorted((data / "panoramas").glob("*.jpg"))[1::2])


def tuning_material(data: Path) -> Material:
    return Material(motion_files(data / "cmu", "train"), sorted((data / "panoramas").glob("*.jpg"))[::2])


def as_coco17(seen: Observations) -> Observations:
    """Without feet, hands and a 3D cue, as ViTPose would give them."""
    keypoints = seen.keypoints.copy()
    keypoints[:, FEET] = np.nan
    cue_m, hands = np.full_like(seen.cue_m, np.nan), np.full_like(seen.hands, np.nan)
    return replace(seen, keypoints=keypoints, cue_m=cue_m, hands=hands)


@dataclass(frozen=True)
class Case:
    name: str
    video: Path
    truth: Labels
    work: Path
    clip_count: int = 0

    @cached_property
    def survey(self) -> Survey:
        return survey(Video(self.video))

    @property
    def shot(self) -> Shot:
        frames = self.truth["source_frame"]
        return Shot(int(frames[0]), int(frames[-1]) + 1, None)

    def _seen(self, video: Path, found: Survey, shot: Shot, name: str) -> Observations:
        if not (file := self.work / f"{name}.seen.npz").exists():
            perceive_shot(video, found, shot, threads=1).save(file)
        return Observations.load(file)

    @cached_property
    def seen(self) -> Observations:
        return self._seen(self.video, self.survey, self.shot, self.name)

    @cached_property
    def clips(self) -> list[tuple[CameraPath, Observations]]:
        """Paths planned on the truth, so that they favour neither recipe, and what perception sees in each clip."""
        found, start = [], self.shot.start
        reader = Reader(Video(self.video))
        for k, path in enumerate(
            islice(plan_paths(self.truth, 100, [TEST_SEED, *self.name.encode()]), self.clip_count)
        ):
            file, time_s = self.work / f"{self.name}-c{k}.mp4", self.truth.time_s[path.start : path.stop]
            if not file.exists():
                render(
                    lambda a, b: reader.frames(start + a, start + b),
                    self.truth.camera.at(0),
                    self.truth.time_s,
                    {file: path},
                )
            flat = replace(self.survey, size=path.camera.size, panoramic=False, time_s=time_s)
            found.append((path, self._seen(file, flat, Shot(0, len(time_s), None), file.stem)))
        return found


def _filmed(take: Take, name: str, work: Path, clip_count: int = 0) -> Case:
    video, truth = work / f"{name}.mp4", work / f"{name}.truth.npz"
    if not truth.exists():
        film(take, video)[0].save(truth)
    return Case(name, video, Labels.load(truth), work, clip_count)


def synthetic_case(layout: str, number: int, data: Path, work: Path, frames: int = 120) -> Case:
    take = Take(layout, number, TEST_SEED, frames, material=held_out_material(data))
    return _filmed(take, f"{layout}-{number}-{frames}", work, clip_count=layout != "solo")


def parkour_case(original: Path, work: Path) -> Case:
    """A Parkour clip at its true frame rate, with square pixels."""
    truth, video = parkour_truth(original.parents[1], original.stem), work / original.name
    if not video.exists():
        with encoder(video, PARKOUR_SIZE, truth.time_s, crf=12) as write:
            for frame in decode(Video(original)):
                write(cv2.resize(frame.rgb, PARKOUR_SIZE, interpolation=cv2.INTER_CUBIC))
    return Case(original.stem, video, truth, work)


def _pose2sim(views: tuple[int, ...], data: Path, work: Path) -> list[Case]:
    folder = data / "pose2sim"
    return [Case(f"cam0{n}", folder / f"cam0{n}.mp4", pose2sim_truth(folder, n), work) for n in views]


def _pets(name: str, shot: Shot, data: Path, work: Path, clip_count: int = 0) -> list[Case]:
    truth = pets_truth(data / "pets09").frames(shot.start, shot.stop)
    return [Case(name, data / "pets09" / "vtest.avi", truth, work, clip_count)]


def cases(data: Path, work: Path, parkour: Path | None = None) -> dict[str, list[Case]]:
    """The sets that are reported on. `parkour` is a checkout of that dataset, without which its set is empty."""
    work.mkdir(parents=True, exist_ok=True)
    made = partial(synthetic_case, data=data, work=work)
    scenes = {layout: [made(layout, number) for number in range(SCENES_PER_LAYOUT)] for layout in FIXED_LAYOUTS}
    return {
        "opencap": [Case(clip.stem, clip, opencap_truth(clip), work) for clip in sorted(data.glob("opencap/*.mp4"))],
        "parkour": [parkour_case(clip, work) for clip in sorted(parkour.glob("videos/*.mp4"))] if parkour else [],
        "pose2sim": _pose2sim((2, 4), data, work),
        "pets": _pets("pets", PETS_TEST, data, work, clip_count=4),
        "pets, whole": _pets("pets-all", Shot(0, PETS_TEST.stop, None), data, work),
        "solo": scenes.pop("solo"),
        "synthetic": [case for group in scenes.values() for case in group],
        "hard": [made(layout, 0, frames=SHORT_SCENE_FRAMES) for layout in HARD_LAYOUTS],
    }


def tuning_cases(data: Path, work: Path) -> dict[str, list[Case]]:
    """The sets that are tuned on. Pose2Sim's show the same motion as the reported ones, and PETS the same scene."""
    work.mkdir(parents=True, exist_ok=True)
    material = tuning_material(data)

    def made(layout: str, number: int) -> Case:
        take = Take(layout, number, TUNING_SEED, SHORT_SCENE_FRAMES, material=material)
        return _filmed(take, f"tuning-{layout}-{number}", work)

    return {
        "pose2sim": _pose2sim((1, 3), data, work),
        "pets": _pets("tuning-pets", Shot(0, PETS_TEST.start, None), data, work),
        "synthetic": [made(layout, number) for layout in FIXED_LAYOUTS for number in range(2)],
        "hard": [made(layout, 0) for layout in HARD_LAYOUTS],
    }
