"""Lifetimes and phasors of any file of decays, with no study."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from photopsy.data.errors import InputError
from photopsy.data.formats.decays import Decays, read_decays
from photopsy.processing.decay_analysis import Window, analyse_decays
from photopsy.processing.record import looks_like_counts
from photopsy.workflows.fit_result import FileFit


def fit_file(
    path: str | Path,
    irf: str | Path | None = None,
    *,
    components: int,
    noise: Literal["poisson", "gaussian"] | None = None,
    dt_ns: float | None = None,
    period_ns: float | None = None,
    single_shot: bool = False,
    window_ns: Window | None = None,
    shift_ns: float | None = None,
    offset: float | None = None,
    saturation: float | None = None,
    binning: int | None = None,
    harmonic: int = 1,
    dataset: str | None = None,
    irf_dataset: str | None = None,
    channel: int | None = None,
    axes: str | None = None,
) -> FileFit:
    """Fit a file's decay, or an image's pooled decay and then its pixels. Without an IRF, fit the tail.

    The time step, period and noise are the file's, and must be given where it does not say them.
    `offset` and `saturation` are those of one pixel. `binning` is a width in pixels; None chooses one.
    """
    path = Path(path)
    if single_shot and period_ns is not None:
        raise InputError("Give either --period-ns or --single-shot, not both.")
    source = read_decays(
        path, irf, dataset=dataset, irf_dataset=irf_dataset, channel=channel, axes=axes, dt_ns=dt_ns
    )
    if shift_ns is not None and source.irf is None:
        raise InputError("--shift-ns moves the IRF, and there is none. Give one with --irf.")
    _check_stated(source, path, noise, period_ns is not None or single_shot)
    notes = list(source.notes)
    if noise is None and source.noise is None:
        notes.append("The values are whole numbers that scatter as photons do, so they are taken as counts.")
    settled = replace(
        source,
        noise=noise or source.noise or "poisson",
        period_ns=_period(source, period_ns, single_shot, notes),
        saturation=source.saturation if saturation is None else saturation,
        notes=tuple(notes),
    )
    analysis = analyse_decays(
        settled,
        components=components,
        window_ns=window_ns,
        shift_ns=shift_ns,
        offset=offset,
        binning=binning,
        harmonic=harmonic,
    )
    return FileFit(**vars(analysis), path=path)


def _check_stated(source: Decays, path: Path, noise: str | None, has_period: bool) -> None:
    """Ask for everything that is missing at once."""
    missing = []
    if not has_period and source.period_ns is None:
        missing.append(
            f"{path} does not say how often the light pulsed. Give --period-ns (12.5 for 80 MHz), "
            "or --single-shot if each decay dies out before the next pulse."
        )
    if noise is None and source.noise is None and not looks_like_counts(source.values):
        missing.append(
            f"{path} does not show that its values are photon counts. Give --noise poisson if they are, "
            "or --noise gaussian for a digitizer, a camera or scaled data."
        )
    if missing:
        raise InputError(" ".join(missing))


def _period(source: Decays, period_ns: float | None, single_shot: bool, notes: list[str]) -> float | None:
    """The user's word goes first: behind a pulse picker or a divider, the sync's rate is not the light's."""
    if period_ns is None and not single_shot:
        return source.period_ns
    if source.period_ns is not None and abs((period_ns or np.inf) / source.period_ns - 1) > 0.02:
        notes.append(f"The period in the file, {source.period_ns:.5g} ns, was overridden.")
    return period_ns
