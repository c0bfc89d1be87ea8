"""An array that grows by one row at a time, in constant time on average."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class Column:
    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self._rows: NDArray[Any] = np.empty(0, dtype)
        self.values = self._rows

    def append(self, row: ArrayLike) -> None:
        size = len(self.values)
        if size == len(self._rows):
            self._rows = np.empty((2 * size + 8, *np.shape(row)), self._rows.dtype)
            if size:
                self._rows[:size] = self.values
        self._rows[size] = row
        self.values = self._rows[: size + 1]

    def keep(self, rows: list[int]) -> None:
        self.values = self._rows = self.values[rows]
