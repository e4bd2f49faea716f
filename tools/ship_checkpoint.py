"""Make a run's model the shipped one, at half precision: python tools/ship_checkpoint.py RUN"""

import sys
from pathlib import Path

from dynacam.trace_model import weights

if __name__ == "__main__":
    tensors, facts = weights.read(weights.checkpoint_file(Path(sys.argv[1])))
    weights.save(
        weights.SHIPPED, {name: t.half() if t.is_floating_point() else t for name, t in tensors.items()}, facts
    )
    print(f"{weights.SHIPPED.stat().st_size / 1e6:.1f} MB")
