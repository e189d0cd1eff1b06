"""One cube to its maps, spectra, window curves and features, and to the reasons not to trust it."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from photopsy.data.errors import InputError
from photopsy.data.formats.envi import REFLECTANCE
from photopsy.data.hsi import FEATURES, CubeSettings, band_means, check_same_settings
from photopsy.data.options import Options
from photopsy.data.records import Frame, Json, Map, Result
from photopsy.data.views import View
from photopsy.processing.analysis import Analysis, Job
from photopsy.processing.hsi import colour, curves, skin
from photopsy.processing.hsi.lesion import find_lesion
from photopsy.processing.hsi.references import Cause, References
from photopsy.processing.hsi.spectra import as_spectra
from photopsy.processing.hsi.views import pixel_view
from photopsy.processing.phasor import phasors

_MOST_MASKED = 0.1  # of a band's pixels, or of the windows
_DARKEST, _BRIGHTEST = 0.02, 0.85  # mean reflectances that no skin has
_CAUSES = {
    Cause.SATURATED: ("saturated", "Remove the glare, or take new references with the lamp as it is now."),
    Cause.WHITE_SATURATED: ("saturated in the white reference", "Take it again with a shorter exposure."),
    Cause.WHITE_WEAK: (
        "barely above dark in the white reference",
        "Take it again, or leave those bands out with from_nm and to_nm.",
    ),
    Cause.MISSING: ("missing", "Take the cube again."),
}


class HsiOptions(Options):
    windows: Literal["lesion", "centre"] = Field(
        "lesion", description="Place the windows on the lesion, or in the middle as the paper does."
    )
    prune: bool = Field(False, description="Replace a curve that doubles back by its upper envelope.")
    from_nm: float = Field(450, gt=0, description="The curves leave out bands below this.")
    to_nm: float = Field(950, gt=0, description="The curves leave out bands above this.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.from_nm >= self.to_nm:
            raise ValueError("from_nm must be below to_nm")
        return self


class HsiAnalysis(Analysis):
    options = HsiOptions

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._settings = CubeSettings.of(job.header)
        self._nm = np.array(self._settings.wavelength_nm, float)
        self._sound = ~np.isin(np.arange(self._nm.size), self._settings.bad_bands)
        self._wanted = self._sound & (self._nm >= job.options.from_nm) & (self._nm <= job.options.to_nm)
        self._raw: np.ndarray | None = None
        self._last = Result()
        self._references: References | None = None
        self._refusal: str | None = None
        try:
            self._references = self._make_references()
        except InputError as error:
            self._refusal = str(error)

    def warm_up(self) -> None:
        nm = np.linspace(450, 950, 16)
        cube = np.random.default_rng(0).uniform(0.2, 0.6, (8, 8, nm.size)).astype(np.float32)
        curves.curve_features(cube)
        self._pictures(cube, nm)

    def add(self, frame: Frame) -> None:
        self._raw = frame.array

    def result(self) -> Result:
        if self._raw is None:
            return Result(complete=False)
        if self._refusal:
            counts = self._map(self._raw.mean(axis=-1, dtype=np.float32), unit="counts")
            self._last = Result({"mean_counts": counts}, problems=(self._refusal,))
        else:
            self._last = self._analyse(self._raw)
        self._last = replace(self._last, settings=self.job.options.model_dump(), domain=self._domain())
        return self._last

    def probe(self, row: int, column: int) -> list[View]:
        if "reflectance" not in self._last.maps:
            return []
        spectrum = np.asarray(self._last.maps["reflectance"].array)[:, row, column]
        return [pixel_view(row, column, self._nm, spectrum, self._model_of(spectrum))]

    def _make_references(self) -> References | None:
        settings, calibration = self._settings, self.job.calibration
        if settings.reflectance_scale is not None:
            return None
        if calibration is None:
            raise InputError(
                "There are no white and dark references. Calibrate, or import the cube with --white and "
                "--dark; for a cube that is reflectance already, with --set reflectance_scale=1."
            )
        check_same_settings("white", calibration.settings, self.job.header.settings)
        white, dark = np.asarray(calibration.arrays["white"]), np.asarray(calibration.arrays["dark"])
        return References(white, dark, self.job.header.frame_shape, settings.saturation, line_scan=False)

    def _analyse(self, raw: np.ndarray) -> Result:
        cube = self._reflectance(raw)
        masked = np.isnan(cube)
        kept = self._sound.copy()
        problems: list[str] = []
        hints: list[str] = []
        if masked.any():
            kept &= masked.mean(axis=(0, 1)) <= _MOST_MASKED
            problems, hints = self._masking(raw, masked, ~kept & self._wanted)
        maps = {"reflectance": self._map(cube, unit=REFLECTANCE, wavelength_nm=tuple(self._nm.tolist()))}
        if not kept.any():
            return Result(maps, problems=tuple(problems) or ("Every band is marked as bad.",))

        spectra, nm = as_spectra(cube if kept.all() else cube[..., kept], self._nm[kept])
        lesion = find_lesion(spectra, nm)
        maps |= self._pictures(spectra, nm) | {"lesion": self._map(lesion.astype(np.uint8))}
        problems += self._not_a_lesion(np.asarray(maps["mean_reflectance"].array), lesion)
        if lesion[[0, -1]].any() or lesion[:, [0, -1]].any():
            hints.append("The lesion touches the edge of the field.")
        windows = self._windows(spectra, nm, lesion)
        return Result(
            maps,
            self._region_spectra(cube, lesion) | windows.curves,
            windows.features,
            (*problems, *windows.problems),
            tuple(hints),
        )

    def _reflectance(self, raw: np.ndarray) -> np.ndarray:
        if self._references is not None:
            cube = self._references.reflectance(raw)
        else:
            cube = np.divide(raw, self._settings.reflectance_scale or 1, dtype=np.float32)
            cube[np.isinf(cube) | (raw >= (self._settings.saturation or np.inf))] = np.nan
        if self._settings.no_data is not None:
            cube[raw == self._settings.no_data] = np.nan
        return cube

    def _masking(self, raw: np.ndarray, masked: np.ndarray, lost: np.ndarray) -> tuple[list[str], list[str]]:
        """A problem for the bands that the curves have lost, and a hint for each cause of masking."""
        if self._references is None:
            counts = {Cause.MISSING: masked.sum(axis=(0, 1))}
        else:
            counts = self._references.masked_by_cause(raw, masked)
        hints = [
            f"{100 * count.sum() / masked.size:.2g} % of the values are masked: {_CAUSES[cause][0]}."
            for cause, count in counts.items()
        ]
        if not lost.any():
            return [], hints
        cause, remedy = _CAUSES[max(counts, key=lambda cause: counts[cause][lost].sum())]
        nm = self._nm[lost]
        bands = f"{nm.size} bands from {nm.min():g} to {nm.max():g} nm are"
        return [f"{bands if nm.size > 1 else f'The band at {nm[0]:g} nm is'} {cause}. {remedy}"], hints

    def _pictures(self, spectra: np.ndarray, nm: np.ndarray) -> dict[str, Map]:
        maps = {"mean_reflectance": self._map(spectra.mean(axis=-1), unit=REFLECTANCE)}
        if colour.sees_colour(nm):
            lab = colour.cielab(spectra, nm)
            maps["cielab"] = self._map(lab, channels=("L*", "a*", "b*"))
            maps["colour"] = self._map(
                colour.true_colour(lab), unit="sRGB", channels=("red", "green", "blue")
            )
        if skin.sees_blood(nm):
            fit = skin.fit_skin(spectra, nm, smooth=True)
            for name in ("melanin_index", "blood_index", "oxygen_index"):
                maps[name] = self._map(getattr(fit, name))
        if nm.size >= curves.MIN_BANDS and (np.diff(nm) > 0).all():
            # Wavelength stands in for time, with one cycle over the bands.
            cycle_nm = np.ptp(nm) * nm.size / (nm.size - 1)
            phasor = phasors(spectra, times_ns=nm - nm[0], frequency_mhz=1e3 / cycle_nm)[..., 0]
            maps["spectral_phasor"] = self._map(np.dstack([phasor.real, phasor.imag]), channels=("g", "s"))
        return maps

    def _not_a_lesion(self, brightness: np.ndarray, lesion: np.ndarray) -> list[str]:
        known = brightness[np.isfinite(brightness)]
        middle, high = np.percentile(known, (50, 95)) if known.size else (np.nan, np.nan)
        if high < _DARKEST:
            return ["The cube is dark. Is the lamp off, or the lens capped?"]
        if middle > _BRIGHTEST:
            return [
                f"The cube reflects {middle:.0%}, more than skin. Is it the tile, or of another exposure?"
            ]
        if self.job.options.windows == "lesion" and not lesion.any():
            return [
                "No lesion stands out from the skin. Aim again; if it fills the field, set windows=centre."
            ]
        return []

    def _windows(self, spectra: np.ndarray, nm: np.ndarray, lesion: np.ndarray) -> Result:
        options = self.job.options
        inside = slice(np.searchsorted(nm, options.from_nm), np.searchsorted(nm, options.to_nm, "right"))
        centre = None
        if options.windows == "lesion" and lesion.any():
            row, column = np.argwhere(lesion).mean(axis=0)
            centre = row, column
        try:
            found = curves.curve_features(spectra[..., inside], centre=centre, prune=options.prune)
        except InputError as error:
            return Result(problems=(str(error),))
        failed = np.isnan(found.measures["mean"])
        problems = []
        if failed.mean() > _MOST_MASKED:
            problems.append(
                f"{failed.sum()} of {failed.size} windows have no curve: their pixels are masked or flat."
            )
        if failed.all():
            return Result(problems=tuple(problems))
        rows, columns = found.rows, found.columns
        if lesion.any() and not lesion[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].any():
            problems.append("The windows miss the lesion. Aim at its middle, or set windows=lesion.")
        at = tuple(np.array([found.window_of(name) for name in FEATURES]).T)
        shown = {"curve_x": found.x[at], "curve_y": found.y[at], "curve_fitted": found.fitted[at]}
        shown["curve_centre"] = np.column_stack([rows[at[0]], columns[at[1]]])
        shown["grid_corners"] = np.array([[rows[0], columns[0]], [rows[-1], columns[-1]]])
        return Result(curves=shown, features=found.features(), problems=tuple(problems))

    def _region_spectra(self, cube: np.ndarray, lesion: np.ndarray) -> dict[str, np.ndarray]:
        spectra = {"wavelength_nm": self._nm}
        regions = {"lesion": cube[lesion], "skin": cube[~lesion]} if lesion.any() else {"field": cube}
        for name, pixels in regions.items():
            means = band_means(pixels)
            spectra[f"{name}_reflectance"] = mean = np.where(self._sound & (means != 0), means, np.nan)
            if (model := self._model_of(mean)) is not None:
                spectra[f"{name}_model"] = model
        return spectra

    def _model_of(self, spectrum: np.ndarray) -> np.ndarray | None:
        with suppress(InputError):  # too few bands
            fit = skin.fit_skin(spectrum[self._sound], self._nm[self._sound])
            return np.interp(self._nm, fit.wavelength_nm, fit.spectrum(), left=np.nan, right=np.nan)
        return None

    def _domain(self) -> Json:
        rows, columns, _ = self.job.header.frame_shape
        nm = self._nm[self._wanted]
        return {
            "rows": rows,
            "columns": columns,
            "bands": nm.size,
            "range_nm": [int(round(end, -1)) for end in (nm.min(), nm.max())] if nm.size else [],
            "pixel_um": self._settings.pixel_um,
            "windows": self.job.options.windows,
            "prune": self.job.options.prune,
        }

    def _map(
        self,
        values: np.ndarray,
        unit: str = "",
        channels: tuple[str, ...] = (),
        wavelength_nm: tuple[float, ...] = (),
    ) -> Map:
        """`values` have any channels last."""
        pixel_um = (size, size) if (size := self._settings.pixel_um) else None
        if values.ndim == 2:
            return Map(values, "yx", unit, pixel_um)
        return Map(np.moveaxis(values, -1, 0), "cyx", unit, pixel_um, channels, wavelength_nm)
