"""Weighted sums over time of many decays, in one pass over memory of any type and order."""

import numpy as np

from photopsy.processing.threads import in_parallel, kernel

_BLOCK_SAMPLES = 1 << 19
_TILE = 2048  # decays whose sums stay in cache while time-first data streams past


@kernel
def _project_time_last(decays: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    """Four decays by three rows at once, so that twelve sums stay in registers."""
    real = table.dtype.type
    last = len(decays) - 1
    for i in range(0, len(decays), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for row in range(0, len(table), 3):
            a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = real(0)
            for t in range(table.shape[1]):
                u, v, w = table[row, t], table[row + 1, t], table[row + 2, t]
                a, b, c, d = real(decays[i, t]), real(decays[j, t]), real(decays[k, t]), real(decays[m, t])
                a0, a1, a2 = a0 + a * u, a1 + a * v, a2 + a * w
                b0, b1, b2 = b0 + b * u, b1 + b * v, b2 + b * w
                c0, c1, c2 = c0 + c * u, c1 + c * v, c2 + c * w
                d0, d1, d2 = d0 + d * u, d1 + d * v, d2 + d * w
            sums[i, row], sums[i, row + 1], sums[i, row + 2] = a0, a1, a2
            sums[j, row], sums[j, row + 1], sums[j, row + 2] = b0, b1, b2
            sums[k, row], sums[k, row + 1], sums[k, row + 2] = c0, c1, c2
            sums[m, row], sums[m, row + 1], sums[m, row + 2] = d0, d1, d2


@kernel
def _project_time_first(stack: np.ndarray, start: int, table: np.ndarray, sums: np.ndarray) -> None:
    """Four times at once, so that each sum is loaded and stored a quarter as often."""
    real = table.dtype.type
    count, last = len(sums), len(stack) - 1
    totals = np.zeros((len(table), count), table.dtype)
    for t in range(0, len(stack), 4):
        a, b = stack[t, start:], stack[min(t + 1, last), start:]
        c, d = stack[min(t + 2, last), start:], stack[min(t + 3, last), start:]
        for row in range(len(table)):
            u = table[row, t]
            v = table[row, t + 1] if t + 1 <= last else real(0)
            w = table[row, t + 2] if t + 2 <= last else real(0)
            x = table[row, t + 3] if t + 3 <= last else real(0)
            for i in range(count):
                totals[row, i] += u * real(a[i]) + v * real(b[i]) + w * real(c[i]) + x * real(d[i])
    for i in range(count):
        for row in range(len(table)):
            sums[i, row] = totals[row, i]


def project(decays: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`decays @ table.T` for decays `(..., t)` and a table `(row, t)`; float64 only for float64 decays."""
    samples, rows = decays.shape[-1], len(table)
    real = np.float64 if decays.dtype.kind == "f" and decays.dtype.itemsize >= 8 else np.float32
    compiled = decays.dtype.isnative and decays.dtype.char not in "?eg"
    padded = np.zeros((-(-rows // 3) * 3, samples), real)
    padded[:rows] = table

    # Walk the other axes in the order in which they lie in memory.
    order = sorted(range(decays.ndim - 1), key=lambda axis: -abs(decays.strides[axis]))
    ordered = decays.transpose(*order, -1)
    sums = np.empty((decays.size // samples, len(padded)), real)
    stack = np.moveaxis(ordered, -1, 0)
    if compiled and stack.flags.c_contiguous and not ordered.flags.c_contiguous:
        stack = stack.reshape(samples, -1)
        in_parallel(lambda a, b: _project_time_first(stack, a, padded, sums[a:b]), len(sums), block=_TILE)
    else:
        flat, kind = ordered.reshape(-1, samples), decays.dtype if compiled else real
        in_parallel(
            lambda a, b: _project_time_last(np.ascontiguousarray(flat[a:b], kind), padded, sums[a:b]),
            len(sums),
            block=max(_BLOCK_SAMPLES // samples, 4),
        )
    return sums.reshape(*ordered.shape[:-1], len(padded)).transpose(*np.argsort(order), -1)[..., :rows]
