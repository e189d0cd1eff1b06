"""Phasors beside PhasorPy, with as many threads as there are cores."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.harness import Row, peer, seconds
from photopsy.processing import phasors


def run() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    volts = np.exp(-np.arange(447) / 40).astype("f4") + 0.01 * rng.standard_normal((140, 140, 447), "f4")
    counts = np.tile(rng.poisson(30 * np.exp(-np.arange(256) / 50), (64, 512, 256)).astype("u2"), (8, 1, 1))
    stack = np.ascontiguousarray(np.moveaxis(counts, -1, 0))
    for work, stored, axis, harmonics, ratio in (
        ("Nine phasor harmonics, 140 × 140 × 447 float32", volts, -1, range(1, 10), 4),
        ("One harmonic, 512 × 512 × 256 uint16", counts, -1, (1,), 3),
        ("The same with time first", stack, 0, (1,), None),
    ):
        theirs = peer("phasors", decays=stored, axis=axis, harmonics=harmonics)
        ours = partial(phasors, np.moveaxis(stored, axis, -1), dt_ns=0.4, harmonics=harmonics)
        np.testing.assert_allclose(ours()[-1, :, -1].imag, theirs["last_row_s"], atol=1e-4)
        yield Row(work, seconds(ours, 15), peer=theirs["seconds"], peer_name=theirs["name"], ratio=ratio)
