"""Read frames that are image files of their own. Opening each as a video would decode it twice."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.geometry.cameras import Size

MAX_PIXELS = 8192 * 8192
TOO_LARGE = "past the limit of 8192×8192 pixels"


def _damaged(file: Path) -> InputError:
    return InputError(f"{file} cannot be decoded; if it is truncated or damaged, copy it again")


def stored_size(file: Path) -> Size:
    """Read an image's size from its header alone, and refuse one that is too large."""
    try:
        with suppress(Image.DecompressionBombError), Image.open(file) as image:
            if image.width * image.height <= MAX_PIXELS:
                return image.size
    except OSError as error:
        raise _damaged(file) from error
    raise InputError(f"{file} is {TOO_LARGE}")


def read_still(file: Path, upright: bool = True) -> np.ndarray:
    """Read an image as RGB. With `upright`, it is turned as its EXIF data says."""
    stored_size(file)
    flags = cv2.IMREAD_COLOR_RGB | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    if (image := cv2.imdecode(np.fromfile(file, np.uint8), flags)) is None:
        raise _damaged(file)
    return np.asarray(image)
