"""Replace the shipped model with a training run's, stored at half precision.

Run it as `python -m dynacam.trace_model.ship_checkpoint RUN`.
"""

import argparse
from pathlib import Path

from dynacam.trace_model import weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run's folder, or its model.safetensors")
    tensors, facts = weights.read(weights.checkpoint_file(parser.parse_args().run))
    halved = {name: t.half() if t.is_floating_point() else t for name, t in tensors.items()}
    weights.save(weights.SHIPPED, halved, facts)
    print(f"{weights.SHIPPED.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
