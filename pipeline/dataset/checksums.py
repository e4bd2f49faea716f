"""The file checksums.sha256, in the form that `sha256sum --check` reads."""

import re
from pathlib import Path

from dynacam.pipeline.dataset.folder import CHECKSUMS


def checksum_text(digests: dict[str, str]) -> str:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(digests.items()))


def read_checksums(root: Path) -> dict[str, str]:
    """Give each listed file's hash. Names that lead out of the folder are left out."""
    text = (root / CHECKSUMS).read_text(encoding="utf-8-sig", errors="replace") if (root / CHECKSUMS).is_file() else ""
    found = re.findall(r"(?m)^([0-9a-f]{64}) [ *](.+)$", text)
    return {name: digest for digest, name in found if not Path(name).is_absolute() and ".." not in Path(name).parts}
