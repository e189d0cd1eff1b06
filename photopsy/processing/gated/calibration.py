"""The dark frame, the intensifier's noise and the instrument's response, from runs on references."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline

from photopsy.data.errors import InputError
from photopsy.data.gated import Layout
from photopsy.data.records import Calibration, Header, Recording
from photopsy.processing.binning import sum_blocks
from photopsy.processing.lifetime import fit_decays

_TILES = 8  # along each side of the field, for the gate's opening time
_PULSE_TOLERANCE_NS = 0.1
_DYE_TOLERANCE = 0.05


@dataclass(frozen=True)
class Response:
    times_ns: np.ndarray
    values: np.ndarray  # (t, ...)

    @classmethod
    def of(cls, times_ns: np.ndarray, reference: np.ndarray, lifetime_ns: float | None) -> "Response":
        """A scatterer's signal is the response. A dye's, d, gives it as d + τ·d′, earlier pulses or none."""
        times_ns, which, repeats = np.unique(times_ns, return_inverse=True, return_counts=True)
        values = np.zeros((len(times_ns), *reference.shape[1:]))
        np.add.at(values, which, reference)
        values = (values.T / repeats).T
        if not lifetime_ns:
            return cls(times_ns, values)
        # Away from the rise the two terms cancel, and leave only the noise that the derivative amplified.
        pooled = values.reshape(len(values), -1).sum(axis=1)
        peak = int(pooled.argmax())
        before = np.flatnonzero(pooled[:peak] - pooled.min() < 0.01 * np.ptp(pooled))
        if not before.size or peak - before[-1] < 3:
            raise InputError("The reference dye needs gates before its rise, and 3 on it. Use finer steps.")
        foot = before[-1]
        end_ns = times_ns[peak] + 0.3 * (times_ns[peak] - times_ns[foot])
        near = (times_ns >= times_ns[max(foot - 3, 0)]) & (times_ns <= end_ns)
        spline = make_interp_spline(times_ns[near], values[near], k=3)
        fine_ns = np.linspace(times_ns[near][0], times_ns[near][-1], 4 * near.sum())
        return cls(fine_ns, spline(fine_ns) + lifetime_ns * spline(fine_ns, 1))

    @property
    def width_ns(self) -> float:
        """Of a response `(t,)`, at half its height."""
        return float(np.ptp(self.times_ns[self.values > self.values.max() / 2]))

    @property
    def centre_ns(self) -> np.ndarray:
        """The centroid of the main peak."""
        pooled = self.values.reshape(len(self.values), -1).sum(axis=1)
        high = self.times_ns[pooled > pooled.max() / 2]
        near = np.abs(self.times_ns - (high[0] + high[-1]) / 2) <= np.ptp(high) + 0.1
        weights = np.gradient(self.times_ns) * near
        return np.tensordot(weights * self.times_ns, self.values, 1) / np.tensordot(weights, self.values, 1)


@dataclass(frozen=True)
class References:
    """What an analysis takes from a calibration. None marks what was not measured."""

    dark: np.ndarray | None = None
    response: Response | None = None
    late_ns: np.ndarray | None = None  # how much later than the response each pixel's gate opens
    gain: float | None = None  # variance for each count of signal
    read_noise: float = 0.0

    @classmethod
    def of(cls, calibration: Calibration | None, header: Header) -> "References":
        if calibration is None:
            return cls()
        arrays, values = calibration.arrays, calibration.values
        aiming = header.settings.get("aiming_for_ms")
        for name, value in calibration.settings.items():
            if (now := header.settings.get(name)) != value and not (aiming and name == "exposure_ms"):
                raise InputError(
                    f"The calibration was made with {name} = {value}, and this stack with {now}. "
                    "Calibrate again."
                )
        response = late_ns = None
        if "reference" in arrays:
            response = Response.of(arrays["reference_times_ns"], arrays["reference"], values.get("dye_ns"))
        if "late_ns" in arrays:
            rows, columns = (np.arange(size) // values["tile"] for size in header.frame_shape)
            late_ns = arrays["late_ns"][np.ix_(rows, columns)]
        return cls(arrays.get("dark"), response, late_ns, values.get("gain"), values.get("read_noise", 0.0))


def calibration_from(
    dark: Recording, reference: Recording, pulse_ns: float, dye_ns: float | None
) -> Calibration:
    """`reference` is a scatterer, or a dye of lifetime `dye_ns`, and ends with repeats of one bright gate."""
    layout = Layout.of(reference.header)
    if Layout.of(dark.header).calibrated_settings() != layout.calibrated_settings():
        raise InputError(
            "The dark frames and the reference were taken at different settings. Take both again."
        )
    saturation = layout.saturation or np.inf
    level, read_noise = _dark_frame(dark, saturation)
    times_ns = np.array(layout.delays_ns)
    repeated = np.flatnonzero(times_ns == times_ns[-1])
    tile = -(-max(level.shape) // _TILES)
    tiles, repeats, clipped = [], [], np.zeros(level.shape, bool)
    for frame in reference.frames:
        clipped |= frame.array >= saturation
        tiles.append(sum_blocks(frame.array - level, tile))
        if frame.index in repeated:
            repeats.append(frame.array - level)
    if clipped.mean() > 0.001:
        raise InputError(f"The reference saturates {clipped.mean():.1%} of the pixels. Dim it with a filter.")
    by_tile = np.array(tiles, float) / level.size
    curve = by_tile.sum(axis=(1, 2))
    if np.ptp(curve) < 20 * read_noise:
        raise InputError("The reference shows no pulse. Check the laser, the reference and scan.pulse_ps.")

    reach_ns = 0.2 + (layout.gate_ps or 0) / 1e3
    _check_kind(times_ns, curve, times_ns[curve.argmax()] + reach_ns, dye_ns)
    centre_ns = float(Response.of(times_ns, curve, dye_ns).centre_ns)
    if abs(centre_ns - pulse_ns) > _PULSE_TOLERANCE_NS:
        raise InputError(
            f"The pulse lies at about {centre_ns * 1e3:.0f} ps, and the rig file says {pulse_ns * 1e3:.0f}. "
            "Set scan.pulse_ps to it, and calibrate again."
        )
    if not dye_ns:
        curve = _without_floor(curve, np.abs(times_ns - centre_ns) > reach_ns)
    brightness = np.ptp(by_tile, axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        late_ns = Response.of(times_ns, by_tile, dye_ns).centre_ns - centre_ns
    late_ns = np.where(brightness > 0.1 * brightness.max(), late_ns, 0).astype(np.float32)
    return Calibration(
        {"dark": level, "reference": curve, "reference_times_ns": times_ns, "late_ns": late_ns},
        {
            "dye_ns": dye_ns,
            "gain": _gain(np.array(repeats)[:, ~clipped], read_noise),
            "read_noise": read_noise,
            "tile": tile,
            "pulse_ns": centre_ns,
            "opening_spread_ns": float(np.ptp(late_ns)),
        },
        layout.calibrated_settings(),
    )


def _without_floor(curve: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Far from the pulse, keep only real reflections: summed over the scan, noise would pass for a tail."""
    curve = curve - np.median(curve[far])
    return np.where(far & (np.abs(curve) < 5 * 1.4826 * np.median(np.abs(curve[far]))), 0, curve)


def _dark_frame(take: Recording, saturation: float) -> tuple[np.ndarray, float]:
    frames = np.array([frame.array for frame in take.frames], np.float32)
    level, read_noise = frames.mean(axis=0), float(np.sqrt(frames.var(axis=0, ddof=1).mean()))
    if np.median(level) > 0.25 * saturation or np.ptp(frames.mean(axis=(1, 2))) > max(2 * read_noise, 1):
        raise InputError(
            "The dark frames are bright or unsteady: light reaches the camera. Close the enclosure."
        )
    return level, read_noise


def _gain(repeats: np.ndarray, read_noise: float) -> float:
    """Photon transfer: the variance among repeats over their mean, with the laser's flicker taken out."""
    levels = repeats.mean(axis=1, keepdims=True, dtype=float)
    steady = repeats * (levels.mean() / levels)
    gain = (steady.var(axis=0, ddof=1).mean() - read_noise**2) / levels.mean()
    if not gain > 0:
        raise InputError("The reference is too dim to measure the intensifier's noise. Make it brighter.")
    return float(gain)


def _check_kind(times_ns: np.ndarray, curve: np.ndarray, tail_ns: float, dye_ns: float | None) -> None:
    if len(set(times_ns[times_ns >= tail_ns])) < 4:
        raise InputError("The pulse lies at the very end of the scan. Raise scan.pulse_ps.")
    if not dye_ns:
        if curve[times_ns >= tail_ns].max() > 0.1 * curve.max():
            raise InputError(
                "The reference glows after the pulse, so it is no scatterer. Use one, or give the dye's "
                "lifetime as reference_dye_ns in the rig file."
            )
        return
    fit = fit_decays(
        curve, times_ns=times_ns, components=1, noise="gaussian", period_ns=None, window_ns=(tail_ns, None)
    )
    found_ns = float(fit.tau_intensity_ns)
    if not abs(found_ns / dye_ns - 1) <= _DYE_TOLERANCE:
        seen = f"a lifetime of {found_ns:.3g} ns" if fit.valid else "no decay"
        raise InputError(f"The reference shows {seen}, and the rig file says {dye_ns:g} ns. Check the dye.")
