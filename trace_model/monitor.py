"""Record a training run's progress as a log, curves and sample pictures."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dynacam.pipeline.body.model import Body
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import atomic, write_text
from dynacam.pipeline.viz.overlay import draw
from dynacam.trace_model.data.sample import Sample
from dynacam.trace_model.network.trace import Trace

LOG_FILE = "log.jsonl"
_COLUMNS = 5


class Monitor:
    """The monitor writes a run's log and pictures, and reports progress through `say`."""

    def __init__(self, out: Path, done: int, total: int, say: Callable[[str], None]) -> None:
        """Open the log, and drop its lines after step `done`: those steps were not saved, and will be repeated."""
        self._out, self._total, self._say = out, total, say
        log = out / LOG_FILE
        whole_lines = log.read_text(encoding="utf-8").split("\n")[:-1] if log.exists() else []
        try:
            self._lines = [line for line in map(json.loads, whole_lines) if line["step"] <= done]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{log} is not the log of a run; choose another --out") from error
        write_text(log, "".join(json.dumps(line) + "\n" for line in self._lines))

    def _write(self, line: dict[str, Any]) -> None:
        self._lines.append(line)
        with (self._out / LOG_FILE).open("a", encoding="utf-8") as log:
            log.write(json.dumps(line) + "\n")

    def step(self, step: int, values: dict[str, float]) -> None:
        """Log one step's values, and report their recent means at intervals."""
        self._write({"step": step, **{name: float(f"{value:.5g}") for name, value in values.items()}})
        if step % (every := max(min(self._total // 10, 200), 1)) == 0:
            recent = pd.DataFrame(self._lines[-every:]).mean()
            pace_s = recent["loader_s"] + recent["network_s"]
            self._say(f"step {step} of {self._total}: loss {recent['loss']:.1f}, {pace_s:.2f} s per step")

    def check(self, step: int, network: Trace, batch: Sample, body: Body, scores: dict[str, float | None]) -> None:
        """Log validation scores, redraw the curves, and save pictures of predictions on `batch`."""
        if known := {name: value for name, value in scores.items() if value is not None}:
            self._write({"step": step, **{f"val {name}": value for name, value in known.items()}})
            self._say("validation: " + ", ".join(f"{name} {value:.3f}" for name, value in known.items()))
        self._curves()
        self._pictures(step, network, batch, body)

    def _curves(self) -> None:
        table = pd.DataFrame(self._lines).set_index("step")
        rows = -(-len(table.columns) // _COLUMNS)
        figure = Figure((3 * _COLUMNS, 2 * rows))
        # Fixed margins, because a layout engine would take seconds over so many axes.
        figure.subplots_adjust(left=0.05, right=0.99, bottom=0.18 / rows, top=1 - 0.18 / rows, wspace=0.3, hspace=0.5)
        for k, name in enumerate(table.columns):
            values, axes = table[name].dropna(), figure.add_subplot(rows, _COLUMNS, k + 1, title=name)
            axes.plot(values.rolling(len(values) // 50 + 1).mean(), marker="o" if len(values) < 20 else "")
        with atomic(self._out / "curves.png") as scratch:
            figure.savefig(scratch, dpi=70)

    def _pictures(self, step: int, network: Trace, batch: Sample, body: Body) -> None:
        from dynacam.trace_model.inference import run

        strips = []
        for images, time_s, K in list(zip(batch["images"], batch["time_s"], batch["K"], strict=True))[:4]:
            frames = list(images.permute(0, 2, 3, 1).contiguous().cpu().numpy())
            found = run(network, zip(time_s.tolist(), frames, strict=True), body, K[0].double().cpu().numpy())
            strips.append(np.hstack([draw(image, found.frames(k, k + 1), body) for k, image in enumerate(frames[:5])]))
        with atomic(self._out / "samples" / f"{step:07d}.jpg") as scratch:
            cv2.imencode(".jpg", np.vstack(strips)[..., ::-1])[1].tofile(scratch)
