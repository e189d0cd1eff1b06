"""What an emulated digitizer is wired to."""

from collections.abc import Callable
from typing import Protocol

import numpy as np


class Shots(Protocol):
    """The triggers that have come since a digitizer was armed, and the signal round each."""

    def count(self) -> int: ...

    def trigger_s(self) -> np.ndarray: ...

    def start_ns(self) -> np.ndarray:
        """From each trigger to its record's first sample. The sample clock runs free, so this varies."""

    def volts(self, first: int, count: int) -> np.ndarray: ...


Inputs = Callable[
    [int, int, float, float], Shots
]  # records, samples, dt_ns and pretrigger_ns, given at arming


def quantise(volts: np.ndarray, volts_per_code: float, volts_at_zero: float, bits: int) -> np.ndarray:
    """A converter of `bits`, whose codes fill the top of 16."""
    step = 1 << (16 - bits)
    levels = np.rint((volts - np.float32(volts_at_zero)) * np.float32(1 / (volts_per_code * step)))
    return levels.clip(-32768 // step, 32767 // step).astype("<i2") * np.int16(step)
