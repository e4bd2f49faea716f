"""The accuracy of whole sources' labels, for one kind of keypoints."""

from collections.abc import Callable
from functools import cache

import numpy as np
from accuracy_cases import Case
from measuring import label_observed

from dynacam.benchmark.label_error import Comparison, Errors
from dynacam.benchmark.real_truth import lens_of
from dynacam.benchmark.tracking import tracking_scores
from dynacam.pipeline.arrays import read_npz
from dynacam.pipeline.body.model import affine, load_body
from dynacam.pipeline.labels import Labels
from dynacam.pipeline.perception.given_bodies import GivenBodies
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.settings.fields import Hints
from dynacam.pipeline.skeleton import LIMBS

type Prepare = Callable[[Observations], Observations]
SETS = {
    "opencap": "OpenCap",
    "parkour": "Parkour",
    "pose2sim": "Pose2Sim",
    "pets": "PETS",
    "synthetic": "Synthetic",
    "hard": "Synthetic, hard",
}


def wham_bodies(case: Case) -> GivenBodies:
    """WHAM's published joints for an OpenCap clip."""
    limbs = read_npz(case.video.with_suffix(".npz"))["wham"]
    keypoints = np.full((len(limbs), 25, 3), np.nan)
    keypoints[:, LIMBS] = limbs
    return GivenBodies(np.arange(len(limbs)), np.zeros(len(limbs), int), keypoints, np.full((len(limbs), 4), np.nan))


class Sources:
    """Labels every set once for each way of building it."""

    def __init__(self, sets: dict[str, list[Case]], prepare: Prepare) -> None:
        self.sets, self.prepare, self.compared = sets, prepare, cache(self._compared)

    def _labels(self, case: Case, given: str) -> Labels:
        hints = Hints() if given == "nothing" else lens_of(case.truth)
        if given == "stature":
            hints = hints.model_copy(update={"stature_m": load_body().stature_basis @ affine(case.truth["betas"][0])})
        bodies = wham_bodies(case) if given == "wham" else None
        return label_observed(self.prepare(case.seen), case.survey, case.shot, hints, bodies)

    def _compared(self, name: str, given: str = "lens") -> list[Comparison]:
        """Label a set. `given` is nothing, the lens where it is known, or the lens and the stature or WHAM's joints."""
        return [Comparison(case.truth, self._labels(case, given)) for case in self.sets[name]]

    def means(self, name: str, *given: str, accepted_only: bool = True) -> dict[str, float]:
        """The mean errors over the rows. OpenCap's are means of its clips' means, as published ones are."""
        errors = [
            each.errors(each.accepted if accepted_only else each.with_body) for each in self.compared(name, *given)
        ]
        if name != "opencap":
            return Errors.joined(errors).means()
        return {key: float(np.mean([each.means()[key] for each in errors])) for key in vars(errors[0])}

    def _within_bounds(self, name: str) -> list[str]:
        shares = []
        for kind, true_key in (("pose", "pa_mpjpe_m"), ("position", "path_m")):
            within = [
                true < each.partners(each.accepted)[f"{kind}_error_m"] * each.estimate.meta["error_bound_90"][kind]
                for each in self.compared(name)
                if len(true := getattr(each.errors(each.accepted), true_key))
            ]
            shares.append(f"{np.concatenate(within).mean():.0%}" if within else "")
        return shares

    def set_rows(self) -> list[list[str]]:
        """Each set's errors, its accepted share, the badly wrong share of that, and the shares within the bounds."""
        rows = []
        for name, title in SETS.items():
            if self.sets[name]:
                means = self.means(name)
                in_view, accepted, bad, bad_rejected = np.sum([each.filter_counts() for each in self.compared(name)], 0)
                errors_m = self.means(name, accepted_only=False)["pa_mpjpe_m"], means["pa_mpjpe_m"], means["path_m"]
                errors = ("" if np.isnan(error_m) else f"{1000 * error_m:.1f} mm" for error_m in errors_m)
                shares = f"{accepted / in_view:.1%}", f"{(bad - bad_rejected) / accepted:.1%}"
                rows.append([title, *errors, *shares, *self._within_bounds(name)])
        return rows

    def other_rows(self) -> dict[str, str]:
        wham, (pets,) = self.means("opencap", "wham"), self.compared("pets, whole")
        tracking = tracking_scores(pets.truth, pets.estimate)
        return {
            "OpenCap with WHAM's joints as `bodies`: PA-MPJPE": f"{1000 * wham['pa_mpjpe_m']:.1f} mm",
            "OpenCap with WHAM's joints as `bodies`: path error": f"{1000 * wham['path_m']:.1f} mm",
            "PETS path error, nothing given": f"{self.means('pets', 'nothing')['path_m']:.3f} m",
            "Synthetic path error, nothing given": f"{self.means('synthetic', 'nothing')['path_m']:.3f} m",
            "One person within 6 m, lens and stature given": f"{self.means('solo', 'stature')['path_m']:.3f} m",
            "Foot sliding per frame, synthetic": f"{1000 * self.means('synthetic')['sliding_m_per_frame']:.1f} mm",
            "PETS, all 795 frames: IDF1": f"{tracking['idf1']:.3f}",
            "PETS, all 795 frames: HOTA": f"{tracking['hota']:.3f}",
            "PETS, all 795 frames: identity switches": f"{tracking['id_switches']}",
        }
