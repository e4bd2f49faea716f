"""How time and memory grow with length, crowd and sources, and where a whole build's time goes. For docs/speed.md."""

import multiprocessing
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from measuring import arguments, build_in_process, print_machine, print_table

from dynacam.pipeline import Labels, load_body
from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.dataset.folder import DatasetFolder
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.settings.fields import Manifest
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.synth.outfit import dress
from dynacam.pipeline.synth.raycast import Renderer
from dynacam.pipeline.synth.staging import Material, compose
from dynacam.pipeline.video.decode import Video, decode
from dynacam.pipeline.video.encode import encoder

BIN = Path(sys.executable).parent
# By the innermost function that matches.
PARTS = {
    "Loading models": r"compile_model|read_model|read_graph",
    "Model inference": r"openvino/|_run_regressor \(",
    "Decoding": r"_whole \(|_of_file \(|(rgb|thumbnail|to_planes) \(.*video/frames",
    "Encoding": r"video/encode",
    "Imports": r"importlib",
    "Prefect": r"prefect/|uvicorn/|sqlalchemy/|asyncio/",
    "Fitting": r"fitting/(lift_people|solve|judge|paper)",
    "Crops and tracking": r"perception/(perceive|pose)",
    "Warping": r"clips/render",
    "Survey": r"video/survey",
}


def saved(path: Path, images: Iterable[np.ndarray], size: tuple[int, int], count: int) -> Path:
    if not path.exists():
        with encoder(path, size, np.arange(count) / 30, crf=20) as write:
            for image in islice(images, count):
                write(image)
    return path


def repeated(layout: str, size: tuple[int, int], frames: int, work: Path) -> Path:
    """Make a long video by playing two seconds of a scene back and forth."""
    if not (video := work / f"{layout}.mp4").exists():
        film(Take(layout, 0, seed=31, frames=60), video)
    images = list(decode(Video(video)))
    return saved(
        work / f"{layout}-{frames}.mp4", (f.thumbnail(size) for f in cycle(images + images[::-1])), size, frames
    )


def crowd(people: int, work: Path) -> Path:
    """Film walkers on a grid, each heading their own way."""
    body, time_s = load_body(), np.arange(60) / 30
    scene = compose("plaza", 0, time_s, Material(), body, rng := np.random.default_rng(32))
    walker, actors = scene.actors[0], []
    for k in range(people):
        depth_m = 13 + 3.5 * (k // 8)
        motion = walker.motion.turned(rotations.from_angles(rng.uniform(0, 2 * np.pi), 0))
        place = np.array([(k % 8 - 3.5 + k // 8 % 2 / 2) * depth_m / 11, 0, depth_m])
        root = motion.root_m + (place - motion.root_m[30]) * [1, 0, 1]
        actors.append(replace(walker, motion=replace(motion, root_m=root), outfit=dress(body, rng)))
    images = (image for image, _ in Renderer(replace(scene, actors=actors), body).frames())
    return saved(work / f"crowd-of-{people}.mp4", images, scene.camera.size, 60)


def growth(name: str, work: Path) -> list[str]:
    """Time a usual and a large source on one thread, with the models loaded. A longer source gets more clips."""
    if name == "Crowd":
        videos = [crowd(people, work) for people in (4, 40)]
    else:
        shape = ("street", (1280, 720), 120) if name == "Length" else ("panorama", (5760, 2880), 30)
        videos = [repeated(*shape[:2], shape[2] * times, work) for times in (1, 10)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return [name, *fresh.submit(_measured, videos, name == "Crowd").result()]


def _measured(videos: list[Path], per_row: bool) -> list[str]:
    found = []
    for video, times in ((videos[0], 1), (videos[0], 1), (videos[1], 1 if per_row else 10)):
        with tempfile.TemporaryDirectory() as folder:
            dataset, start = DatasetFolder(Path(folder)), time.perf_counter()
            manifest = Manifest.model_validate({"models": "portable", "clips": times, "sources": [video]})
            name = build_in_process(manifest, dataset)[0]
            spent, labels = time.perf_counter() - start, Labels.load(dataset.source_labels(name))
        units = len(labels) if per_row else len(labels.time_s)
        found.append((units, 1000 * spent / units))
    # getrusage would count the parent's peak as well.
    peak_gb = int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text(encoding="utf-8"))[0]) / 1e6
    unit = "row" if per_row else "frame"
    cells = [f"{ms:.0f} ms per {unit}, of {units}" for units, ms in found[1:]]
    return [*cells, f"{found[2][1] / found[1][1]:.2f}", f"{peak_gb:.1f} GB"]


def _pieces(data: Path, work: Path) -> list[Path]:
    """Cut twenty videos of 40 frames out of real footage."""
    names = ["videos/intel_one_by_one.mp4", "pets09/vtest.avi", *(f"pose2sim/cam0{k}.mp4" for k in range(1, 5))]
    starts = [
        (0, 45),
        (0, 190),
        *((1, 400 + 39 * k) for k in range(10)),
        *((2 + k // 2, 50 * (k % 2)) for k in range(8)),
    ]
    for k, (name, start) in enumerate(starts):
        if not (path := work / f"piece-{k}.mp4").exists():
            frames = list(islice(decode(Video(data / names[name])), start, start + 40))
            with encoder(path, frames[0].rgb.shape[1::-1], np.array([frame.time_s for frame in frames])) as write:
                for frame in frames:
                    write(frame.planes)
    return [work / f"piece-{k}.mp4" for k in range(len(starts))]


def _build(videos: list[Path], work: Path) -> list[object]:
    """Sample a whole build with py-spy, and share its time out among its parts."""
    shutil.rmtree(out := work / "built", ignore_errors=True)
    spy = [BIN / "py-spy", "record", "--subprocesses", "--nonblocking", "-r", "25", "-f", "raw", "-o", work / "stacks"]
    command = [*spy, "--", BIN / "dynacam", "build", *videos, "--out", out, "--models", "portable"]
    before, start = np.array(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(list(map(str, command)), capture_output=True, check=False)
    wall_s = time.perf_counter() - start
    busy = (np.array(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before).sum() / wall_s / available_cores()
    shares: Counter[str] = Counter()
    for line in (work / "stacks").read_text(encoding="utf-8").splitlines():
        stack, count = line.rsplit(" ", 1)
        found = (name for call in stack.split(";")[::-1] for name, sign in PARTS.items() if re.search(sign, call))
        shares["Imports" if "_find_and_load" in stack else next(found, "The rest")] += int(count)
    parts = [f"{shares[name] / shares.total():.0%}" for name in [*PARTS, "The rest"]]
    needed = sum(shares[name] for name in ("Model inference", "Decoding", "Encoding")) / shares.total()
    return [f"{wall_s:.0f} s", f"{wall_s / len(videos):.1f} s", f"{busy:.0%}", f"{needed:.0%}", *parts]


def sources(data: Path, work: Path) -> None:
    pieces = _pieces(data, work)
    whole = [
        data / "videos" / "intel_one_by_one.mp4",
        data / "pets09" / "vtest.avi",
        *sorted(data.glob("pose2sim/*.mp4")),
    ]
    columns = {"2 pieces": [pieces[2], pieces[12]], "20 pieces": pieces, "6 whole videos": whole}
    names = ["Time", "Per source", "Cores busy", "Inference, decoding and encoding", *PARTS, "The rest"]
    print_table(["", *columns], list(zip(names, *(_build(videos, work) for videos in columns.values()), strict=True)))


def main() -> None:
    args = arguments(__doc__, ["growth", "sources"], "out/scale")
    args.work.mkdir(parents=True, exist_ok=True)
    print_machine()
    if "growth" in args.only:
        with ProcessPoolExecutor(min(available_cores(), 3), multiprocessing.get_context("spawn")) as pool:
            rows = list(pool.map(growth, ["Length of a 5.7K panorama", "Length", "Crowd"], [args.work] * 3))
        print_table(["Ten times the", "Usual", "Large", "Ratio", "Peak memory"], rows)
    if "sources" in args.only:
        sources(args.data, args.work)


if __name__ == "__main__":
    main()
