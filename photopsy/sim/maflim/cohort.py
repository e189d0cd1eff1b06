"""A labelled maFLIM cohort, recorded as an 8-bit digitizer would record it."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from photopsy.data.maflim import WINDOW_NS, Layout
from photopsy.data.records import Calibration, Frame, Recording
from photopsy.sim.maflim import optics
from photopsy.sim.maflim.options import MaflimSimulation
from photopsy.sim.maflim.phantom import LESIONS, PREVALENCE, diagnosis_of, skin_type_of, tissue
from photopsy.sim.simulator import Case

LESIONS_A_SUBJECT = 2
_DT_NS, _SAMPLES, _FIRST_NS = 0.4, 480, -9.6


def cohort(subjects: int, seed: int, effect: float, options: MaflimSimulation) -> Iterator[Case]:
    rng = np.random.default_rng([6, seed])
    count = subjects * LESIONS_A_SUBJECT
    # Dealt in the paper's proportions, so that even a small cohort has both classes.
    kinds = rng.permutation(np.searchsorted(PREVALENCE.cumsum(), (np.arange(count) + 0.5) / count))
    for subject in range(subjects):
        subject_seed, *lesion_seeds = rng.integers(1 << 62, size=1 + LESIONS_A_SUBJECT).tolist()
        for lesion, lesion_seed in enumerate(lesion_seeds):
            diagnosis = list(LESIONS)[kinds[subject * LESIONS_A_SUBJECT + lesion]]
            yield Case(
                subject,
                lesion,
                diagnosis,
                partial(record_lesion, subject_seed, lesion_seed, diagnosis, options, effect),
                "person",
                covariates={"skin_type": skin_type_of(subject_seed, options)},
            )


def record_lesion(
    subject_seed: int, lesion_seed: int, diagnosis: str | None, options: MaflimSimulation, effect: float = 1.0
) -> Recording:
    size, diagnosis = options.size, diagnosis_of(lesion_seed, diagnosis)
    skin = tissue(
        subject_seed,
        lesion_seed,
        diagnosis,
        options,
        rows=size,
        columns=size,
        field_mm=optics.FIELD_MM,
        effect=effect,
    )
    layout = Layout(
        rows=size,
        columns=size,
        samples=_SAMPLES,
        dt_ns=_DT_NS,
        pixel_um=1e3 * optics.FIELD_MM / size,
        volts_per_code=1 / 256,
        volts_at_zero=0.4,
        code_limits=(-128, 127),
    )
    rng = np.random.default_rng([7, subject_seed, lesion_seed])
    # The laser fires at any phase of the digitizer's clock.
    start_ns = np.round(_FIRST_NS + rng.uniform(0, _DT_NS, size * size), 3)
    codes = np.empty((size * size, _SAMPLES), np.int8)
    source = optics.lit(skin, options)
    for places, volts in optics.records(source, rng, samples=_SAMPLES, dt_ns=_DT_NS, start_ns=start_ns):
        volts -= np.float32(layout.volts_at_zero)
        volts *= np.float32(1 / layout.volts_per_code)
        codes[places] = np.rint(volts, out=volts).clip(*layout.code_limits, out=volts)

    rows_per_frame = max(rows for rows in range(1, 36) if size % rows == 0)
    header = layout.header(rows_per_frame, codes.dtype, devices={"digitizer": "simulated"}, simulated=True)
    blocks = zip(np.split(codes, header.frames), np.split(start_ns, header.frames), strict=True)
    return Recording(
        header,
        [Frame(i, block, {"start_ns": starts.tolist()}) for i, (block, starts) in enumerate(blocks)],
        _calibration(layout),
        truth=optics.truth_of(skin, diagnosis, skin_type_of(subject_seed, options), optics.FIELD_MM),
    )


def _calibration(layout: Layout) -> Calibration:
    """What a reference run without noise would give."""
    start_ns, samples = optics.ARRIVAL_NS - 5.6, round(WINDOW_NS / layout.dt_ns)
    lengths = np.r_[np.diff(start_ns) // layout.dt_ns, samples].astype(int)
    response = optics.irf(start_ns, samples, layout.dt_ns) * (np.arange(samples) < lengths[:, None])
    return layout.calibration(response, start_ns, lengths)
