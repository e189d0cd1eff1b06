"""The paper's pipeline from the fastest public parts, on every core, with no checks or errors."""

import json
import os
import sys

import numpy as np
from flimkit.FLIM.nb_freetau import fitFreeTau
from phasorpy.phasor import phasor_from_signal
from scipy.ndimage import uniform_filter
from sklearn.cluster import KMeans

from benchmarks.harness import seconds

given = np.load(sys.argv[1])
raw, irf, dt_ns, saturation = given["decays"], given["irf"], float(given["dt_ns"]), float(given["saturation"])
lengths = [np.flatnonzero(band).max() + 1 for band in irf]
harmonics = list(range(1, 10))
answer = {}


def preprocess():
    sound = raw.max(axis=(2, 3)) < saturation
    decays = uniform_filter(raw * sound[..., None, None], (5, 5, 1, 1), mode="constant")[sound]
    decays /= uniform_filter(sound.astype("f4"), 5, mode="constant")[sound][:, None, None]
    bright = np.ones(len(decays), bool)
    for band, length in enumerate(lengths):
        own, ends = decays[:, band, :length], np.r_[:5, length - 5 : length]
        design = np.vander(np.arange(length, dtype="f4"), 2)
        own -= own[:, ends] @ (design @ np.linalg.pinv(design[ends])).T
        bright &= own.max(axis=1) > 10 ** (15 / 20) * own[:, ends].std(axis=1)
    return decays[bright]


def fit(decays, response):
    decays = decays.astype(float)
    amplitude = decays.mean(axis=0).sum() * dt_ns / 5
    start, lowest = np.array([1, 4, amplitude, amplitude]), np.array([0.05, 0.05, 0, 0])
    highest = np.array([50, 50, 100 * amplitude, 100 * amplitude])
    flat, none, used = np.ones_like(decays), np.zeros(len(decays)), np.arange(len(response))
    # 200 steps and 1e-8 are what FLIMKit itself passes.
    found = fitFreeTau(
        decays, flat, none, response / response.sum(), used, dt_ns, start, lowest, highest, 200, 1e-8
    )[0]
    tau, alpha = found[:, :2], found[:, 2:]
    light = (alpha * tau).sum(axis=1)
    return light, alpha[:, 0] / alpha.sum(axis=1), *tau.T, (alpha * tau**2).sum(axis=1) / light


def joined_phasors(decays):
    """Equation 17."""
    _, g, s = phasor_from_signal(
        decays.reshape(len(decays), -1),
        harmonic=harmonics,
        axis=-1,
        use_fft=False,
        dtype="f4",
        num_threads=os.cpu_count(),
    )
    _, irf_g, irf_s = phasor_from_signal(irf.ravel(), harmonic=harmonics)
    return (g + 1j * s) / (irf_g + 1j * irf_s)[:, None]


def pipeline():
    decays = preprocess()
    first = KMeans(2, random_state=0).fit_predict(decays.reshape(len(decays), -1)) == 0
    light, *rest = np.stack([fit(decays[:, b, :n], irf[b, :n]) for b, n in enumerate(lengths)], axis=1)
    maps = np.concatenate([light / light.sum(axis=0), light[[0, 1, 0]] / light[[1, 2, 2]], *rest])
    answer["medians"] = np.abs(
        np.median(maps[:, first], axis=1) - np.median(maps[:, ~first], axis=1)
    ).tolist()
    points = joined_phasors(decays)
    clouds = points[:, first], points[:, ~first]
    answer["phasor_distances"] = np.abs(clouds[0].mean(axis=1) - clouds[1].mean(axis=1)).tolist()
    variances, _ = np.linalg.eigh([[np.cov(one.real, one.imag) for one in cloud] for cloud in clouds])
    answer["variances"] = variances.tolist()


print(json.dumps({"seconds": seconds(pipeline, repeats=3)} | answer))
