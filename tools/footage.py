"""Label the same pictures in every awkward form, and compare with the clean file's labels. For docs/footage.md."""

from itertools import islice
from pathlib import Path

import numpy as np
from measuring import PETS_TEST, arguments, print_machine, print_table

from dynacam import flows
from dynacam.benchmark.real_truth import lens_of, pets_truth
from dynacam.pipeline import Labels, open_dataset
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.settings.fields import Manifest, Source
from dynacam.pipeline.synth import awkward
from dynacam.pipeline.synth.footage import Take, film
from dynacam.pipeline.video.decode import Video, decode

TILTS_DEG = {"tilted by 10°": (8, 6), "tilted by 25°": (20, 15), "tilted by 45°": (-35, 30)}
"""The pitch and roll of each tilted panorama."""


def tilted(pitch_deg: float, roll_deg: float) -> awkward.Variant:
    step = "v360", f"e:e:pitch={pitch_deg}:roll={roll_deg}:interp=cubic"
    return awkward.saved("tilted.mp4", lambda images: awkward.filtered(images, step))


def gaps(clean: Labels, other: Labels, tilt_deg: tuple[float, float]) -> list[str]:
    """Compare each accepted row of the clean file with the other's row that lies in the nearest direction."""
    R = rotations.from_angles(0, *np.radians(tilt_deg))
    a, b = (labels.rows(labels.usable) for labels in (clean, other))
    ours, theirs = a["joints_world"], b["joints_world"] @ R
    apart = np.linalg.norm(rotations.unit(ours[:, None, 0]) - rotations.unit(theirs[:, 0]), axis=-1)
    apart = np.where(a.frame[:, None] == b.frame, apart * np.linalg.norm(ours[:, :1], axis=-1), np.inf)
    found = apart.min(1) < 0.3
    miss = theirs[apart.argmin(1)][found] - ours[found]
    people = a.person_id[found]
    drift = np.concatenate([miss[people == k, 0] - miss[people == k, 0].mean(0) for k in np.unique(people)])
    path_mm, place_mm, pose_mm = (
        1000 * np.linalg.norm(v, axis=-1).mean() for v in (drift, miss[:, 0], miss - miss[:, :1])
    )
    return [f"{found.mean():.0%}", *(f"{value:.0f}" for value in (place_mm, path_mm, pose_mm))]


def compare(
    work: Path, images: awkward.Images, fps: int, variants: dict[str, awkward.Variant], **known: object
) -> None:
    sources = []
    for k, save in enumerate([awkward.saved("clean.mp4"), *variants.values()]):
        if not (folder := work / f"v{k}").exists():
            folder.mkdir(parents=True)
            save(folder, images, fps)
        path = next(folder.iterdir())
        sources.append(
            Source.model_validate({"path": path, "id": f"v{k}", "fps": fps if path.is_dir() else None, **known})
        )
    flows.build(Manifest(models="portable", clips=1, sources=sources), work / "data")
    clean, *others = (open_dataset(work / "data").source(str(source.id)) for source in sources)
    rows = [
        [name, *gaps(clean, other, TILTS_DEG.get(name, (0, 0)))] for name, other in zip(variants, others, strict=True)
    ]
    print_table(["Form", "Rows found", "Place, mm", "Path, mm", "Joints, mm"], rows)


def main() -> None:
    args = arguments(__doc__, ["flat", "panorama"], "out/footage")
    print_machine()
    if "flat" in args.only:
        frames = islice(decode(Video(args.data / "pets09" / "vtest.avi")), PETS_TEST.start + 200, PETS_TEST.start + 230)
        lens = lens_of(pets_truth(args.data / "pets09")).intrinsics
        assert lens is not None
        fov_deg = float(np.degrees(2 * np.arctan(384 / lens.fx)))
        compare(args.work / "flat", [frame.rgb for frame in frames], 10, awkward.FLAT, fov_deg=fov_deg)
    if "panorama" in args.only:
        if not (video := args.work / "panorama.mp4").exists():
            film(Take("panorama", 0, seed=21, frames=30, fps=15), video)
        variants = awkward.PANORAMIC | {name: tilted(*angles) for name, angles in TILTS_DEG.items()}
        compare(args.work / "panorama", [frame.rgb for frame in decode(Video(video))], 15, variants)


if __name__ == "__main__":
    main()
