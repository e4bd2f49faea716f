"""A base class for dataclasses whose fields are the columns of a table."""

from collections.abc import Sequence
from typing import Self

import numpy as np


class Table:
    """A dataclass whose fields are all arrays with the same number of rows."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def rows(self, which: np.ndarray) -> Self:
        """Select rows by mask or index."""
        return type(self)(**{name: value[which] for name, value in vars(self).items()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate one or more tables."""
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])})
