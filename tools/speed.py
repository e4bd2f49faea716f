"""Time the stages beside their peers and floors, in one run: python tools/speed.py"""

import os
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import py360convert
from accuracy_cases import synthetic_case
from ai_edge_litert.interpreter import Interpreter
from measuring import PETS_TEST, arguments, perceive_shot, portable, print_machine, print_table, seconds, use_threads

from dynacam.benchmark.real_truth import pets_truth
from dynacam.benchmark.tracking import tracking_scores
from dynacam.cli.demo_footage import SPORTS2D_CLIP, place_on_sphere
from dynacam.pipeline.clips.blur import blurred, streaks_px
from dynacam.pipeline.clips.render import render, view_of
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.geometry.cameras import Equirect, Pinhole, focal_from_fov, fov_from_focal, intrinsics
from dynacam.pipeline.geometry.warp import Warp
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.paths.planner import plan_paths
from dynacam.pipeline.perception import runtime
from dynacam.pipeline.perception.crops import aim_at, look
from dynacam.pipeline.perception.detectors import Detr
from dynacam.pipeline.perception.estimators import BlazePose
from dynacam.pipeline.perception.perceive import load_detector, load_estimator, viewing_camera
from dynacam.pipeline.settings.fields import Settings
from dynacam.pipeline.video.decode import Reader, Video, decode
from dynacam.pipeline.video.encode import encoder
from dynacam.pipeline.video.survey import survey

VIEW = (1280, 720)


def projection(work: Path) -> None:
    if not (video := work / "sports2d-on-sphere.mp4").exists():
        place_on_sphere(SPORTS2D_CLIP.fetch(), 60, video)
    image, rows = next(decode(Video(video))).rgb, []
    sphere = Equirect(image.shape[1::-1])
    for title, fov_deg, pitch_deg in (
        ("60°, level", 60, 5),
        ("90°, 25° down", 90, -25),
        ("110°, shrinking", 110, 0),
        ("90°, at a pole", 90, -80),
    ):
        view = Pinhole(intrinsics(focal_from_fov(fov_deg, VIEW[0]), VIEW), VIEW)
        angles_deg = np.linspace([150, pitch_deg - 5], [210, pitch_deg + 5], 40)
        fovs = (fov_deg, fov_from_focal(view.K[0, 0], VIEW[1]))

        def ours(view: Pinhole = view, angles_deg: np.ndarray = angles_deg) -> None:
            for angles in np.radians(angles_deg):
                Warp(sphere, view, rotations.from_angles(*angles))(image)

        def theirs(fovs: tuple[float, float] = fovs, angles_deg: np.ndarray = angles_deg) -> None:
            for yaw, pitch in angles_deg.tolist():
                py360convert.e2p(image, fovs, yaw, pitch, VIEW[::-1])

        b, a = seconds(theirs) / 40, seconds(ours, 3) / 40
        rows.append([title, f"{1000 * a:.1f} ms", f"{1000 * b:.0f} ms", f"{b / a:.1f}"])
    print_table(["A moving 1280×720 view of a 4K panorama", "DynaCam", "py360convert", "Times faster"], rows)


def render_row(title: str, video: Path, truth: Labels, work: Path) -> list[str]:
    """Time rendering against its floor: decoding the source once, and encoding clips from ready frames."""
    planned, shutter_deg = islice(plan_paths(truth, 100, [1]), 4), Settings().shutter_deg
    clips = {work / f"render-{k}.mp4": replace(path, shutter_deg=shutter_deg) for k, path in enumerate(planned)}
    camera, stop = truth.camera.at(0), max(path.stop for path in clips.values())
    ready = {
        file: [
            blurred(view_of(frame.planes, camera, path.camera.at(k), path.R_view_source[k]), streaks_px(path)[k])
            for k, frame in enumerate(Reader(Video(video)).frames(path.start, path.stop))
        ]
        for file, path in clips.items()
    }

    def floor() -> None:
        sum(1 for _ in Reader(Video(video)).frames(0, stop))
        for file, path in clips.items():
            with encoder(file, path.camera.size, truth.time_s[path.start : path.stop]) as write:
                for planes in ready[file]:
                    write(planes)

    a, b = seconds(lambda: render(Reader(Video(video)).frames, camera, truth.time_s, clips), 3), seconds(floor, 3)
    return [title, f"{a:.2f} s", f"{b:.2f} s", f"{a / b:.2f}"]


def perception(data: Path, threads: int) -> None:
    """Time perception against DETR in torch on every frame, with BlazePose in LiteRT on each confident box."""
    video, (detector, pose) = data / "pets09" / "vtest.avi", portable()
    truth, found = pets_truth(data / "pets09").frames(PETS_TEST.start, PETS_TEST.stop), survey(Video(video))
    interpreter = Interpreter(str(pose.weights()), num_threads=threads)
    interpreter.allocate_tensors()
    outputs = {output["name"]: output["index"] for output in interpreter.get_output_details()}

    def lite(batch: np.ndarray) -> list[np.ndarray]:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], batch)
        interpreter.invoke()
        return [interpreter.get_tensor(outputs[name]) for name in BlazePose.OUTPUTS]

    detr, blaze = (
        Detr(detector, threads, runtime.on_torch(Detr.module(detector), "cpu")),
        BlazePose(pose, threads, lite),
    )
    blaze.mirror, camera = False, viewing_camera(found.size, panoramic=False)
    results: dict[str, np.ndarray] = {}

    def stock() -> None:
        rows = []
        for k, frame in enumerate(Reader(Video(video), threads).frames(PETS_TEST.start, PETS_TEST.stop)):
            for box in detr(frame.rgb).confident().box_xyxy:
                look(frame.rgb, aim_at(box, camera, blaze), camera, blaze)
                rows.append([k, *box])
        results["stock"] = np.array(rows)

    def ours() -> None:
        seen = perceive_shot(video, found, PETS_TEST, threads)
        results["ours"] = np.column_stack([seen.frame, seen.box_xyxy])

    load_detector(detector, threads), load_estimator(pose, threads)
    a, b, frames = seconds(ours), seconds(stock), len(truth.time_s)
    recalls = [
        tracking_scores(truth, Labels(truth.time_s, r[:, 0].astype(int), np.arange(len(r)), box_xyxy=r[:, 1:]))[
            "recall"
        ]
        for r in (results["ours"], results["stock"])
    ]
    rows = [["Per frame", f"{1000 * a / frames:.0f} ms", f"{1000 * b / frames:.0f} ms", f"{b / a:.1f}"]]
    print_table(
        ["Perception on PETS", "DynaCam", "Stock runtimes", "Times faster"],
        [*rows, ["Recall", *(f"{r:.3f}" for r in recalls), ""]],
    )


def main() -> None:
    args = arguments(__doc__, ["projection", "render", "perception"])
    args.work.mkdir(parents=True, exist_ok=True)
    print_machine()
    use_threads(1)
    street, panorama = (
        synthetic_case(layout, 9, args.data, args.work, frames=200) for layout in ("street", "panorama")
    )
    if "projection" in args.only:
        projection(args.work)
    if "render" in args.only:
        pets = pets_truth(args.data / "pets09").with_arrays(distortion=None)
        sources = [
            ("PETS, 768×576", args.data / "pets09" / "vtest.avi", pets),
            ("Synthetic, 1280×720", street.video, street.truth),
            ("Synthetic panorama, 3072×1536", panorama.video, panorama.truth),
        ]
        print_table(
            ["Four 100-frame clips", "Render stage", "Decoding and encoding", "Ratio"],
            [render_row(*source, args.work) for source in sources],
        )
    if "perception" in args.only:
        use_threads(os.cpu_count() or 1)
        perception(args.data, os.cpu_count() or 1)


if __name__ == "__main__":
    main()
