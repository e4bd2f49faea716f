"""Train the network with Accelerate.

A step depends only on the settings, the data and its number, so a resumed run equals an uninterrupted one.
"""

import math
import time
from collections.abc import Callable, Iterator
from copy import copy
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
from dynacam.trace_model.run_settings import Training
from dynacam.trace_model.settings import Preset, Stage

Validate = Callable[[Trace], dict[str, float | None]]
STATE_FILE = "state.safetensors"
_WARM_UP_STEPS = 100
_FINE_TUNING_SHARE = 0.15
"""Parts that an earlier stage has already trained get this share of the learning rate."""


def _schedule(preset: Preset, total: int) -> list[tuple[Stage, range]]:
    """Divide `total` steps among the preset's stages."""
    shares = torch.tensor([0, *(stage.share for stage in preset.stages)]).cumsum(0)
    ends = (shares / shares[-1] * total).round().int().tolist()
    return [(stage, range(a, b)) for stage, a, b in zip(preset.stages, ends, ends[1:], strict=False)]


def _learning_rate(preset: Preset, stage: Stage, steps: range, step: int) -> float:
    """Return a step's learning rate: constant, or with warm-up and cosine decay within each stage."""
    done = step - steps.start
    if not preset.cosine_decay:
        return stage.rate
    warm = min((done + 1) / min(_WARM_UP_STEPS, len(steps) / 10 + 1), 1)
    return stage.rate * warm * (0.51 + 0.49 * math.cos(math.pi * done / len(steps)))


def _batches(
    data: ClipDataset, stage: Stage, steps: range, job: Training, accelerator: Accelerator
) -> Iterator[Sample]:
    """Load this process's batch for each step. Sample indices follow from the step and the process alone."""
    data = copy(data)
    data.frames, data.gaps_s = stage.frames, stage.gaps_s
    firsts = ((step * accelerator.num_processes + accelerator.process_index) << 12 for step in steps)
    spare = available_cores() // accelerator.num_processes - 1 if accelerator.device.type != "cpu" else 0
    loader = DataLoader(
        data,
        batch_sampler=[list(range(first, first + stage.batch)) for first in firsts],
        num_workers=min(spare, 8) if job.loaders is None else job.loaders,
    )
    return (send_to_device(batch, accelerator.device) for batch in loader)


def _optimiser(network: Trace) -> torch.optim.Optimizer:
    """Create AdamW with two parameter groups: the single-frame parts, then the temporal ones."""
    temporal = [part for part in (network.propagation, network.motion, network.world) if part is not None]
    temporal_ids = {id(p) for part in temporal for p in part.parameters()}
    trainable = [p for p in network.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in trainable if (id(p) in temporal_ids) == is_temporal]} for is_temporal in (False, True)
    ]
    return torch.optim.AdamW(groups, weight_decay=0.02, betas=(0.9, 0.99), fused=True)


def _save(out: Path, network: Trace, optimiser: torch.optim.Optimizer, facts: dict[str, Any]) -> None:
    state = optimiser.state_dict()["state"]
    moments = {f"optimiser/{k}/{name}": t for k, entry in state.items() for name, t in entry.items()}
    weights.save(out / STATE_FILE, network.state_dict() | moments, facts)
    weights.save(out / weights.MODEL_FILE, network.state_dict(), facts)


def _resume_or_initialise(
    job: Training, out: Path, network: Trace, optimiser: torch.optim.Optimizer, facts: dict[str, Any]
) -> int:
    """Load the saved state of the run, or else its starting weights. Return the number of steps already taken."""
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
    """Mark `out` as a run's folder by creating its log. A folder that holds other files is refused."""
    claim_folder(out, LOG_FILE)
    out.mkdir(parents=True, exist_ok=True)
    (out / LOG_FILE).touch()


def train(job: Training, out: Path, validate: Validate | None = None, say: Callable[[str], None] = print) -> None:
    """Train into the folder `out`, resuming from its last saved step if there is one.

    Under `torchrun`, all processes call this.
    """
    preset, body = job.preset, load_body(job.smpl)
    preset = preset.model_copy(update={"architecture": preset.architecture.model_copy(update={"body": body.name})})
    accelerator = Accelerator(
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
    total = preset.steps or max(preset.epochs * len(data) // (preset.stages[0].batch * accelerator.num_processes), 1)
    facts = {
        "preset": preset.model_dump(mode="json"),
        "seed": job.seed,
        "set of data": data.hashes,
        "way of sampling": [job.fresh, job.split, job.shares and list(job.shares), job.augment],
        "number of processes": accelerator.num_processes,
    }
    claim_folder(out, LOG_FILE)
    torch.manual_seed(job.seed)
    network = Trace(preset.architecture).to(accelerator.device)
    optimiser = _optimiser(network)
    done = _resume_or_initialise(job, out, network, optimiser, facts)
    with accelerator.local_main_process_first():
        data.prepare()
    objective, optimiser = accelerator.prepare(Objective(network, preset, body), optimiser)
    monitor = Monitor(out, done, total, say) if accelerator.is_main_process else None

    saved_at, fine_tuning = time.monotonic(), False
    for stage, steps in _schedule(preset, total):
        network.train_backbone, network.temporal = stage.train_backbone, stage.temporal
        left = range(max(done, steps.start), steps.stop)
        asked_at = time.monotonic()
        for step, batch in zip(left, _batches(data, stage, left, job, accelerator), strict=True):
            loaded_at, rate = time.monotonic(), _learning_rate(preset, stage, steps, step)
            torch.manual_seed(hash((job.seed, step, accelerator.process_index)))
            for group, share in zip(optimiser.param_groups, (_FINE_TUNING_SHARE if fine_tuning else 1, 1), strict=True):
                group["lr"] = rate * share
            loss, terms = objective.train()(batch)
            accelerator.backward(loss)
            gradient_norm = accelerator.clip_grad_norm_(network.parameters(), 1000.0)
            if gradient_norm is not None and (gradient_norm.isfinite() or accelerator.scaler is not None):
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
        fine_tuning = not stage.temporal
    accelerator.wait_for_everyone()
    accelerator.end_training()
