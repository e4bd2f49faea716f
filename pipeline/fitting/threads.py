"""Keep the fit's arithmetic on one thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

import scipy.linalg  # noqa: F401  (SciPy has its own BLAS, which must be loaded before it can be limited.)
import torch
from threadpoolctl import ThreadpoolController

_LIBRARIES = ThreadpoolController()


def one_blas_thread[**P, R](stage: Callable[P, R]) -> Callable[P, R]:
    """Limit BLAS to one thread inside a function. The fit's matrices are small, so further threads only wait."""
    return cast(Callable[P, R], _LIBRARIES.wrap(limits=1, user_api="blas")(stage))


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Limit PyTorch to one thread.

    Sums that are split among threads round differently, and labels must not depend on the number of workers.
    """
    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(usual)
