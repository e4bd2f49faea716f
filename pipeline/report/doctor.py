"""What a build would use on this machine, and what is missing. No weights are downloaded."""

import shutil
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.models.catalog import BLAZEPOSE_FILE, Model, ModelSet, candidates
from dynacam.pipeline.models.downloads import HubRefusal, cache_dir, is_cached

Line = tuple[bool, str]
"""Whether all is well, and what was found."""


def _state(model: Model) -> str:
    cached = (
        BLAZEPOSE_FILE.path.exists() if model.repo is None else all([is_cached(model.repo, f) for f in model.files])
    )
    return "on this machine" if cached else "to be downloaded at first use"


def _model(role: str, options: list[Model]) -> Line:
    passed: list[str] = []
    for model in options:
        try:
            return True, f"{role}: {model.name}, {_state(model)}" + "".join(passed)
        except HubRefusal:
            passed.append(f" (the hub refuses {model.name})")
        except InputError as error:
            return False, f"{role}: {error}"
    return False, f"{role}: none{''.join(passed)}; use --models portable, or give weights by path"


def examine(models: ModelSet, smpl: Path | None) -> Iterator[Line]:
    for name, advice in (("cv2", "on a bare Linux server, install libgl1 and libglib2.0-0"), ("av", "reinstall it")):
        try:
            import_module(name)
        except ImportError as error:
            yield False, f"{name} does not load ({error}); {advice}"
    yield _model("detector", candidates("detector", models))
    yield _model("pose", candidates("pose", models))

    from dynacam.pipeline.body.model import load_body
    from dynacam.pipeline.cores import available_cores
    from dynacam.pipeline.perception.runtime import has_cuda

    try:
        yield True, f"body: {load_body(smpl).name}" + " (--smpl takes your own SMPL model)" * (smpl is None)
    except InputError as error:
        yield False, f"body: {error}"
    onnx = "" if find_spec("onnxruntime") else "; ONNX detectors stay on the CPU without the cuda extra"
    yield True, f"device: a CUDA GPU{onnx}" if has_cuda() else f"device: {available_cores()} CPU cores"
    folder = next(path for path in (cache_dir().absolute(), *cache_dir().absolute().parents) if path.exists())
    free_gb = shutil.disk_usage(folder).free / 1e9
    yield free_gb > 1, f"cache: {cache_dir()}, with {free_gb:.0f} GB free"
