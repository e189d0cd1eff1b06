"""The gates taken so far, and sums over their pixels. Sums are in floating point, so none wraps."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from photopsy.processing.threads import in_parallel, kernel

_FULL_SCALES = (255, 1023, 4095, 16_383, 65_535)
_NOISE_SIGMAS = 6


@kernel
def _gather(image: np.ndarray, dark: np.ndarray, pixels: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(pixels)):
        sums[i] = np.float32(image[pixels[i]]) - dark[pixels[i]]


@kernel
def _gather_blocks(
    image: np.ndarray, dark: np.ndarray, pixels: np.ndarray, block: np.ndarray, sums: np.ndarray
) -> None:
    sums[:] = 0
    for i in range(len(pixels)):
        sums[block[i]] += np.float32(image[pixels[i]]) - dark[pixels[i]]


@kernel
def _total(image: np.ndarray, inside: np.ndarray) -> float:
    total = 0.0
    for i in range(len(image)):
        total += np.float64(image[i]) if inside[i] else 0.0
    return total


@dataclass(frozen=True)
class Stack:
    """Counts `(gate, pixel)` as the camera gave them. Every decay that it returns has the dark taken off."""

    counts: np.ndarray
    times_ns: np.ndarray
    dark: np.ndarray  # float32 (pixel,); zeros where none was measured
    shape: tuple[int, int]

    def mean_decay(self, inside: np.ndarray) -> np.ndarray:
        inside, totals = inside.ravel(), np.empty(len(self.counts))

        def work(start: int, stop: int) -> None:
            totals[start:stop] = [_total(image, inside) for image in self.counts[start:stop]]

        in_parallel(work, len(totals), block=self._gates_at_once)
        return (totals - _total(self.dark, inside)) / np.count_nonzero(inside)

    def decays(self, pixels: np.ndarray, block: np.ndarray | None = None) -> np.ndarray:
        """`(pixel, gate)` for flat indices, or `(block, gate)` with each pixel added to its block, from 0."""
        sums = np.empty((len(self.counts), len(pixels) if block is None else block.max() + 1), np.float32)
        pixels = pixels.astype(np.uint32)  # unsigned, so that no index is tested for counting from the end

        def work(start: int, stop: int) -> None:
            for gate in range(start, stop):
                if block is None:
                    _gather(self.counts[gate], self.dark, pixels, sums[gate])
                else:
                    _gather_blocks(self.counts[gate], self.dark, pixels, block, sums[gate])

        in_parallel(work, len(sums), block=self._gates_at_once)
        return sums.T

    def signal(self, readable: np.ndarray) -> tuple[np.ndarray, float]:
        """Each pixel's brightest gates less its dimmest, which no steady background enters, and its noise."""
        order = np.argsort(self.mean_decay(readable), kind="stable")
        count = int(np.clip(len(order) // 8, 1, 8))
        bright = self.counts[order[-count:]].mean(axis=0, dtype=np.float32)
        if len(order) < 3:
            return (bright - self.dark).reshape(self.shape), 0.0
        dim = self.counts[order[:count]].mean(axis=0, dtype=np.float32)
        pair = self.counts[order[:2]][:, readable.ravel()][:, :: readable.sum() // 20_000 + 1].astype(float)
        step = pair[1] - pair[0]
        noise = 1.4826 * np.median(np.abs(step - np.median(step))) / np.sqrt(count)
        return (bright - dim).reshape(self.shape), float(noise)

    @property
    def _gates_at_once(self) -> int:
        return max(2**20 // self.counts.shape[1], 1)


def saturated_pixels(highest: np.ndarray, saturation: float | None) -> np.ndarray:
    """If the camera's range is unknown, only a stack whose top is exactly a full scale has clipped."""
    if saturation is None:
        top = np.fmax.reduce(highest, axis=None)
        saturation = float(top) if top in _FULL_SCALES else np.inf
    return highest >= saturation


def lit_pixels(signal: np.ndarray, noise: float, threshold: float) -> np.ndarray:
    """Pixels that stand out, judged with their neighbours so that noise makes no specks."""
    signal = np.nan_to_num(signal, nan=0, posinf=0, neginf=0)
    smooth = ndimage.uniform_filter(signal, 3)
    level = max(threshold * float(np.percentile(smooth, 99.9)), _NOISE_SIGMAS * noise / 3)
    # The second test keeps the smoothing from drawing a dark rim round a bright specimen.
    return (smooth > level) & ((signal > level / 2) | (smooth < _NOISE_SIGMAS * noise))
