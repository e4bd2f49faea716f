"""Train on Accelerate. A step depends only on the settings, the data and its number, so a resumed run is exact."""

import math
import time
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import send_to_device
from torch.utils.data import DataLoader

from dynacam.pipeline.body.model import load_body
from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import claim_folder
from dynacam.trace_model import weights
from dynacam.trace_model.data.dataset import ClipDataset
from dynacam.trace_model.data.sample import Sample
from dynacam.trace_model.hardware import precision
from dynacam.trace_model.losses.objective import Objective
from dynacam.trace_model.monitor import LOG_FILE, Monitor
from dynacam.trace_model.network.trace import Trace
from dynacam.trace_model.settings import Preset, Stage

Validate = Callable[[Trace], dict[str, float | None]]
STATE_FILE = "state.safetensors"
_WARM_UP_STEPS = 100
_SETTLED_RATE = 0.15
"""Of a stage's rate, for the heads that an earlier stage has already trained."""


@dataclass(frozen=True)
class Training:
    datasets: tuple[Path, ...]
    preset: Preset
    seed: int = 0
    fresh: bool = True
    split: str | None = "train"
    shares: tuple[float, ...] | None = None
    augment: bool = True
    smpl: Path | None = None
    backbone: Path | None = None
    flow: Path | None = None
    start_from: Path | None = None
    """A checkpoint whose weights replace the pretrained ones, wherever they fit."""
    loaders: int | None = None
    save_every_s: float = 60.0
    validations: int = 4


def _schedule(preset: Preset, total: int) -> list[tuple[Stage, range]]:
    shares = torch.tensor([0, *(stage.share for stage in preset.stages)]).cumsum(0)
    ends = (shares / shares[-1] * total).round().int().tolist()
    return [(stage, range(a, b)) for stage, a, b in zip(preset.stages, ends, ends[1:], strict=False)]


def _rate(preset: Preset, stage: Stage, steps: range, step: int) -> float:
    done = step - steps.start
    if not preset.cosine_decay:
        return stage.rate
    warm = min((done + 1) / min(_WARM_UP_STEPS, len(steps) / 10 + 1), 1)
    return stage.rate * warm * (0.51 + 0.49 * math.cos(math.pi * done / len(steps)))


def _batches(data: ClipDataset, stage: Stage, steps: range, job: Training, team: Accelerator) -> Iterator[Sample]:
    data = copy(data)
    data.frames, data.gaps_s = stage.frames, stage.gaps_s
    firsts = ((step * team.num_processes + team.process_index) << 12 for step in steps)
    spare = available_cores() // team.num_processes - 1 if team.device.type != "cpu" else 0
    loader = DataLoader(
        data,
        batch_sampler=[list(range(first, first + stage.batch)) for first in firsts],
        num_workers=min(spare, 8) if job.loaders is None else job.loaders,
    )
    return (send_to_device(batch, team.device) for batch in loader)


def _optimiser(network: Trace) -> torch.optim.Optimizer:
    temporal = [part for part in (network.propagation, network.motion, network.world) if part is not None]
    late = {id(p) for part in temporal for p in part.parameters()}
    trainable = [p for p in network.parameters() if p.requires_grad]
    groups = [{"params": [p for p in trainable if (id(p) in late) == is_late]} for is_late in (False, True)]
    return torch.optim.AdamW(groups, weight_decay=0.02, betas=(0.9, 0.99), fused=True)


def _save(out: Path, network: Trace, optimiser: torch.optim.Optimizer, facts: dict[str, Any]) -> None:
    state = optimiser.state_dict()["state"]
    moments = {f"optimiser/{k}/{name}": t for k, entry in state.items() for name, t in entry.items()}
    weights.save(out / STATE_FILE, network.state_dict() | moments, facts)
    weights.save(out / weights.MODEL_FILE, network.state_dict(), facts)


def _begin(job: Training, out: Path, network: Trace, optimiser: torch.optim.Optimizer, facts: dict[str, Any]) -> int:
    """Load what the run starts or goes on from. Gives the number of steps already taken."""
    if (out / STATE_FILE).exists():
        tensors, earlier = weights.read(out / STATE_FILE)
        if changed := [name for name, value in facts.items() if earlier.get(name) != value]:
            raise InputError(
                f"{out} holds a run with another {changed[0]}; repeat its command, or choose another --out"
            )
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key in [key for key in tensors if key.startswith("optimiser/")]:
            _, index, name = key.split("/")
            state.setdefault(int(index), {})[name] = tensors.pop(key)
        network.load_state_dict(tensors)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return int(earlier["step"])
    if (out / weights.MODEL_FILE).exists():
        raise InputError(f"{out} holds a model but no {STATE_FILE} to go on from; choose another --out")
    if job.start_from is None:
        weights.load_backbones(network, job.backbone, job.flow)
        return 0
    tensors, own = weights.read(weights.checkpoint_file(job.start_from))[0], network.state_dict()
    fitting = {name: t for name, t in tensors.items() if name in own and own[name].shape == t.shape}
    if any(name.startswith(("backbone.", "flow.")) and name not in fitting for name in own):
        raise InputError(f"{job.start_from} lacks this preset's backbones")
    network.load_state_dict(fitting, strict=False)
    return 0


def claim_run(out: Path) -> None:
    """The log marks a folder as a run's."""
    claim_folder(out, LOG_FILE)
    out.mkdir(parents=True, exist_ok=True)
    (out / LOG_FILE).touch()


def train(job: Training, out: Path, validate: Validate | None = None, say: Callable[[str], None] = print) -> None:
    """Run it again to go on from the last saved step. Under `torchrun`, all processes call it."""
    preset, body = job.preset, load_body(job.smpl)
    preset = preset.model_copy(update={"architecture": preset.architecture.model_copy(update={"body": body.name})})
    team = Accelerator(
        cpu=not torch.cuda.is_available(),
        mixed_precision=precision(),
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    data = ClipDataset(
        job.datasets,
        job.split,
        job.fresh,
        preset.architecture.canvas,
        augment=job.augment,
        shares=job.shares,
        seed=job.seed,
        smpl=job.smpl,
    )
    total = preset.steps or max(preset.epochs * len(data) // (preset.stages[0].batch * team.num_processes), 1)
    facts = {
        "preset": preset.model_dump(mode="json"),
        "seed": job.seed,
        "set of data": data.hashes,
        "way of sampling": [job.fresh, job.split, job.shares and list(job.shares), job.augment],
        "number of processes": team.num_processes,
    }
    claim_folder(out, LOG_FILE)
    torch.manual_seed(job.seed)
    network = Trace(preset.architecture).to(team.device)
    optimiser = _optimiser(network)
    done = _begin(job, out, network, optimiser, facts)
    with team.local_main_process_first():
        data.prepare()
    objective, optimiser = team.prepare(Objective(network, preset, body), optimiser)
    monitor = Monitor(out, done, total, say) if team.is_main_process else None

    saved_at, settled = time.monotonic(), False
    for stage, steps in _schedule(preset, total):
        network.train_backbone, network.temporal = stage.train_backbone, stage.temporal
        left = range(max(done, steps.start), steps.stop)
        asked_at = time.monotonic()
        for step, batch in zip(left, _batches(data, stage, left, job, team), strict=True):
            loaded_at, rate = time.monotonic(), _rate(preset, stage, steps, step)
            torch.manual_seed(hash((job.seed, step, team.process_index)))
            for group, share in zip(optimiser.param_groups, (_SETTLED_RATE if settled else 1, 1), strict=True):
                group["lr"] = rate * share
            loss, terms = objective.train()(batch)
            team.backward(loss)
            size = team.clip_grad_norm_(network.parameters(), 1000.0)
            if size is not None and (size.isfinite() or team.scaler is not None):
                optimiser.step()
            optimiser.zero_grad()
            if monitor is not None:
                times = {"loader_s": loaded_at - asked_at, "network_s": time.monotonic() - loaded_at}
                monitor.step(step + 1, {"loss": loss.item(), **{k: v.item() for k, v in terms.items()}, **times})
                check = (step + 1) * job.validations // total > step * job.validations // total
                if check:
                    monitor.check(step + 1, network, batch, body, validate(network) if validate else {})
                if check or step + 1 == steps.stop or time.monotonic() > saved_at + job.save_every_s:
                    _save(out, network, optimiser, facts | {"step": step + 1})
                    saved_at = time.monotonic()
            asked_at = time.monotonic()
        settled = not stage.temporal
    team.wait_for_everyone()
    team.end_training()
