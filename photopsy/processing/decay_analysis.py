"""Everything that one decay, or one image of decays, yields: pooled fit, lifetime maps and phasors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from photopsy.data.errors import InputError
from photopsy.data.formats.decays import Decays
from photopsy.processing import record
from photopsy.processing.decay_image import LifetimeMaps, Pool, lifetime_maps, pool_pixels
from photopsy.processing.lifetime import DecayFit, Reason, fit_decays, saturation_of

Window = tuple[float | None, float | None]
_POOR_CHI2 = 3


@dataclass(frozen=True)
class Phasors:
    pooled: complex
    image: np.ndarray | None  # on the grid of the lifetime maps, and NaN where they are
    frequency_mhz: float
    reference: str  # what marked the pulse: "IRF", "rising edge" or "first sample"


@dataclass(frozen=True)
class DecayAnalysis:
    source: Decays  # in order of time
    decay: np.ndarray  # of all sound pixels
    pooled: DecayFit
    phasors: Phasors
    image: LifetimeMaps | None
    shift_ns: float  # of the IRF, for the maps and phasors
    notes: tuple[str, ...]


def analyse_decays(
    source: Decays,
    *,
    components: int,
    window_ns: Window | None = None,
    shift_ns: float | None = None,
    offset: float | None = None,
    binning: int | None = None,
    harmonic: int = 1,
) -> DecayAnalysis:
    """Fit the pooled decay, then the pixels with its window. `offset` is that of one pixel.

    The noise of `source` must be settled, and a period of None means a single shot.
    """
    if np.any(np.diff(source.times_ns) < 0):
        order = np.argsort(source.times_ns, kind="stable")
        source = replace(source, values=source.values[..., order], times_ns=source.times_ns[order])
    is_image = source.values.ndim == 3
    image = source.values if is_image else source.values[None, None]
    if binning is not None and not 1 <= binning <= max(image.shape[:2]):
        raise InputError(
            f"The binning is a width in pixels, from 1 to {max(image.shape[:2])}, not {binning}."
        )
    pool = pool_pixels(image, saturation_of(image) if source.saturation is None else source.saturation)
    pooled_offset = offset and offset * pool.pixels
    model: dict[str, Any] = {
        "times_ns": source.times_ns,
        "irf": source.irf,
        "irf_times_ns": source.irf_times_ns,
        "components": components,
        "noise": source.noise,
        "period_ns": source.period_ns,
        "use": record.within_period(source.times_ns, source.period_ns),
    }
    start_ns, stop_ns = window_ns or (None, None)
    if source.gate_ps and source.irf is None and start_ns is None:  # by then the gate has passed the pulse
        window_ns = float(source.times_ns[pool.decay.argmax()]) + source.gate_ps / 1e3, stop_ns
    pooled = _fit_pooled(pool.decay, window_ns, shift_ns, offset=pooled_offset, **model)
    if not pooled.valid:
        raise InputError(
            f"The {'pooled ' * is_image}decay gives no lifetime: {Reason(int(pooled.reason)).text}. "
            "Check the time step, the IRF and the window, or try fewer components."
        )
    if shift_ns is None and source.irf is not None and pool.pixels > 1:
        # The shift that suits a few exponentials best is too early for a sum of unlike pixels.
        shift_ns = _fit_pooled(
            pool.decay, window_ns, None, offset=pooled_offset, mixed=True, **model
        ).shift_ns
    else:
        shift_ns = pooled.shift_ns
    maps = None
    if is_image:
        fixed = {"window_ns": pooled.window_ns, "shift_ns": shift_ns, "offset": offset}
        maps = lifetime_maps(image, pool, binning, **fixed, **model)
    phasors = _phasors(source, pool, pooled, maps, shift_ns, pooled_offset, harmonic)
    return DecayAnalysis(
        source, pool.decay, pooled, phasors, maps, shift_ns, source.notes + _notes(source, pooled, maps)
    )


def _fit_pooled(
    decay: np.ndarray, window_ns: Window | None, shift_ns: float | None, **model: Any
) -> DecayFit:
    """Only the rise tells the IRF's shift, so it is consulted even when the window leaves it out."""
    start_ns, stop_ns = window_ns or (None, None)
    half_way_ns = model["times_ns"][np.argmax(decay >= (decay.max() + np.median(decay)) / 2)]
    if shift_ns is None and model["irf"] is not None and start_ns is not None and start_ns >= half_way_ns:
        shift_ns = fit_decays(decay, window_ns=(None, stop_ns), **model).shift_ns
    return fit_decays(decay, window_ns=window_ns, shift_ns=shift_ns, **model)


def _phasors(
    source: Decays,
    pool: Pool,
    pooled: DecayFit,
    maps: LifetimeMaps | None,
    shift_ns: float,
    offset: float | None,
    harmonic: int,
) -> Phasors:
    counted = source.noise == "poisson"
    recorded = record.recorded_samples(pool.decay, counts=counted)
    times_ns, decay = source.times_ns[recorded], pool.decay[recorded]
    options: dict[str, Any]
    if source.irf is not None:
        reference = "IRF"
        options = {"irf": source.irf, "irf_times_ns": source.irf_times_ns, "shift_ns": shift_ns}
    elif (edge := record.rising_edge(decay)) is not None:
        reference, options = "rising edge", {"irf": edge, "irf_times_ns": times_ns}
    else:
        reference, options = "first sample", {"shift_ns": float(times_ns[0])}
    frequency_mhz = record.record_frequency_mhz(times_ns, source.period_ns)
    options |= {"frequency_mhz": frequency_mhz, "harmonic": harmonic}

    # A fitted offset also holds slow light, so the phasors of counts lose only a background that is seen.
    if offset is None:
        offset = (record.flat_background(decay) or 0.0) if counted else float(pooled.offset)
    image = None
    if maps is not None and maps.shown.any():
        offsets = maps.pixels * offset / pool.pixels if counted else maps.offsets
        image = np.full(maps.shown.shape, complex(np.nan, np.nan), np.complex64)
        image[maps.shown] = record.record_phasors(maps.decays, source.times_ns, recorded, offsets, **options)
    whole = record.record_phasors(pool.decay, source.times_ns, recorded, offset, **options)
    return Phasors(complex(whole), image, harmonic * frequency_mhz, reference)


def _notes(source: Decays, pooled: DecayFit, maps: LifetimeMaps | None) -> tuple[str, ...]:
    notes = []
    if source.irf is None:
        notes.append("There is no IRF, so this is a tail fit: amplitudes are those at the window's start.")
    if pooled.components > 1 and not pooled.resolved:
        notes.append("The components cannot be told apart: trust only the mean lifetime, or fit fewer.")
    if source.noise == "poisson" and pooled.chi2 > _POOR_CHI2:
        notes.append(
            f"Reduced χ² is {float(pooled.chi2):,.1f}, where a full description gives 1: "
            "the lifetimes are a summary, less certain than their errors say."
        )
    if maps is not None and not maps.shown.any():
        notes.append("No pixel has enough signal for a lifetime. Try wider binning, or fewer components.")
    return tuple(notes)
