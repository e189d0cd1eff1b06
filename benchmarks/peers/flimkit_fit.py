"""FLIMKit's bare Numba kernel on every core: no checks, errors or copies, and the offset is given to it."""

import json
import sys

import numpy as np
from flimkit.FLIM.nb_freetau import fitFreeTau

from benchmarks.harness import seconds

given = np.load(sys.argv[1])
decays, dt_ns = np.ascontiguousarray(given["decays"], float), float(given["dt_ns"])
irf, start_ns = given["irf"] / given["irf"].sum(), given["start_ns"].astype(float)
n = len(start_ns)
weights = decays if given["counts"] else np.ones_like(decays)
offsets = np.full(len(decays), float(given["offset"]))
amplitude = (decays.mean(axis=0) - offsets[0]).sum() * dt_ns / start_ns.sum()
start = np.r_[start_ns, np.full(n, amplitude)]
lowest, highest = np.r_[np.full(n, 0.05), np.zeros(n)], np.r_[np.full(n, 50.0), np.full(n, 100 * amplitude)]
samples = np.arange(decays.shape[1])
answers = []


def fit():
    # 200 steps and 1e-8 are what FLIMKit itself passes.
    answers[:] = fitFreeTau(decays, weights, offsets, irf, samples, dt_ns, start, lowest, highest, 200, 1e-8)


elapsed = seconds(fit, repeats=3)
tau_ns, amplitudes = answers[0][:, :n], answers[0][:, n:]
mean_ns = (amplitudes * tau_ns**2).sum(axis=1) / (amplitudes * tau_ns).sum(axis=1)
error = np.sqrt(np.nanmean((mean_ns / given["true_mean_ns"] - 1) ** 2))
print(json.dumps({"seconds": elapsed, "rms_error": float(error)}))
