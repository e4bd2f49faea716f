"""Solve each track as a whole, in the world, by banded Gauss-Newton steps.

The solver is a state (`state.TrackState`), a list of terms (`step.TERMS`) and a schedule (`schedule.SCHEDULE`).
To add a term, write a function from a `term.Linearisation` to its residuals, put its weights in `FitSettings` and
add it to `step.TERMS`. tests/test_solver.py then checks its Jacobian against finite differences.

A track is solved for a person of the mean stature. From a fixed camera every other stature looks the same, so the
true one is a plain scaling afterwards, and no term can gain by shrinking the person.
"""
