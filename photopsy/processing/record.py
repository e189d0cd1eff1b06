"""What a record of decays shows of how it was measured."""

import numpy as np

_EDGE_SAMPLES = 2
_LEVEL_SAMPLES = 9


def recorded_samples(pooled: np.ndarray) -> np.ndarray:
    """False at the blank ends of a histogram, where the timing electronics count nothing.

    The samples at the edge of a blank end go too: they are partly filled, or collect its photons.
    """
    used = np.ones(pooled.size, bool)
    for counts, mask in ((pooled, used), (pooled[::-1], used[::-1])):
        blank = int(np.argmax(counts != 0))
        inside = counts[blank : blank + _LEVEL_SAMPLES]
        # Zeros are real if the level beside them could give them by chance, or if the pulse follows at once.
        if blank * np.median(inside) >= 20 and inside.max() < counts.max():
            mask[: blank + _EDGE_SAMPLES] = False
    return used


def looks_like_counts(decays: np.ndarray) -> bool:
    """Whether `(..., t)` holds whole numbers from 0 up that scatter from sample to sample as photons do."""
    if decays.ndim == 3:
        decays = decays[:: max(decays.shape[0] // 48, 1), :: max(decays.shape[1] // 48, 1)]
    values = decays[np.isfinite(decays).all(-1)].astype(float)
    if np.any(values < 0) or np.any(values % 1):
        return False
    before, here, after = values[..., :-2], values[..., 1:-1], values[..., 2:]
    total = before + here + after
    # Given the total of three neighbours, Poisson counts make this 1 on average, however few they are.
    scatter = np.sort((2 * here - before - after)[total > 0] ** 2 / (2 * total[total > 0]))
    # The largest tenth holds the rising edge. Without it, the mean for counts is 0.6 to 0.9.
    return scatter.size >= 20 and bool(0.3 < scatter[: int(0.9 * scatter.size)].mean() < 2)


def rising_edge(times_ns: np.ndarray, pooled: np.ndarray) -> np.ndarray | None:
    """A stand-in for an IRF that was not measured: the increments of the pooled decay up to its peak.

    It finds the time of the pulse, so phasors land near their true place. None if no rise was recorded.
    """
    peak = int(np.argmax(pooled))
    floor = pooled[: peak + 1].min()
    if pooled[peak] - floor < 0.3 * (pooled[peak] - pooled.min()) or peak == 0:
        return None
    start = np.flatnonzero(pooled[:peak] <= floor + 0.02 * (pooled[peak] - floor))[-1]
    edge = np.zeros(times_ns.size)
    rise = np.diff(pooled[start : peak + 1])
    edge[start:peak] += rise / 2
    edge[start + 1 : peak + 1] += rise / 2
    return edge
