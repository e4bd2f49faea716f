"""Run a network on the best device there is: CUDA if present, otherwise OpenVINO on the CPU."""

import ctypes.util
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import openvino as ov
from filelock import FileLock

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import atomic
from dynacam.pipeline.models.downloads import cache_dir
from dynacam.pipeline.precision import full_float32

if TYPE_CHECKING:
    import torch

Network = Callable[[np.ndarray], list[np.ndarray]]
"""A function from one input batch to a network's outputs."""
_MAX_SHAPES = 7
"""How many input shapes stay compiled: as many as a panorama's tiles can have."""


@cache
def has_cuda() -> bool:
    # Importing torch takes seconds, and without a driver its answer is known.
    if not any(map(ctypes.util.find_library, ("cuda", "nvcuda"))):
        return False
    import torch

    return torch.cuda.is_available()


def read_graph(path: Path) -> Any:
    """Read a network file, such as ONNX or TFLite, as an OpenVINO graph."""
    try:
        return ov.Core().read_model(path)
    except RuntimeError as error:
        raise InputError(f"{path} cannot be read as a network") from error


def on_cpu(graph: Any, threads: int, streams: int = 1, allow_bfloat16: bool = False) -> Network:
    """Run a graph in OpenVINO. The threads are shared out among `streams` callers.

    The precision is float32, because OpenVINO's own choice spoils some outputs. Set `allow_bfloat16` only for a network
    that passes tests/test_precision.py with it.
    """
    bfloat16 = allow_bfloat16 and "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": str(streams),
        "ENABLE_CPU_PINNING": False,
    }

    # Each shape holds its own copy of the weights.
    @lru_cache(maxsize=_MAX_SHAPES)
    def compiled(shape: tuple[int, ...]) -> tuple[Any, threading.local]:
        shaped = graph.clone()
        shaped.reshape(list(shape))
        return ov.Core().compile_model(shaped, "CPU", settings), threading.local()

    def run(batch: np.ndarray) -> list[np.ndarray]:
        model, own = compiled(batch.shape)
        if not vars(own):
            own.request = model.create_infer_request()
        return list(own.request.infer([batch]).to_tuple())

    return run


def from_onnx(path: Path, threads: int) -> Network:
    """Load an ONNX network: into ONNX Runtime if that can use CUDA, and otherwise into OpenVINO."""
    if has_cuda() and find_spec("onnxruntime"):
        import onnxruntime

        if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
            providers = [("CUDAExecutionProvider", {"use_tf32": 0}), "CPUExecutionProvider"]
            session = onnxruntime.InferenceSession(path, providers=providers)
            return lambda batch: list(session.run(None, {session.get_inputs()[0].name: batch}))
    return on_cpu(read_graph(path), threads)


def on_torch(module: torch.nn.Module, device: str) -> Network:
    """Run a torch module on a device, in full float32."""
    import torch

    module = module.eval().to(device)

    def run(batch: np.ndarray) -> list[np.ndarray]:
        with torch.inference_mode(), full_float32():
            return [output.cpu().numpy() for output in module(torch.from_numpy(batch).to(device))]

    return run


def converted(build: Callable[[], torch.nn.Module], sha256: str, example_shape: tuple[int, ...]) -> Any:
    """Convert a torch module to an OpenVINO graph that takes any height and width that the module does.

    `build` makes a module that maps one image batch to a tuple of tensors. The graph is cached under the weights'
    `sha256`, and `build` is called only if the cache lacks it.
    """
    stem = cache_dir() / "openvino" / f"{sha256[:16]}-exported-{ov.get_version().partition('-')[0]}"
    graph, weights = Path(f"{stem}.xml"), Path(f"{stem}.bin")
    stem.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{stem}.lock"):
        if not (graph.exists() and weights.exists()):
            import torch

            free_sides = {2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO}
            program = torch.export.export(build().eval(), (torch.zeros(example_shape),), dynamic_shapes=(free_sides,))
            with atomic(graph) as scratch:
                ov.save_model(ov.convert_model(program), scratch, compress_to_fp16=False)
                scratch.with_suffix(".bin").replace(weights)
    return read_graph(graph)


def from_torch(
    build: Callable[[], torch.nn.Module],
    sha256: str,
    example_shape: tuple[int, ...],
    threads: int,
    allow_bfloat16: bool = False,
) -> Network:
    """Load a torch module: onto CUDA if present, and otherwise into OpenVINO. See `converted` for the arguments."""
    if has_cuda():
        return on_torch(build(), "cuda")
    return on_cpu(converted(build, sha256, example_shape), threads, allow_bfloat16=allow_bfloat16)


def pretrained(architecture: str, weights: Path, outputs: tuple[str, ...], **constants: int) -> torch.nn.Module:
    """Load a `transformers` model from its folder, as a module that returns the named outputs.

    Each of `constants` is passed to the model as an integer tensor with one value per image.
    """
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    class Outputs(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = getattr(transformers, architecture).from_pretrained(weights.parent, use_safetensors=True)

        def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
            extra = {name: torch.full_like(images[:, 0, 0, 0], n, dtype=torch.long) for name, n in constants.items()}
            result = self.model(pixel_values=images, **extra)
            return tuple(result[name] for name in outputs)

    return Outputs()


def imagenet_batch(image: np.ndarray) -> np.ndarray:
    """Turn one RGB image into a batch (1, 3, H, W), standardised as ImageNet models expect."""
    mean, std = (255 * np.array(v, np.float32)[:, None, None] for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    batch = np.array(cv2.split(image), np.float32)[None]
    batch -= mean
    batch /= std
    return batch
