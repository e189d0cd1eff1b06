"""A matrix product that stays on the calling thread."""

import numpy as np

_MOST_PRODUCTS = 2**18  # past this OpenBLAS wakes threads, which then spin on busy cores


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` in single precision, a few rows at a time."""
    rows = max(_MOST_PRODUCTS // right.size // 4 * 4, 1)
    stacked = np.zeros((-(-len(left) // rows), rows, len(right)), np.float32)
    stacked.reshape(-1, len(right))[: len(left)] = left
    return (stacked @ np.ascontiguousarray(right, np.float32)).reshape(-1, right.shape[1])[: len(left)]
