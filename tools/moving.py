"""Measure labels under moving cameras, with nothing given: python tools/moving.py --real DIR

DIR holds real clips, among them JOSH's second demo as boardwalk.mp4. DIR/davis holds SLAHMR's comparison videos.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np
from measuring import arguments, portable, print_machine, print_table, use_threads
from moving_cases import MovingCase, davis, synthetic, through_a_lens

from dynacam.benchmark.evaluate import score_cases
from dynacam.benchmark.inputs import case_of
from dynacam.benchmark.label_error import Comparison, Errors
from dynacam.benchmark.methods.stages import as_prediction
from dynacam.benchmark.metrics import angle_deg
from dynacam.pipeline.errors import Rejected
from dynacam.pipeline.files import sha256_of
from dynacam.pipeline.fitting.quality import judge_clip
from dynacam.pipeline.geometry.alignment import similarity
from dynacam.pipeline.geometry.cameras import fov_from_focal
from dynacam.pipeline.labelling.cache import StageCache
from dynacam.pipeline.labelling.models import Models
from dynacam.pipeline.labelling.shot import label_shot
from dynacam.pipeline.labels import Labels, groups
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.settings.layout import Given
from dynacam.pipeline.skeleton import SOLES
from dynacam.pipeline.stage import StageRunner
from dynacam.pipeline.video.decode import Video
from dynacam.pipeline.video.footage import Footage, ShotFootage, survey_footage
from dynacam.pipeline.video.survey import MIN_SHOT_FRAMES, Shot

FLAT_SCENES, PANORAMAS = 8, 4
MIN_TRACK_S, PLANTED = 1.0, 0.5


def labelled(video: Path, work: Path, frames: np.ndarray | None = None) -> Labels:
    """Label a video's longest shot, or some of a fixed video's frames, as a build does."""
    run, footage = StageCache(work / "stages"), Footage(Video(video), sha256_of(video))
    survey = run(survey_footage, footage, Given())
    shot = max(survey.shots, key=lambda shot: shot.stop - shot.start)
    shot = shot if frames is None else Shot(int(frames[0]), int(frames[-1]) + 1, None)
    models = Models(*portable(), {"name": "open"})
    return label_shot(ShotFootage(footage.as_surveyed(survey), shot, survey), Hints(), models, run)


def path_error_m(pairs: list[tuple[Labels, Labels]]) -> float:
    comparisons = [Comparison(*pair) for pair in pairs]
    return Errors.joined([each.errors(each.accepted) for each in comparisons]).means()["path_m"]


def lens_row(name: str, cases: list[MovingCase], work: Path) -> list[str]:
    pairs = [(case.truth, labelled(case.video, work)) for case in cases if case.truth is not None]
    fixed = [
        (case.fixed[1], labelled(case.fixed[0], work, case.fixed[1]["source_frame"])) for case in cases if case.fixed
    ]
    turn_deg = max(angle_deg(*(each["T_camera_world"][:, :3, :3] for each in pair)).mean() for pair in pairs)
    focal = max(abs(found.camera.px_per_rad / truth.camera.px_per_rad - 1) for truth, found in pairs)
    moving_m, fixed_m = path_error_m(pairs), path_error_m(fixed)
    return [
        name,
        f"{turn_deg:.2f}°",
        f"{focal:.1%}",
        f"{moving_m:.3f} m",
        f"{fixed_m:.3f} m",
        f"{moving_m / fixed_m:.2f}",
    ]


def travel_row(name: str, cases: list[MovingCase], work: Path) -> list[str]:
    pairs, ate, scale = [], [], []
    for case in cases:
        assert case.truth is not None
        with suppress(Rejected):
            pairs.append((case.truth, labelled(case.video, work)))
    for truth, found in pairs:
        fit = similarity(found.centre_m, truth.centre_m)
        error_m = np.sqrt(np.square(fit(found.centre_m) - truth.centre_m).sum(1).mean())
        ate.append(error_m / np.linalg.norm(np.diff(truth.centre_m, axis=0), axis=1).sum())
        scale.append(abs(1 / float(fit.scale) - 1))
    traj_m = score_cases(
        [case_of(f"{k}", a, as_prediction(b)) for k, (a, b) in enumerate(pairs)], "dynacam", None
    ).scores["traj_m"]
    both = (f"{np.mean(values):.1%} ({np.max(values):.1%})" for values in (ate, scale))
    return [name, f"{len(pairs)} of {len(cases)}", *both, f"{traj_m:.3f} m", f"{path_error_m(pairs):.3f} m"]


def _speeds_m_s(people: Labels) -> Iterator[float]:
    """Yield each person's median speed over stretches of a second."""
    for rows in groups(people.person_id).values():
        time_s, root = people.time_s[people.frame[rows]], people["root_world"][rows]
        if len(first := np.flatnonzero(time_s + MIN_TRACK_S < time_s[-1])):
            later = np.searchsorted(time_s, time_s[first] + MIN_TRACK_S)
            yield float(np.median(np.linalg.norm(root[later] - root[first], axis=1) / (time_s[later] - time_s[first])))


def _sliding_m(people: Labels) -> Iterator[float]:
    """Yield how far each sole that the labels call planted moves to the next frame."""
    for rows in groups(people.person_id).values():
        planted = np.minimum(people["contact"][rows[1:]], people["contact"][rows[:-1]]) > PLANTED
        moves_m = np.linalg.norm(np.diff(people["keypoints_world"][rows][:, SOLES], axis=0), axis=-1)
        yield from moves_m[planted & (np.diff(people.frame[rows]) == 1)[:, None]]


def real_cases(folder: Path, work: Path) -> list[MovingCase]:
    return [
        *map(MovingCase, sorted(folder.glob("*.mp4"))),
        *(davis(video, work) for video in sorted(folder.glob("davis/*.mp4"))),
    ]


def real_row(case: MovingCase, work: Path) -> list[str]:
    try:
        labels = labelled(case.video, work)
    except Rejected as rejection:
        return [case.video.stem, f"Rejected: {str(rejection).partition(';')[0]}", "", "", "", ""]
    people, fov_deg = labels.rows(labels["accepted"]), fov_from_focal(labels.camera.px_per_rad, labels.size[0])
    speeds, sliding = sorted(_speeds_m_s(people), reverse=True), list(_sliding_m(people))
    return [
        case.video.stem,
        labels.meta["camera"]["motion"],
        f"{fov_deg:.0f}° ({labels.meta['focal_from']})",
        "no" if judge_clip(labels)[1] else "yes",
        ", ".join(f"{speed:.1f}" for speed in speeds[:5]),
        f"{1000 * np.mean(sliding):.1f} mm" if sliding else "",
    ]


def cost_row(video: Path) -> list[str]:
    """Label one video as if its camera were fixed, and then as it is. Then label its first half."""
    footage, models = Footage(Video(video), sha256_of(video)), Models(*portable(), {"name": "open"})
    survey = StageRunner()(survey_footage, footage, Given())
    whole, seconds = survey.shots[0], []
    brief, half = Shot(0, MIN_SHOT_FRAMES, None), replace(whole, stop=whole.stop // 2)
    for shot in (brief, replace(whole, camera_moves=False), whole, half):
        start_s = process_time()
        label_shot(ShotFootage(footage.as_surveyed(survey), shot, survey), Hints(), models, StageRunner())
        seconds.append(process_time() - start_s)
    _loading_s, fixed_s, moving_s, half_s = seconds
    return [video.stem, f"{whole.stop}", f"{moving_s:.0f} s", f"{moving_s / fixed_s:.2f}", f"{moving_s / half_s:.2f}"]


def main() -> None:
    args = arguments(__doc__, ["lens", "travel", "real", "cost"], work="out/moving")
    use_threads(1)
    print_machine()
    args.work.mkdir(parents=True, exist_ok=True)
    if "lens" in args.only:
        header = ["Through a hand-held lens", "Rotation", "Focal length", "Path error", "Fixed source's", "Ratio"]
        print_table(
            header, [lens_row(name, cases, args.work) for name, cases in through_a_lens(args.data, args.work).items()]
        )
    if "travel" in args.only:
        kinds = (("Flat", "travelling", FLAT_SCENES), ("Panoramic", "travelling_panorama", PANORAMAS))
        rows = [
            travel_row(name, synthetic(layout, range(n), args.data, args.work), args.work) for name, layout, n in kinds
        ]
        print_table(["Synthetic, travelling", "Not rejected", "Camera ATE", "Scale error", "Traj", "Path error"], rows)
    if "real" in args.only and args.real:
        cases = real_cases(args.real, args.work)
        header = ["Real clip", "Camera", "Lens", "Clip accepted", "Fastest people, m/s", "Planted feet, per frame"]
        print_table(header, [real_row(case, args.work) for case in cases])
    if "cost" in args.only and args.real:
        videos = [args.real / "boardwalk.mp4", davis(args.real / "davis" / "lucia.mp4", args.work).video]
        print_table(
            ["Cost", "Frames", "CPU time", "Over a fixed camera's", "Over its first half's"], [*map(cost_row, videos)]
        )


if __name__ == "__main__":
    main()
