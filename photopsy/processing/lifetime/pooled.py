"""What is decided once for all decays, from their sum: blank ends, the start of a tail, the IRF's shift."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from photopsy.processing.lifetime.blocks import Limits, Rows, best_misfits
from photopsy.processing.lifetime.model import Floats, Model
from photopsy.processing.lifetime.solver import Noise
from photopsy.processing.lifetime.tables import Tables
from photopsy.processing.threads import in_parallel

_BLOCK_SAMPLES = 2**19
_MOST_BINS = 4096  # longer records are binned while the shift is sought
_WITNESSES = 24


def _sound(decays: NDArray[Any], saturation: float) -> NDArray[np.bool_]:
    return (decays.max(axis=1) <= np.float64(saturation)) & np.isfinite(decays.min(axis=1))


def pool(rows: Rows, used: NDArray[np.bool_], saturation: float) -> tuple[Floats, int]:
    """The sum of the decays whose `used` samples are finite and unsaturated, and how many those are."""
    parts: dict[int, tuple[Floats, int]] = {}

    def add(start: int, stop: int) -> None:
        decays = rows[start:stop]
        with np.errstate(invalid="ignore", over="ignore"):
            summed = decays.sum(axis=0, dtype=float)
            clipped = saturation < 1e100 and not decays.max() <= np.float64(saturation)
            if clipped or not np.isfinite(summed[used]).all():
                decays = decays[_sound(decays[:, used], saturation)]
                summed = decays.sum(axis=0, dtype=float)
        parts[start] = summed, len(decays)

    in_parallel(add, rows.count, block=max(_BLOCK_SAMPLES // len(used), 1))
    summed = sum((parts[start][0] for start in sorted(parts)), np.zeros(len(used)))
    return summed, sum(count for _, count in parts.values())


def blank_run(pooled: Floats, gain: float) -> int:
    """How many zeros at the start are no measurement: they give way at once to a steady level."""
    run = int(np.argmax(pooled != 0))
    if not run or len(pooled) < run + 18:
        return 0
    for reach, ratio in ((8, 2), (3, 1.3)):  # the shorter look serves a pulse that comes soon after
        inside = pooled[run + 2 : run + 2 + 2 * reach]  # the edge of a timing window takes a bin or two
        near, far = np.median(inside[:reach]), np.median(inside[reach:])
        # A high level counts only if the peak lies beyond it, as under a lifetime near the period.
        highest = pooled.max() * (0.9 if pooled.argmax() >= run + 2 + 2 * reach else 1 / 3)
        if 0 < near < highest and near / ratio <= far <= ratio * near + 2 * gain and run * near > 20 * gain:
            return run + 2
    return 0


def _smooth(pooled: Floats) -> Floats:
    width = len(pooled) // 512 * 2 + 1
    return np.convolve(np.pad(pooled, width // 2, mode="edge"), np.full(width, 1 / width), mode="valid")


def _rise_ns(times_ns: Floats, pooled: Floats) -> tuple[float, float]:
    """When a decay is half way up to its peak, and when it is there."""
    order = np.argsort(times_ns, kind="stable")
    times_ns, pooled = times_ns[order], _smooth(pooled[order])
    peak = int(pooled.argmax())
    half = (pooled[peak] + np.quantile(pooled, 0.1)) / 2
    below = np.flatnonzero(pooled[:peak] < half)
    if not len(below):
        return float(times_ns[peak]), float(times_ns[peak])
    edge = slice(below[-1], below[-1] + 2)
    return float(np.interp(half, pooled[edge], times_ns[edge])), float(times_ns[peak])


def tail_start_ns(times_ns: Floats, pooled: Floats) -> float:
    """As long after the peak as the upper half of the rise took, by when the excitation is over."""
    half_ns, peak_ns = _rise_ns(times_ns, pooled)
    return min(2 * peak_ns - half_ns, peak_ns + (times_ns.max() - peak_ns) / 4)


def _minimise(cost: Callable[[float], float], start: float, step: float, tolerance: float) -> float:
    """Walk downhill until a minimum is bracketed, then close in on it by parabolas."""
    known = {x: cost(x) for x in (start, start - step, start + step)}
    for _ in range(30):
        xs = sorted(known)
        best = min(known, key=known.__getitem__)
        i = xs.index(best)
        if not math.isfinite(known[best]):
            return start
        if i in (0, len(xs) - 1):
            x = best + 1.6 * (best - xs[1 if i == 0 else -2])
        else:
            left, right = best - xs[i - 1], xs[i + 1] - best
            rise_left, rise_right = known[xs[i - 1]] - known[best], known[xs[i + 1]] - known[best]
            bend = 2 * (rise_left * right + rise_right * left)
            move = (rise_left * right**2 - rise_right * left**2) / bend if 0 < bend < math.inf else math.nan
            if max(left, right) < 4 * tolerance or (
                abs(move) < tolerance and max(left, right) < 100 * tolerance
            ):
                return best + (move if math.isfinite(move) else 0.0)
            if not abs(move) >= tolerance or max(left, right) > 30 * min(left, right):
                move = 0.1 * (right if right > left else -left)
            x = best + move
        known[x] = cost(x)
    return min(known, key=known.__getitem__)


def estimate_shift_ns(
    rows: Rows,
    used: NDArray[np.bool_],
    pooled: tuple[Floats, int],
    model: Model,
    noise: Noise,
    limits: Limits,
    components: int,
) -> float:
    """The shift that fits the pooled decay best, unless single decays clearly prefer another.

    They do when lifetimes vary so much that their sum is no longer a few exponentials.
    """
    response = model.response
    assert response is not None
    binning = -(-len(model.times_ns) // _MOST_BINS) if np.all(np.diff(model.times_ns) > 0) else 1
    bins = len(model.times_ns) // binning

    def misfits(decays: Floats, summed: int) -> Callable[[float], Floats]:
        """Each row's misfit at a given shift, where a row is the sum of `summed` decays."""
        decays = decays[:, : bins * binning].reshape(len(decays), bins, binning).sum(axis=2)
        summed *= binning
        own = noise._replace(base=noise.base * summed, samples=float(bins))

        def at(shift_ns: float) -> Floats:
            tables = Tables(model, shift_ns, noise.free_offset, binning)
            return best_misfits(decays, tables, own, limits.offset * summed, components)

        return at

    decay, count = pooled[0][used], pooled[1]
    if not count or not np.ptp(decay):
        return 0.0
    of_pool = misfits(decay[None], count)
    # Start with the rising edges lined up, or unshifted if the window leaves the edge out.
    half_ns, peak_ns = _rise_ns(model.times_ns, decay)
    typical = model.curves(np.array([max(peak_ns - half_ns, response.width_ns) * 2]), 0.0)[0]
    lag_ns = half_ns - _rise_ns(model.times_ns, typical)[0]
    if model.period_ns is not None:
        lag_ns = math.remainder(lag_ns, model.period_ns)
    step_ns = response.width_ns / 10
    start_ns = lag_ns if half_ns < peak_ns else 0.0
    shift_ns = _minimise(lambda shift_ns: of_pool(shift_ns)[0], start_ns, step_ns, step_ns / 300)
    if half_ns == peak_ns and not of_pool(shift_ns)[0] < of_pool(0.0)[0] * (1 - 25 / bins):
        return 0.0  # a tail says next to nothing of the shift
    if count == 1:
        return shift_ns

    sample = rows[:: -(-rows.count // 509) | 1][:, used].astype(float)
    sample = sample[_sound(sample, limits.saturation)]
    sample = sample[np.argsort(np.ptp(sample, axis=1))[-_WITNESSES:]]
    if not len(sample):
        return shift_ns
    of_each = misfits(sample, 1)
    here = of_each(shift_ns)
    fitted = np.isfinite(here)
    # In units of each decay's own variance, so that the sum is a chi-square.
    variance = np.maximum(here[fitted] / bins, 1.0 if noise.gain else 1e-300)
    known = {shift_ns: float((here[fitted] / variance).sum())}

    def chi2(shift_ns: float) -> float:
        if shift_ns not in known:
            known[shift_ns] = float((of_each(shift_ns)[fitted] / variance).sum())
        return known[shift_ns]

    nudge_ns = step_ns / 10
    left, middle, right = (chi2(shift_ns + move) for move in (-nudge_ns, 0.0, nudge_ns))
    if not (left - right) ** 2 / 8 > 9 * max(left + right - 2 * middle, 0):  # within three sigma
        return shift_ns
    refined_ns = _minimise(chi2, shift_ns, nudge_ns, step_ns / 300)
    return refined_ns if middle - min(known.values()) > 9 else shift_ns
