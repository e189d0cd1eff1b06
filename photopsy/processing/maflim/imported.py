"""Imported decays that are not the paper's kind of image: maps and views as `photopsy fit` makes them."""

from typing import Any

import numpy as np

from photopsy.data.errors import InputError
from photopsy.data.formats.decays import Decays
from photopsy.data.maflim import BANDS_NM
from photopsy.data.records import Calibration, Json, Map, Result
from photopsy.processing.decay_analysis import DecayAnalysis, analyse_decays
from photopsy.processing.maflim.bands import LEAST_SAMPLES
from photopsy.processing.record import looks_like_counts

# The maps of a fitted image, by the names that this modality gives them.
_MAPS = {"tau_avg_ns": "tau_intensity_ns", "tau_avg_error_ns": "tau_intensity_error_ns"}
_COMPONENT_MAPS = {
    "alpha_fast": ("amplitude_fraction", 0),
    "tau_fast_ns": ("tau_ns", 0),
    "tau_slow_ns": ("tau_ns", -1),
}


def noise_of(decays: np.ndarray, settings: Json) -> str:
    """What the file or the user said, or else what the values `(y, x, band, t)` show."""
    bands = np.moveaxis(decays, 2, 0)
    return settings["noise"] or ("poisson" if any(map(looks_like_counts, bands)) else "gaussian")


def step_ns(settings: Json) -> float:
    times_ns = settings["times_ns"]
    return (times_ns[-1] - times_ns[0]) / (len(times_ns) - 1)


def obstacles(decays: np.ndarray, noise: str, settings: Json, calibration: Calibration | None) -> list[str]:
    """What keeps these decays from giving the 54 features."""
    times_ns, step, bands = np.array(settings["times_ns"]), step_ns(settings), decays.shape[2]
    irf_times_ns = calibration.arrays["irf_times_ns"] if calibration else times_ns
    aligned = irf_times_ns.shape == times_ns.shape and np.allclose(irf_times_ns, times_ns, 0, step / 100)
    period_ns = settings["period_ns"] or np.inf
    found = {
        f"it has {bands} band{'s' * (bands > 1)}": bands != len(BANDS_NM),
        "it is no image": min(decays.shape[:2]) == 1,
        "it has no IRF": calibration is None,
        "it holds photon counts": noise == "poisson",
        "its samples are few or unevenly spaced": (
            len(times_ns) < LEAST_SAMPLES or not np.allclose(np.diff(times_ns), step, 0.02, 0)
        ),
        "its IRF is sampled at other times": not aligned,
        "the next pulse follows its record at once": period_ns < 2 * step * len(times_ns),
    }
    return [obstacle for obstacle, holds in found.items() if holds]


def _layers(band: DecayAnalysis, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Bands may be binned differently, so each one's maps go back on the image's own pixels."""
    if band.image is None or band.phasors.image is None:
        return {}
    fitted, step = band.image.maps, band.image.step
    layers = {ours: fitted[theirs] for ours, theirs in _MAPS.items()}
    layers |= {ours: fitted[theirs][n] for ours, (theirs, n) in _COMPONENT_MAPS.items() if theirs in fitted}
    layers |= {"phasor_g": band.phasors.image.real, "phasor_s": band.phasors.image.imag}
    pixels = np.ix_(np.arange(shape[0]) // step, np.arange(shape[1]) // step)
    return {name: values[pixels] for name, values in layers.items()}


def _hints(band: DecayAnalysis) -> list[str]:
    if band.image is None:
        return [f"Mean lifetime: {band.pooled.tau_intensity_ns:.3f} ns.", *band.notes]
    pixels, width = band.image.shown.size, band.image.width
    return [
        *band.notes,
        *[f"Binned {width} × {width} pixels to gather enough photons."] * (width > 1),
        *(f"Withheld: {count / pixels:.1%} {cause}." for cause, count in band.image.withheld.items()),
    ]


def _stacked(of_bands: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """Each name's values `(band, ...)`, NaN for a band that has none."""
    shapes = {name: np.shape(values) for band in of_bands for name, values in band.items()}
    return {
        name: np.array([band.get(name, np.full(shape, np.nan, np.float32)) for band in of_bands])
        for name, shape in shapes.items()
    }


def result_of(
    decays: np.ndarray, noise: str, settings: Json, calibration: Calibration | None, components: int
) -> Result:
    """Each band of `(y, x, band, t)` on its own."""
    times_ns, is_image = np.array(settings["times_ns"]), decays.shape[:2] != (1, 1)
    responses = calibration.arrays if calibration else {}
    layers: list[dict[str, np.ndarray]] = []
    curves: list[dict[str, Any]] = []
    fitted: list[DecayAnalysis | None] = []
    hints, problems = list(settings["notes"]), []
    for index, name in enumerate(settings["bands"]):
        values, prefix = decays[:, :, index], name and f"{name.capitalize()}: "
        source = Decays(
            values=values if is_image else values[0, 0],
            times_ns=times_ns,
            irf=responses["irf"][index] if responses else None,
            irf_times_ns=responses.get("irf_times_ns"),
            period_ns=settings["period_ns"],
            noise=noise,
            pixel_um=settings["pixel_um"],
            saturation=settings["saturation"],
            notes=(),
        )
        layers.append({"signal": values.sum(axis=-1, dtype=np.float32)} if is_image else {})
        curves.append({})
        try:
            band = analyse_decays(source, components=components)
        except InputError as error:
            problems.append(f"{prefix}{error}")
            fitted.append(None)
            continue
        fitted.append(band)
        hints += [prefix + hint for hint in _hints(band)]
        layers[-1] |= _layers(band, values.shape)
        curves[-1] = {
            "decays": band.decay[None],
            "fits": band.pooled.curve()[None],
            "pooled_tau_ns": band.pooled.tau_ns,
            "pooled_tau_avg_ns": band.pooled.tau_intensity_ns,
            "phasor_gs": [band.phasors.pooled.real, band.phasors.pooled.imag],
        }

    size, unit = settings["pixel_um"] and (settings["pixel_um"],) * 2, "counts" * (noise == "poisson")
    channels = tuple(name or "decay" for name in settings["bands"])
    maps = {
        name: Map(values, "cyx", "ns" if name.endswith("_ns") else unit * (name == "signal"), size, channels)
        for name, values in _stacked(layers).items()
    }
    made = {
        "bands": settings["bands"],
        "noise": noise,
        "unit": unit,
        "decays_of": ["Pooled decay" if is_image else "Decay"],
        "model": next((band.pooled.model for band in fitted if band), None),
        "shift_ns": [band.shift_ns if band else 0.0 for band in fitted],
        "phasor_mhz": [band and band.phasors.frequency_mhz for band in fitted],
        "binning": [band.image.width if band and band.image else 1 for band in fitted],
        "tau_avg_ns": [band and float(band.pooled.tau_intensity_ns) for band in fitted],
    }
    all_curves = _stacked(curves) | responses | {"times_ns": np.sort(times_ns)}
    return Result(maps, all_curves, problems=tuple(problems), hints=tuple(hints), settings=made)
