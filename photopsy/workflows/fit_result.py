"""The fit of one file: as numbers, as views and as files."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from photopsy.data.records import Json, Map
from photopsy.data.tables import write_csv
from photopsy.data.version import VERSION
from photopsy.data.views import ImageView, Series, TableView, View
from photopsy.processing.decay_analysis import DecayAnalysis
from photopsy.processing.decay_image import LifetimeMaps
from photopsy.processing.lifetime_views import decay_view, intensity_view, lifetime_view, phasor_view

_FIGURES = (
    *("tau_ns", "tau_error_ns", "amplitude_fraction", "intensity_fraction", "amplitude"),
    *("tau_intensity_ns", "tau_intensity_error_ns", "tau_amplitude_ns", "tau_amplitude_error_ns"),
    *("offset", "chi2"),
)


@dataclass(frozen=True)
class FileFit(DecayAnalysis):
    path: Path

    def to_json(self) -> Json:
        fit, has_irf = self.pooled, self.source.irf is not None
        return {
            "file": str(self.path),
            **{name: _plain(getattr(fit, name)) for name in _FIGURES},
            "resolved": bool(fit.resolved),
            "model": fit.model,
            "tail_fit": not has_irf,
            "noise": fit.noise,
            "window_ns": _plain(fit.window_ns),
            "shift_ns": _plain(fit.shift_ns) if has_irf else None,
            "period_ns": self.source.period_ns,
            "phasor": {
                "g": _plain(self.phasors.pooled.real),
                "s": _plain(self.phasors.pooled.imag),
                "frequency_mhz": _plain(self.phasors.frequency_mhz),
                "reference": self.phasors.reference,
            },
            "image": None
            if self.image is None
            else _image_json(self.image, self.shift_ns if has_irf else None),
            "notes": list(self.notes),
            "version": VERSION,
        }

    def maps(self) -> dict[str, Map]:
        """The maps of an image, with true units. Those of components are `(c, y, x)`."""
        if self.image is None:
            return {}
        arrays = dict(self.image.maps)
        if self.phasors.image is not None:
            arrays |= {"phasor_g": self.phasors.image.real, "phasor_s": self.phasors.image.imag}
        components = tuple(f"component {n + 1}" for n in range(self.pooled.components))
        return {
            name: Map(
                values,
                "cyx"[-values.ndim :],
                "ns" if name.endswith("_ns") else self._unit if name == "intensity" else "",
                self._pixel_um,
                components if values.ndim == 3 else (),
            )
            for name, values in arrays.items()
        }

    def views(self) -> dict[str, View]:
        """Each view, by a name fit for a file."""
        source, fit = self.source, self.pooled
        title = "Decay" if self.image is None else "Pooled decay"
        decay = decay_view(
            title if source.irf is not None else f"{title}, tail fit with no IRF",
            source.times_ns,
            self.decay,
            fit.curve(),
            irf=source.irf,
            irf_times_ns=None if source.irf_times_ns is None else source.irf_times_ns + fit.shift_ns,
            noise="poisson" if fit.noise == "poisson" else "gaussian",
            key=True,
        )
        return {**self._image_views(), "phasor": self._phasor_view(title), "decay": decay, **self.tables()}

    def tables(self) -> dict[str, TableView]:
        fit = self.pooled
        components = tuple(
            (str(n + 1), _with_error(fit.tau_ns[n], fit.tau_error_ns[n]), f"{share:.1%}", f"{light:.1%}")
            for n, (share, light) in enumerate(
                zip(fit.amplitude_fraction, fit.intensity_fraction, strict=True)
            )
        )
        phasor, period_ns = self.phasors, self.source.period_ns
        rows = [
            (
                "Mean lifetime, by intensity",
                f"{_with_error(fit.tau_intensity_ns, fit.tau_intensity_error_ns)} ns",
            ),
            (
                "Mean lifetime, by amplitude",
                f"{_with_error(fit.tau_amplitude_ns, fit.tau_amplitude_error_ns)} ns",
            ),
            ("Reduced χ²" if fit.noise == "poisson" else "Residual variance", f"{float(fit.chi2):.4g}"),
            ("Model", fit.model),
            ("Window", "{:.4g} to {:.4g} ns".format(*fit.window_ns)),
            ("IRF shift", "no IRF" if self.source.irf is None else f"{fit.shift_ns:.3g} ns"),
            ("Period", "single shot" if period_ns is None else f"{period_ns:.5g} ns"),
            (
                "Phasor",
                f"g {phasor.pooled.real:.3f}, s {phasor.pooled.imag:.3f} at {phasor.frequency_mhz:.3g} MHz",
            ),
        ]
        if (image := self.image) is not None:
            if self.source.irf is not None:
                rows.append(("IRF shift for maps and phasors", f"{self.shift_ns:.3g} ns"))
            rows.append(("Binning", "none" if image.width == 1 else f"{image.width} × {image.width} pixels"))
            rows.append(("Map pixels shown", f"{image.shown.sum():,} of {image.shown.size:,}"))
            rows += [("Withheld", f"{count:,}: {cause}") for cause, count in image.withheld.items()]
        title = "Lifetimes" if self.image is None else "Lifetimes of the pooled decay"
        return {
            "components": TableView(
                title, ("Component", "Lifetime (ns)", "Amplitude", "Intensity"), components
            ),
            "fit": TableView("Fit", ("Figure", "Value"), tuple(rows)),
        }

    def write(self, folder: Path) -> None:
        """Write the decay with its fit as CSV, and each map as an OME-Zarr image, into a new folder."""
        rows = zip(self.source.times_ns, self.decay, self.pooled.curve(), strict=True)
        write_csv(folder / "fitted_decay.csv", ("time_ns", "decay", "fit"), rows)
        if self.image is not None:
            from photopsy.data.store.ome import write_image

            for name, image in self.maps().items():
                write_image(folder / f"{name}.ome.zarr", image, name)

    @property
    def _unit(self) -> str:
        return "counts" if self.pooled.noise == "poisson" else ""

    @property
    def _pixel_um(self) -> tuple[float, float] | None:
        if self.image is None or self.source.pixel_um is None:
            return None
        return (self.source.pixel_um * self.image.step,) * 2

    def _phasor_view(self, label: str) -> View:
        phasors, pooled = self.phasors, np.array([self.phasors.pooled])
        title = None if phasors.reference == "IRF" else "Approximate phasors (no IRF)"
        points = pooled if phasors.image is None else phasors.image
        view = phasor_view(points, phasors.frequency_mhz, title=title, key=True)
        return replace(view, guides=(Series(label.lower(), pooled.real, pooled.imag, "points"), *view.guides))

    def _image_views(self) -> dict[str, View]:
        if self.image is None:
            return {}
        maps, size, width = self.image.maps, self._pixel_um, self.image.width
        light = maps["intensity"]
        views: dict[str, View] = {
            "intensity": intensity_view("Intensity", light, unit=self._unit, pixel_um=size, key=True)
        }
        if not self.image.shown.any():
            return views
        title = "Mean lifetime" if width == 1 else f"Mean lifetime, binned {width} × {width}"
        views["lifetime"] = lifetime_view(title, maps["tau_intensity_ns"], light, pixel_um=size, key=True)
        if "tau_ns" in maps and np.isfinite(maps["tau_ns"]).any():
            for n, tau_ns in enumerate(maps["tau_ns"], 1):
                views[f"lifetime_{n}"] = lifetime_view(
                    f"Lifetime of component {n}", tau_ns, light, pixel_um=size
                )
            share = maps["amplitude_fraction"][0]
            views["amplitude_1"] = ImageView(
                "Amplitude of component 1", share, "fraction", None, "cividis", size
            )
        return views


def _image_json(image: LifetimeMaps, shift_ns: float | None) -> Json:
    shown = image.maps["tau_intensity_ns"][image.shown] if image.shown.any() else None
    return {
        "shape": list(image.shown.shape),
        "binning": image.width,
        "step": image.step,
        "shift_ns": None if shift_ns is None else _plain(shift_ns),
        "pixels_shown": int(image.shown.sum()),
        "withheld": image.withheld,
        "median_tau_intensity_ns": None if shown is None else _plain(np.median(shown)),
    }


def _plain(values: Any) -> Any:
    """Numbers for JSON, without the digits that single precision invents, and with null for NaN."""
    if np.ndim(values):
        return [_plain(value) for value in values]
    return float(f"{float(values):.7g}") if np.isfinite(values) else None


def _with_error(value: Any, error: Any) -> str:
    if not 0 < error < np.inf:
        return f"{float(value):.3g}"
    decimals = min(max(1 - math.floor(math.log10(error)), 0), 4)
    return f"{float(value):.{decimals}f} ± {float(error):.{decimals}f}"
