"""Large arrays whose memory is used again: touching fresh pages costs as much as filling them."""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

LARGEST_BYTES = 64 * 2**20
_spare: deque[np.ndarray] = deque(maxlen=4)


def recycled(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """As `np.empty`. Its memory is handed out again only once it and every view of it are gone."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not 0 < size <= LARGEST_BYTES:
        return np.empty(shape, dtype)
    memory = None
    with suppress(IndexError):
        while memory is None or memory.size != size:
            memory = _spare.pop()
    if memory is None or memory.size != size:
        memory = np.empty(size, np.uint8)
    whole = np.frombuffer(memory.data, dtype)  # views refer to this, and not to `memory`
    weakref.finalize(whole, _spare.append, memory)
    return whole.reshape(shape)
