"""A digitizer's records, cut into bands and put on the calibration's clock."""

import numpy as np

from photopsy.data.errors import InputError
from photopsy.data.maflim import Layout
from photopsy.data.records import Calibration, Frame
from photopsy.processing.maflim.preprocess import Mask
from photopsy.processing.threads import in_parallel, kernel

REACH = 3  # samples that the interpolation needs on each side


@kernel
def _resample(
    codes: np.ndarray, places: np.ndarray, lengths: np.ndarray, gain: float, zero: float, out: np.ndarray
) -> None:
    """Six-point Lagrange interpolation from `places (record, band)`. A window off the record is NaN."""
    volts = np.empty(codes.shape[1], np.float32)
    taps = np.empty(2 * REACH, np.float32)
    for i in range(len(codes)):
        for t in range(len(volts)):
            volts[t] = np.float32(codes[i, t]) * np.float32(gain) + np.float32(zero)
        for band in range(len(lengths)):
            place, length, target = places[i, band], lengths[band], out[i, band]
            inside = REACH - 1 <= place < len(volts) - length - REACH + 1
            for t in range(length if inside else 0, len(target)):
                target[t] = 0 if inside else np.nan
            if not inside:
                continue
            first = int(place) - REACH + 1
            for j in range(len(taps)):
                above = below = 1.0
                for k in range(len(taps)):
                    if k != j:
                        above, below = above * (place - first - k), below * (j - k)
                taps[j] = above / below
            a, b, c, d, e, f = taps[0], taps[1], taps[2], taps[3], taps[4], taps[5]
            v = volts[first:]
            for t in range(length):
                target[t] = (
                    a * v[t] + b * v[t + 1] + c * v[t + 2] + d * v[t + 3] + e * v[t + 4] + f * v[t + 5]
                )


def starts_of(frame: Frame) -> np.ndarray:
    """The time in ns from the trigger to each record's first sample."""
    starts = np.asarray(frame.facts.get("start_ns", ()), float)
    if starts.ndim and starts.shape != (len(frame.array),):
        raise InputError(f"Block {frame.index} does not say when each of its records starts (start_ns).")
    return np.broadcast_to(starts, len(frame.array))


@kernel
def _extremes(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lowest, highest = codes[:, 0].copy(), codes[:, 0].copy()
    for i in range(len(codes)):
        low = high = codes[i, 0]
        for t in range(codes.shape[1]):
            low, high = min(low, codes[i, t]), max(high, codes[i, t])
        lowest[i], highest[i] = low, high
    return lowest, highest


def screen_records(frame: Frame, layout: Layout) -> np.ndarray:
    """The `Mask` of each record: saturated if it touches a limit of the digitizer, empty if it is flat."""
    lowest, highest = _extremes(np.require(frame.array, requirements=["C", "W"]))
    clipped = (lowest <= layout.code_limits[0]) | (highest >= layout.code_limits[1])
    return np.select([clipped, lowest == highest], [Mask.SATURATED, Mask.EMPTY]).astype(np.uint8)


def windows(frame: Frame, layout: Layout, start_ns: np.ndarray, lengths: np.ndarray, out: np.ndarray) -> None:
    """Fill `out (record, window, t)` with volts, positive for light, and zeros past each window's length."""
    codes, lengths = np.require(frame.array, requirements=["C", "W"]), lengths.astype(np.int64)
    places = (start_ns - starts_of(frame)[:, None]) / layout.dt_ns
    scale = float(layout.polarity * layout.volts_per_code), float(layout.polarity * layout.volts_at_zero)
    in_parallel(
        lambda a, b: _resample(codes[a:b], places[a:b], lengths, *scale, out[a:b]), len(out), block=700
    )


def split(frame: Frame, layout: Layout, calibration: Calibration, out: np.ndarray) -> np.ndarray:
    """Fill the frame's rows `out (y, x, band, t)`, and return the `Mask` of their pixels."""
    arrays, pixels = calibration.arrays, out.reshape(-1, *out.shape[2:])
    windows(frame, layout, arrays["band_start_ns"], arrays["band_samples"], pixels)
    mask = screen_records(frame, layout)
    mask[np.isnan(pixels[:, :, 0]).any(axis=1)] = Mask.NOT_FINITE
    mask = mask.reshape(out.shape[:2])
    if layout.serpentine:
        backwards = slice((frame.index * len(out) + 1) % 2, None, 2)
        out[backwards] = out[backwards, ::-1]
        mask[backwards] = mask[backwards, ::-1]
    return mask
