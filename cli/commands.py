"""What each command does with its arguments."""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from dynacam import flows
from dynacam.cli.report import report
from dynacam.pipeline.building.synthetic import SynthSettings
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.settings.fields import Manifest, Settings, Source
from dynacam.pipeline.settings.manifest import SUFFIXES, explain, init_manifest, read_manifest


def _given(args: Namespace, model: type[BaseModel]) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name in model.model_fields and value is not None}


def _checked[Model: BaseModel](model: type[Model], values: dict[str, Any]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        location, message = explain(error)
        name = next((step for step in reversed(location) if isinstance(step, str)), "path")
        flag = (
            ""
            if name in ("path", "sources")
            else f"--{name.removesuffix('_deg').removesuffix('_m').replace('_', '-')}: "
        )
        raise InputError(flag + message) from error


def _manifest(args: Namespace) -> Manifest:
    """Options outrank the manifest's own top-level settings, and fill in what its sources leave open."""
    for_sources = {name: value for name, value in _given(args, Source).items() if name not in Settings.model_fields}
    values: dict[str, Any] = {"sources": [{"path": path} for path in args.inputs]}
    if any(path.suffix.lower() in SUFFIXES for path in args.inputs):
        if len(args.inputs) > 1:
            raise InputError("give one manifest, or videos and folders, but not both")
        values = read_manifest(args.inputs[0]).model_dump(exclude_defaults=True)
    if args.models is not None:
        values |= {"detector": None, "pose": None}
    values["sources"] = [for_sources | ({"fov_deg": None} if "intrinsics" in s else {}) | s for s in values["sources"]]
    return _checked(Manifest, values | _given(args, Settings))


def _dry_run(manifest: Manifest, out: Path) -> int:
    from dynacam.pipeline.building.forecast import forecast, wall_seconds
    from dynacam.pipeline.cores import available_cores

    found = forecast(manifest, out)
    stale = [each for each in found if each.reasons]
    for each in stale:
        print(f"{each.video}: {'; '.join(each.reasons)}")
    minutes, size_mb = wall_seconds(found, available_cores()) / 60, sum(each.size_bytes for each in stale) / 1e6
    cost = f": roughly {minutes:.1f} minutes on this machine's {available_cores()} cores, and {size_mb:.0f} MB"
    print(f"{len(stale)} of {len(found)} videos would be built" + cost * bool(stale))
    return 0


def build(args: Namespace) -> int:
    if args.dry_run:
        return _dry_run(_manifest(args), args.out)
    say = partial(print, flush=True)
    return report(flows.build(_manifest(args), args.out, args.workers, args.prune, say, args.cluster), args.out)


def synth(args: Namespace) -> int:
    settings = _checked(SynthSettings, _given(args, SynthSettings))
    if settings.scenes + settings.travelling == 0:
        raise InputError("there is nothing to render: --scenes and --travelling are both 0")
    return report(flows.synth(settings, args.out, args.workers, args.prune, args.cluster), args.out)


def init(args: Namespace) -> int:
    path: Path = args.out or args.folder / "manifest.yaml"
    print(f"{path} lists {init_manifest(args.folder, path)} sources. Edit it, then: dynacam build {path} --out DIR")
    return 0


def demo(args: Namespace) -> int:
    from dynacam.cli.demo import demo

    return demo(args.out, args.workers)
