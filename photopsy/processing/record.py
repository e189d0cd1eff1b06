"""What a record of decays shows of how it was measured."""

from typing import Any

import numpy as np

from photopsy.processing.lifetime.pooled import blank_run
from photopsy.processing.phasor import phasors


def recorded_samples(pooled: np.ndarray, *, counts: bool = True) -> np.ndarray:
    """False at the blank ends of a record, which the fitter leaves out too."""
    recorded = np.ones(pooled.size, bool)
    recorded[: blank_run(pooled, float(counts))] = False
    recorded[::-1][: blank_run(pooled[::-1], float(counts))] = False
    return recorded


def within_period(times_ns: np.ndarray, period_ns: float | None) -> np.ndarray:
    """False for a last bin that the period cuts short, and for the one before, which jitter drains."""
    usable = np.ones(times_ns.size, bool)
    if period_ns is not None and times_ns.size > 16:
        filled = (times_ns[0] + period_ns - times_ns[-1]) / np.median(np.diff(np.unique(times_ns)))
        usable[-2:] = not 0 < filled < 0.99
    return usable


def flat_background(pooled: np.ndarray) -> float | None:
    """The level at which a decay ends, or None if it is still falling there."""
    tail = pooled[int(np.argmax(pooled)) :]
    count = tail.size // 6
    if count < 4:
        return None
    earlier, last = tail[-2 * count : -count], tail[-count:]
    error = np.std(np.diff(last)) / np.sqrt(count)
    is_flat = earlier.mean() - last.mean() < 3 * error + 2e-4 * (tail[0] - last.mean())
    return float(last.mean()) if is_flat and 3 * error < 0.01 * (tail[0] - last.mean()) else None


def looks_like_counts(decays: np.ndarray) -> bool:
    """Whether `(..., t)` holds whole numbers from 0 up that scatter from sample to sample as photons do."""
    if decays.ndim == 3:
        decays = decays[:: max(decays.shape[0] // 48, 1), :: max(decays.shape[1] // 48, 1)]
    values = decays[np.isfinite(decays).all(-1)].astype(float)
    if np.any(values < 0) or np.any(values % 1):
        return False
    # The rise and the peak bend too sharply to tell scatter from shape.
    values = values[:, int(np.argmax(values.sum(0))) + 3 :]
    before, here, after = values[..., :-2], values[..., 1:-1], values[..., 2:]
    total = before + here + after
    # Given the total of three neighbours, Poisson counts make this 1 on average, however few they are.
    scatter = (2 * here - before - after)[total > 0] ** 2 / (2 * total[total > 0])
    # A camera can mimic counts at its dark level, so the brightest samples are judged on their own too.
    brightest = scatter[np.argsort(total[total > 0])[-max(scatter.size // 100, 200) :]]
    # Without the largest tenth, which holds any spikes, the mean for counts is 0.6 to 0.9.
    means = (np.sort(part)[: int(0.9 * part.size)].mean() for part in (scatter, brightest))
    return scatter.size >= 20 and all(0.35 < mean < 1.6 for mean in means)


def rising_edge(pooled: np.ndarray) -> np.ndarray | None:
    """A stand-in for an IRF that was not measured: the increments of the pooled decay up to its peak.

    It finds the time of the pulse, so phasors land near their true place. None if no rise was recorded.
    """
    peak = int(np.argmax(pooled))
    floor = pooled[: peak + 1].min()
    if pooled[peak] - floor < 0.3 * (pooled[peak] - pooled.min()) or peak == 0:
        return None
    start = np.flatnonzero(pooled[:peak] <= floor + 0.02 * (pooled[peak] - floor))[-1]
    edge = np.zeros(pooled.size)
    rise = np.diff(pooled[start : peak + 1])
    edge[start:peak] += rise / 2
    edge[start + 1 : peak + 1] += rise / 2
    return edge


def record_frequency_mhz(times_ns: np.ndarray, period_ns: float | None) -> float:
    """The light's own frequency if the record covers most of a period, and else one cycle a record."""
    length_ns = float(np.ptp(times_ns)) * (1 + 1 / (np.unique(times_ns).size - 1))
    return 1e3 / (period_ns if period_ns is not None and length_ns > 0.75 * period_ns else length_ns)


def record_phasors(
    decays: np.ndarray,
    times_ns: np.ndarray,
    recorded: np.ndarray,
    offset: float | np.ndarray,
    *,
    frequency_mhz: float,
    harmonic: int,
    **calibration: Any,
) -> np.ndarray:
    """Phasors `(...)` of one cycle of decays `(..., t)` in order of time.

    What the record lacks of that cycle, as at blank ends, is filled at the level of its last samples.
    `calibration` holds `irf`, `irf_times_ns` and `shift_ns`, as for `phasors`.
    """
    cycle_ns, start = 1e3 / frequency_mhz, int(np.argmax(recorded))
    inside = np.flatnonzero(recorded & (times_ns < times_ns[start] + cycle_ns * (1 - 1e-6)))
    decays, times_ns = decays[..., start : inside[-1] + 1], times_ns[start : inside[-1] + 1]
    options = {"frequency_mhz": frequency_mhz, "harmonics": harmonic, **calibration}
    seen = phasors(decays, times_ns=times_ns, offset=offset, **options)[..., 0]
    step_ns = np.ptp(times_ns) / (times_ns.size - 1)
    gap_ns = cycle_ns - times_ns.size * step_ns
    if gap_ns < 0.01 * step_ns:
        return seen
    gap_times_ns = times_ns[-1] + step_ns / 2 + gap_ns * (np.arange(64) + 0.5) / 64
    unseen = phasors(np.ones(64), times_ns=gap_times_ns, **options)[0]
    missing = gap_ns * (decays[..., -max(times_ns.size // 16, 1) :].mean(-1) - offset)
    with np.errstate(invalid="ignore", divide="ignore"):
        share = missing / (missing + step_ns * times_ns.size * (decays.mean(-1) - offset))
    return (seen + share * (unseen - seen)).astype(np.complex64)
