"""Prefect flows over the pipeline's plain functions. Prefect is imported only once there is work to do."""

from dynacam.flows.update import Outcome, build, regenerate, synth

__all__ = ["Outcome", "build", "regenerate", "synth"]
