"""List the models that DynaCam can run, and choose those that a build uses. Nothing heavy is imported here."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import sha256_of
from dynacam.pipeline.models.downloads import HubRefusal, WheelFile, from_hub

Role = Literal["detector", "pose"]
ModelSet = Literal["auto", "paper", "portable"]

BLAZEPOSE_FILE = WheelFile(
    "mediapipe==0.10.14",
    "mediapipe/modules/pose_landmark/pose_landmark_full.tflite",
    "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
)
_TRANSFORMERS_FILES = ("config.json", "model.safetensors")


@dataclass(frozen=True)
class Model:
    """A pretrained model, and where its weights come from."""

    name: str
    family: str
    """Which adapter runs it."""
    sha256: str = ""
    repo: str | None = None
    files: tuple[str, ...] = ()
    """The files to fetch from the hub's repository. The last holds the weights."""
    path: Path | None = None
    """The user's own weights."""

    def weights(self) -> Path:
        """Return the path of the weights, downloading them if need be."""
        if self.path is not None:
            return self.path
        return BLAZEPOSE_FILE.fetch() if self.repo is None else [from_hub(self.repo, f) for f in self.files][-1]

    def record(self) -> dict[str, Any]:
        """Return what a dataset records about the model, which includes no local path."""
        return {key: value for key, value in asdict(self).items() if key in ("name", "family", "sha256", "repo")}


def _vitpose(name: str) -> Model:
    return Model(name, "vitpose", repo=f"usyd-community/{name}", files=_TRANSFORMERS_FILES)


_VITPOSES = [f"vitpose-{size}" for size in ("plus-small", "plus-base", "plus-large", "plus-huge", "base-simple")]
_KNOWN: dict[Role, list[Model]] = {
    "detector": [
        Model(
            "yolox-s",
            "yolo",
            "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
            "opencv/object_detection_yolox",
            ("object_detection_yolox_2022nov.onnx",),
        ),
        Model("detr-resnet-50", "detr", repo="facebook/detr-resnet-50", files=_TRANSFORMERS_FILES),
    ],
    "pose": [*map(_vitpose, _VITPOSES), Model("blazepose-full", "blazepose", BLAZEPOSE_FILE.sha256)],
}
_SETS: dict[str, dict[Role, str]] = {
    "paper": {"detector": "yolox-s", "pose": "vitpose-plus-small"},
    "portable": {"detector": "detr-resnet-50", "pose": "blazepose-full"},
}


def known_names(role: Role) -> list[str]:
    return [model.name for model in _KNOWN[role]]


def candidates(role: Role, model_set: ModelSet) -> list[Model]:
    """List the models that may fill a role, in the order in which they are tried."""
    names = [names[role] for name, names in _SETS.items() if model_set in ("auto", name)]
    return [_KNOWN[role][known_names(role).index(name)] for name in names]


def _by_path(role: Role, path: Path) -> Model:
    """Describe the user's own weights, or say why they cannot be used."""
    if role == "pose" and (path / _TRANSFORMERS_FILES[-1]).is_file():
        return Model(
            path.name, "vitpose", sha256_of(path / _TRANSFORMERS_FILES[-1]), path=path / _TRANSFORMERS_FILES[-1]
        )
    if role == "detector" and path.is_file() and path.suffix.lower() == ".onnx":
        return Model(path.stem, "yolo", sha256_of(path), path=path)
    if path.suffix.lower() in (".pt", ".pth"):
        advice = "for an Ultralytics model, run `yolo export model=FILE format=onnx` and give the result"
        raise InputError(f"{role}: {path} is a pickle, which could run code, so it is not loaded; {advice}")
    wanted = "a YOLOX or Ultralytics .onnx file" if role == "detector" else "a ViTPose folder with model.safetensors"
    raise InputError(f"{role}: {path} is neither {wanted} nor one of {', '.join(known_names(role))}")


def _by_name(role: Role, name: str, recorded: dict[str, Any]) -> Model:
    """Return a known model with its hash: the recorded one if it has been used before, or else that of its weights."""
    model = _KNOWN[role][known_names(role).index(name)]
    if recorded.get("name") == name:
        return replace(model, sha256=recorded["sha256"])
    found = sha256_of(model.weights())
    if model.sha256 not in ("", found):
        raise InputError(f"{name}: the downloaded weights have sha256 {found}, not the pinned {model.sha256}")
    return replace(model, sha256=found)


def choose(role: Role, model_set: ModelSet, given: str | None, recorded: dict[str, Any]) -> Model:
    """Choose the model for a role. `given` is the user's name or path, and `recorded` is what the dataset last used.

    `given` comes first, then a named set, then `recorded`. Otherwise the paper's model is used, or the portable one if
    the hub refuses it.
    """
    if given is not None:
        return _by_name(role, given, recorded) if given in known_names(role) else _by_path(role, Path(given))
    if model_set != "auto":
        try:
            return _by_name(role, _SETS[model_set][role], recorded)
        except HubRefusal as refusal:
            raise InputError(f"{refusal}; use --models portable, or give the weights by path") from refusal
    if recorded and recorded["name"] not in known_names(role):
        raise InputError(
            f"this dataset was labelled with the {role} {recorded['name']}; name it again, or pass --models"
        )
    if recorded:
        return _by_name(role, recorded["name"], recorded)
    try:
        return _by_name(role, _SETS["paper"][role], recorded)
    except HubRefusal:
        return _by_name(role, _SETS["portable"][role], recorded)
