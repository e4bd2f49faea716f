"""How many processor cores there are to work with."""

import os


def available_cores() -> int:
    """Count the cores that this process may use."""
    return os.process_cpu_count() or 1
