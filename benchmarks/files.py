"""The `fit` command from the shell, start-up included, and the reader of tables."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import exponnorm, norm

from benchmarks.harness import Row, command, seconds
from photopsy.data.tables import read_table, write_csv


def _histograms(times_ns: np.ndarray, photons: float, *shape: int) -> np.ndarray:
    mean = sum(exponnorm.pdf(times_ns, tau_ns / 0.1, 2, 0.1) for tau_ns in (0.4, 2.5))
    return np.random.default_rng(0).poisson(photons * mean / mean.sum(), (*shape, times_ns.size))


def run() -> Iterator[Row]:
    options = ("--components", 2, "--single-shot", "--json")
    with tempfile.TemporaryDirectory() as name:
        decay, image, features = (Path(name) / file for file in ("decay.csv", "image.npz", "features.csv"))
        times_ns = np.arange(4096) * 0.01
        columns = (times_ns, _histograms(times_ns, 1e6), norm.pdf(times_ns, 2, 0.1))
        write_csv(decay, ("time_ns", "decay", "irf"), zip(*columns, strict=True))
        yield Row(
            "`fit` of one decay, 4096 bins", seconds(lambda: command("fit", decay, *options), 3), budget=2
        )

        times_ns = np.arange(256) * 0.05
        counts = _histograms(times_ns, 200, 256, 256).astype(np.uint16)
        np.savez(image, counts=counts, time_ns=times_ns, irf=norm.pdf(times_ns, 2, 0.1))
        options += ("--axes", "y,x,t", "--out", Path(name) / "out")
        yield Row(
            "`fit` of 256 × 256 × 256, with its report", seconds(lambda: command("fit", image, *options), 1)
        )

        names = [f"feature_{n}" for n in range(50)]
        write_csv(features, names, np.random.default_rng(0).random((2000, len(names))))
        yield Row(
            "A table of 2000 × 50 numbers", seconds(lambda: [*map(read_table(features).numbers, names)], 3)
        )
