"""Re-implementations of the paper's two fitters, EFT and ProHMR fitting, on this project's frame regressor."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, vmap

from dynacam.pipeline.fitting.evidence import MIN_DEPTH_M, Evidence
from dynacam.pipeline.fitting.pnp import translation
from dynacam.pipeline.fitting.pose_space import Rig
from dynacam.pipeline.fitting.regressors.encoding import frame_features
from dynacam.pipeline.fitting.regressors.frame_network import FLOW_SIZE, Guess, load_frame_regressor
from dynacam.pipeline.geometry import rotations
from dynacam.pipeline.table import Table

EFT_STEPS, EFT_LEARNING_RATE = 20, 4e-5
"""The greatest number of Adam steps on one row, and their size."""
EFT_STOP_LOSS = 0.5
"""A row is done once its loss per keypoint, in squared standard deviations, is below this."""
PROHMR_STEPS, PROHMR_HISTORY = 30, 10
"""The greatest number of L-BFGS iterations, and how many of them it remembers."""
PROHMR_PRIOR_WEIGHT = 1.0
"""The weight of the latent's squared length against the keypoint loss."""
_OUTLIER_SIGMAS = 3.0
"""The scale of the robust keypoint loss."""


@dataclass(frozen=True)
class FrameFits(Table):
    """The bodies of N rows, each fitted on its own and given in its row's view."""

    R_view_root: np.ndarray
    code: np.ndarray
    predicted_points: np.ndarray
    """(N, P, 3): the keypoints that the regressor gave before fitting, about the hips."""


@dataclass(frozen=True)
class Fitter:
    fit: Callable[[Evidence, Rig], FrameFits]
    batch_rows: int
    """The number of rows that it takes at once."""


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).float()


class _Exemplars:
    """Rows that are fitted side by side, each on its own."""

    def __init__(self, evidence: Evidence, rig: Rig) -> None:
        self._rig, self._xy = rig.converted(_tensor), _tensor(evidence.xy)
        self.inputs = frame_features(self._xy, _tensor(evidence.confidence), _tensor(evidence.cue_depth_m))
        self.guess: Guess = load_frame_regressor()(self.inputs)
        self._predicted = self._points(self.guess.R_view_root, self.guess.code).numpy()
        root = translation(self._predicted, evidence.xy, evidence.confidence)
        self._precision = _tensor(1 / evidence.sigma(root[:, 2]) ** 2)

    def _points(self, R: Tensor, code: Tensor) -> Tensor:
        points: Tensor = self._rig.pose(R, code, _tensor(self._rig.usual_shape), torch).points
        return points

    def keypoint_loss(self, R: Tensor, code: Tensor) -> Tensor:
        """Give each row's Geman-McClure loss, Σ s / (1 + s / _OUTLIER_SIGMAS²) with s = |projected − observed|² / σ².

        The translation has a closed form, so it is not an unknown.
        """
        points = self._points(R, code)
        points = points + translation(points, self._xy, self._precision, torch)[:, None]
        squared = (points[..., :2] / points[..., 2:].clamp(min=MIN_DEPTH_M) - self._xy).square().sum(-1)
        squared = squared * self._precision
        return (squared / (1 + squared / _OUTLIER_SIGMAS**2)).sum(1)

    def result(self, R: Tensor, code: Tensor) -> FrameFits:
        return FrameFits(R.detach().double().numpy(), code.detach().double().numpy(), self._predicted)


def eft(evidence: Evidence, rig: Rig) -> FrameFits:
    """Fine-tune a fresh copy of the regressor's weights on each row, stopping early once its keypoints fit."""
    network, rows = load_frame_regressor(), _Exemplars(evidence, rig)
    tuned = {
        name: weight.expand(len(evidence), *weight.shape).clone().requires_grad_()
        for name, weight in network.named_parameters()
        if name.startswith(("entry", "blocks", "norm", "head"))
    }
    optimiser = torch.optim.Adam(tuned.values(), EFT_LEARNING_RATE, fused=True)

    def regress(weights: dict[str, Tensor], inputs: Tensor) -> tuple[Tensor, Tensor]:
        guess = functional_call(network, weights, inputs[None])
        return guess.R_view_root[0], guess.code[0]

    R_final, code_final = rows.guess.R_view_root.clone(), rows.guess.code.clone()
    going, known = torch.ones(len(evidence), dtype=torch.bool), _tensor((evidence.confidence > 0).sum(1))
    for step in range(EFT_STEPS + 1):
        R, code = vmap(regress)(tuned, rows.inputs)
        R_final[going], code_final[going] = R.detach()[going], code.detach()[going]
        loss = rows.keypoint_loss(R, code)
        going &= loss > EFT_STOP_LOSS * known
        if step == EFT_STEPS or not going.any():
            break
        optimiser.zero_grad()
        loss.sum().backward()
        optimiser.step()
    return rows.result(R_final, code_final)


def prohmr(evidence: Evidence, rig: Rig) -> FrameFits:
    """Minimise keypoint loss + PROHMR_PRIOR_WEIGHT · |z|² over the flow's latent z, starting from zero."""
    network, rows = load_frame_regressor(), _Exemplars(evidence, rig)
    latent = torch.zeros(len(evidence), FLOW_SIZE, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [latent], max_iter=PROHMR_STEPS, history_size=PROHMR_HISTORY, line_search_fn="strong_wolfe"
    )

    def body() -> tuple[Tensor, Tensor]:
        change = network.from_latent(latent, rows.guess)
        return rotations.exp(change[:, :3], torch) @ rows.guess.R_view_root, rows.guess.code + change[:, 3:]

    def closure() -> float:
        optimiser.zero_grad()
        loss = rows.keypoint_loss(*body()).sum() + PROHMR_PRIOR_WEIGHT * latent.square().sum()
        loss.backward()
        return loss.item()

    optimiser.step(closure)
    return rows.result(*body())


FITTERS = {"eft": Fitter(eft, batch_rows=16), "prohmr": Fitter(prohmr, batch_rows=512)}
