"""Save and load checkpoints, and load the pretrained weights that training starts from."""

import json
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from dynacam.pipeline import pickles
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import atomic
from dynacam.pipeline.models.downloads import HubRefusal, from_hub
from dynacam.trace_model.network.flow import Raft
from dynacam.trace_model.network.trace import Trace
from dynacam.trace_model.settings import Architecture

SHIPPED = Path(__file__).parent / "assets" / "small.safetensors"
MODEL_FILE = "model.safetensors"


def save(path: Path, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
    """Write a checkpoint atomically, with `facts` as JSON in its metadata."""
    with atomic(path) as scratch:
        save_file({name: t.contiguous() for name, t in tensors.items()}, scratch, {"dynacam": json.dumps(facts)})


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return a checkpoint's tensors and facts."""
    try:
        with safe_open(path, "pt") as file:
            return load_file(path), json.loads((file.metadata() or {})["dynacam"])
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a checkpoint of `dynacam train`: {error}") from error


def checkpoint_file(checkpoint: Path | None) -> Path:
    """Return the model file of a run's folder, or the given file, or by default the shipped `small` model."""
    return SHIPPED if checkpoint is None else checkpoint / MODEL_FILE if checkpoint.is_dir() else checkpoint


def load_network(checkpoint: Path | None = None) -> Trace:
    """Build the network that a checkpoint describes, with its weights, in evaluation mode."""
    tensors, facts = read(path := checkpoint_file(checkpoint))
    try:
        network = Trace(Architecture.model_validate(facts["preset"]["architecture"]))
        network.load_state_dict(tensors)
    except (KeyError, ValidationError, RuntimeError) as error:
        raise InputError(f"{path} does not hold this version's network: {str(error).splitlines()[0]}") from error
    return network.eval()


def _load_matching(module: nn.Module, path: Path) -> str:
    """Load the module's weights from a file that may store them under any prefix, and return that prefix."""
    try:
        stored: Any = load_file(path) if path.suffix == ".safetensors" else pickles.load(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} cannot be read as plain weights: {str(error).splitlines()[0]}") from error
    stored = stored.get("state_dict", stored)
    wanted = {name: t.shape for name, t in module.state_dict().items() if not name.endswith("num_batches_tracked")}
    first = next(iter(wanted))
    for prefix in (name.removesuffix(first) for name in stored if name.endswith(first)):
        if all(getattr(stored.get(prefix + name), "shape", None) == shape for name, shape in wanted.items()):
            module.load_state_dict(
                {name: torch.asarray(stored[prefix + name], copy=True) for name in wanted}, strict=False
            )
            return str(prefix)
    raise InputError(f"{path} does not hold the weights of this preset's backbone")


def load_backbones(network: Trace, image_weights: Path | None, flow_weights: Path | None) -> None:
    """Load pretrained image and flow backbones from the given files, or download them.

    Backbones are frozen for part of the training, so missing weights are an error.
    """
    backbone = network.backbone
    try:
        prefix = _load_matching(backbone.trunk, image_weights or from_hub(backbone.hub_repo, "model.safetensors"))
    except HubRefusal as error:
        raise InputError(f"{error}. Random weights will not be frozen: give --backbone FILE") from error
    if prefix.endswith("backbone."):
        # BEV's backbone learnt on pixels from −1 to 1.
        backbone.mean.fill_(127.5)
        backbone.spread.fill_(127.5)
    if isinstance(network.flow, Raft):
        if flow_weights is not None:
            _load_matching(network.flow.trunk, flow_weights)
            return
        from torchvision.models.optical_flow import Raft_Large_Weights

        try:
            stored = Raft_Large_Weights.DEFAULT.get_state_dict(check_hash=True, weights_only=True)
        except OSError as error:
            raise InputError(f"RAFT's weights cannot be fetched ({error}): give --flow FILE") from error
        network.flow.trunk.load_state_dict(stored)
