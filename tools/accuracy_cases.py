"""The footage that accuracy is reported on, with its truth. None of it is used for tuning."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import numpy as np
from measuring import PETS_TEST, perceive_shot

from dynacam.benchmark.real_truth import opencap_truth, pets_truth, pose2sim_truth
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
from dynacam.pipeline.video.decode import Reader, Video
from dynacam.pipeline.video.survey import Shot, Survey, survey

TEST_SEED, SCENES_PER_LAYOUT = 2023, 5


def held_out_material(data: Path) -> Material:
    """CMU's test subjects, and every second backdrop; tuning uses the other subjects and backdrops."""
    return Material(motion_files(data / "cmu", "test"), sorted((data / "panoramas").glob("*.jpg"))[1::2])


def as_coco17(seen: Observations) -> Observations:
    """Without feet and without a 3D cue, as ViTPose would give them."""
    keypoints = seen.keypoints.copy()
    keypoints[:, FEET] = np.nan
    return replace(seen, keypoints=keypoints, cue_m=np.full_like(seen.cue_m, np.nan))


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


def synthetic_case(layout: str, number: int, data: Path, work: Path, frames: int = 120) -> Case:
    name = f"{layout}-{number}-{frames}"
    video, truth = work / f"{name}.mp4", work / f"{name}.truth.npz"
    if not truth.exists():
        film(Take(layout, number, TEST_SEED, frames, material=held_out_material(data)), video)[0].save(truth)
    return Case(name, video, Labels.load(truth), work, clip_count=layout != "solo")


def cases(data: Path, work: Path) -> dict[str, list[Case]]:
    work.mkdir(parents=True, exist_ok=True)
    made = partial(synthetic_case, data=data, work=work)
    scenes = {layout: [made(layout, number) for number in range(SCENES_PER_LAYOUT)] for layout in FIXED_LAYOUTS}
    pets = pets_truth(data / "pets09").frames(PETS_TEST.start, PETS_TEST.stop)
    # Views 1 and 3 are for tuning, though they show the same motion.
    views = [
        Case(f"cam0{n}", data / "pose2sim" / f"cam0{n}.mp4", pose2sim_truth(data / "pose2sim", n), work) for n in (2, 4)
    ]
    return {
        "solo": scenes.pop("solo"),
        "synthetic": [case for group in scenes.values() for case in group],
        "pets": [Case("pets", data / "pets09" / "vtest.avi", pets, work, clip_count=4)],
        "pose2sim": views,
        "opencap": [Case(clip.stem, clip, opencap_truth(clip), work) for clip in sorted(data.glob("opencap/*.mp4"))],
    }
