"""Simulated cohorts against their truth, and their overlap: `python -m benchmarks.validate_maflim`."""

import tempfile
from pathlib import Path

import numpy as np

import photopsy
from photopsy.data.tables import write_csv
from photopsy.processing.analysis import Job
from photopsy.processing.maflim import FEATURES, MaflimOptions
from photopsy.processing.maflim.analysis import MaflimAnalysis
from photopsy.sim.maflim.cohort import cohort
from photopsy.sim.maflim.options import MaflimSimulation


def validate(seed: int, effect: float, folder: Path) -> None:
    rows, agreement, errors, withheld = [], [], [], 0
    for case in cohort(30, seed, effect, MaflimSimulation()):
        recording = case.record()
        analysis = MaflimAnalysis(Job(recording.header, recording.calibration, MaflimOptions()))
        for frame in recording.frames:
            analysis.add(frame)
        result = analysis.result()
        if result.problems:
            withheld += 1
            continue
        found, truth = result.maps, recording.truth.maps
        agreement.append(((found["regions"].array == 2) == truth["lesion"].array).mean())
        ratios = [found[name].array / truth[name].array for name in ("intensity_share", "tau_avg_ns")]
        errors.append(100 * (np.nanmedian(ratios, axis=(2, 3)) - 1))
        rows.append((f"S{case.subject}", f"L{case.lesion}", case.diagnosis, *result.features.values()))
    table = folder / f"{seed}-{effect}.csv"
    write_csv(table, ("subject", "lesion", "label", *FEATURES), rows)
    share, lifetime = np.mean(errors, axis=0).round(1)
    auc = photopsy.evaluate("maflim", table).auc
    print(
        f"seed {seed}, effect {effect}: AUC {auc:.2f}, {withheld} withheld, regions agree in "
        f"{np.mean(agreement):.1%}, error of shares {share} %, of mean lifetimes {lifetime} %",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for seed, effect in ((0, 1), (1, 1), (2, 1), (3, 1), (0, 0)):
            validate(seed, effect, Path(name))
