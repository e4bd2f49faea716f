"""Add to a shot's observations what the picture itself says about motion."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from dynacam.pipeline.geometry import boxes
from dynacam.pipeline.labels import groups
from dynacam.pipeline.perception.observations import Observations
from dynacam.pipeline.perception.rigidity import FlatnessWatcher, RigidityWatcher
from dynacam.pipeline.perception.steady_view import SteadyView
from dynacam.pipeline.perception.stillness import GRADES, ChangeWatcher, still_durations
from dynacam.pipeline.video.frames import Frame
from dynacam.pipeline.video.survey import Survey


class PictureWatcher:
    """Takes a shot's frames in order, each once its rows of `seen` have their keypoints.

    Under a moving camera it measures only deformation, since no part of the picture is still.
    """

    def __init__(self, survey: Survey, seen: Observations, camera_moves: bool = False) -> None:
        self._survey, self._seen, self._by_track, self._moves = survey, seen, groups(seen.track), camera_moves
        shape_watcher = FlatnessWatcher if camera_moves else RigidityWatcher
        self._watchers = {track: (ChangeWatcher(), shape_watcher()) for track in self._by_track}
        self._sights = np.zeros((len(seen), len(GRADES), seen.keypoints.shape[1]), np.int8)
        self._time_s, self._deformation = np.zeros(len(seen)), np.full_like(seen.deformation, np.nan)

    def add(self, frame: Frame, rows: np.ndarray, pool: Executor) -> None:
        drift = np.eye(3) if self._moves else self._survey.drift[frame.index]
        seen, view = self._seen, SteadyView(self._survey, drift, frame.rgb)
        self._time_s[rows] = frame.time_s

        def watch(row: int) -> None:
            track, box_xyxy, keypoints = seen.track[row], seen.box_xyxy[row], seen.keypoints[row]
            change, rigidity = self._watchers[track]
            if not self._moves:
                self._sights[row] = change(view, box_xyxy, keypoints)
            self._deformation[row] = rigidity(view, frame.time_s, box_xyxy, keypoints, seen.box_xyxy[rows[rows != row]])
            if row == self._by_track[track][-1]:
                del self._watchers[track]

        list(pool.map(watch, rows))

    def completed(self) -> Observations:
        """Give the observations with their stillness and deformation."""
        if self._moves:
            return replace(self._seen, deformation=self._deformation)
        seen, durations_s = self._seen, np.zeros(self._sights.shape, np.float32)
        size_px = boxes.extent(seen.box_xyxy).max(1)
        for rows in self._by_track.values():
            durations_s[rows] = still_durations(
                self._sights[rows], self._time_s[rows], seen.keypoints[rows], size_px[rows]
            )
        still_s, nearly_still_s = np.unstack(durations_s, axis=1)
        return replace(seen, still_s=still_s, nearly_still_s=nearly_still_s, deformation=self._deformation)
