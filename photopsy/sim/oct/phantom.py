"""A mouse's ear: skin on both sides of a plate of cartilage, with hair, follicles and growing lesions.

Lesions thicken the dermis, brighten it, and replace its layers by clumps and streaks, as the paper describes.
Their attenuation differs less than that of one animal from the next, which is also what the paper found.
"""

from typing import Literal

import numpy as np

from photopsy.sim.oct.interferometer import CELL_UM, Reflectivity

Group = Literal["melanoma", "control-m", "dysplastic", "control-d"]
INDEX = 1.4
_POWER = 110.0  # of one cell of dermis at the surface
# Epidermis, dermis, cartilage, dermis, epidermis, and the air beyond.
_THICKNESS_UM = np.array([20, 90, 50, 70, 20])
_BACKSCATTER_DB = np.array([-3, 0, -8, 0, -2, -200], np.float32)
_ATTENUATION_PER_MM = np.array([2.5, 3.5, 1.5, 3.5, 2.5, 0], np.float32)


class _Waves:
    """A smooth random field of unit variance that is the same wherever it is sampled from."""

    def __init__(self, rng: np.random.Generator, lateral_um: float, axial_um: float = np.inf) -> None:
        self._k = rng.standard_normal((3, 48)) / np.array([[lateral_um], [lateral_um], [axial_um]])
        self._phase = rng.uniform(0, 2 * np.pi, 48)

    def __call__(self, x_um: np.ndarray, y_um: float, z_um: np.ndarray | None = None) -> np.ndarray:
        across = (np.outer(x_um, self._k[0]) + y_um * self._k[1] + self._phase).astype(np.float32)
        scale = np.float32(np.sqrt(2 / len(self._phase)))
        if z_um is None:
            return scale * np.cos(across).sum(1)
        down = np.outer(self._k[2], z_um).astype(np.float32)
        return scale * (np.cos(across) @ np.cos(down) - np.sin(across) @ np.sin(down))


class Ear:
    """One site of one animal at one visit. The tissue follows `seed`; how it lies, `week` too."""

    def __init__(self, seed: tuple[int, ...], group: Group, week: float, effect: float = 1) -> None:
        rng, visit = np.random.default_rng(seed), np.random.default_rng([*seed, round(7 * week) + 1])
        self._thickness = _THICKNESS_UM * rng.lognormal(0, 0.1) * rng.lognormal(0, 0.08, 5)
        self._attenuation = _ATTENUATION_PER_MM * np.float32(rng.lognormal(0, 0.2))
        self._backscatter = _BACKSCATTER_DB + rng.normal(0, 0.8, 6).astype(np.float32)
        self._grain_db, self._folds = rng.uniform(0.5, 1.4), rng.uniform(0.05, 0.16)
        self._fold, self._relief, self._edge = _Waves(rng, 450), _Waves(rng, 700), _Waves(rng, 140)
        self._grain, self._follicles = _Waves(rng, 22, 16), _Waves(rng, 45)
        self._clumps, self._streaks = _Waves(rng, 26, 22), _Waves(rng, 18, 120)

        foci = rng.integers(4, 8)
        self._centre_um = np.array([rng.uniform(-1600, 1600, foci), rng.permutation(foci) + 0.5])
        self._centre_um[1] = (self._centre_um[1] / foci - 0.5) * 3800
        delay, pace = rng.normal(0, 0.7), rng.uniform(60, 115, foci)
        vigour = rng.beta(3, 1)  # a few animals respond weakly
        # Weeks since pigment appeared, and since it turned malignant.
        starts = {"melanoma": (1.5, 1.5), "dysplastic": (4.5, 7.5)}.get(group, (np.inf, np.inf))
        pigment, malignant = (max(week - max(start + delay, 0.3), 0) for start in starts)
        self._radius_um = 750 * np.tanh((pigment * pace + 150 * (pigment > 0)) / 750)
        self._nevus = effect * min(pigment / 2, 1)
        self._malignancy = effect * vigour * (1 - np.exp(-malignant / 2))

        # One animal in five has an old scar, which looks like a weak lesion and does not change.
        self._scar_um, self._scarring = (
            rng.uniform(-1500, 1500, 2),
            rng.uniform(0.3, 0.8) * (rng.random() < 0.2),
        )

        self._gain_db = rng.normal(0, 1.5) + visit.normal(0, 1.2)
        self._shift_um, self._tilt = visit.normal(0, 90, 2), visit.normal(0, 0.008, 2)
        self._height_um, self._breath = visit.uniform(150, 190), visit.uniform(0, 2 * np.pi)
        hairs = visit.poisson(8)
        self._hairs = visit.uniform([-2000, -0.8, 25], [2000, 0.8, 70], (hairs, 3))  # x, slant, height

    def lesion(self, x_um: np.ndarray, y_um: float) -> np.ndarray:
        """From 0 outside any focus to 1 within one."""
        if not self._radius_um.any() or not self._nevus:
            return np.zeros(len(x_um), np.float32)
        x, y = x_um + self._shift_um[0], y_um + self._shift_um[1]
        distance = np.hypot(x[:, None] - self._centre_um[0], y - self._centre_um[1])
        inside = (self._radius_um * (1 + 0.12 * self._edge(x, y)[:, None]) - distance).max(1)
        return np.clip(0.5 + inside / 160, 0, 1).astype(np.float32)

    def malignancy(self, x_um: np.ndarray, y_um: float) -> np.ndarray:
        return self.lesion(x_um, y_um) * np.float32(self._malignancy)

    def surface_um(self, x_um: np.ndarray, y_um: float) -> np.ndarray:
        """Its distance from zero delay."""
        relief = 13 * self._relief(x_um + self._shift_um[0], y_um + self._shift_um[1])
        lying = self._tilt[0] * x_um + self._tilt[1] * y_um + 3 * np.sin(y_um / 90 + self._breath)
        return self._height_um + lying + relief - 25 * np.minimum(self.malignancy(x_um, y_um), 1.5)

    def section(self, x_um: np.ndarray, y_um: float) -> Reflectivity:
        x, y = x_um + self._shift_um[0], y_um + self._shift_um[1]
        tumour, nevus = self.malignancy(x_um, y_um), self.lesion(x_um, y_um) * np.float32(self._nevus)
        scar = np.exp(-((np.hypot(x - self._scar_um[0], y - self._scar_um[1]) / 800) ** 4))
        tumour = np.maximum(tumour, self._scarring * scar).astype(np.float32)
        top = self.surface_um(x_um, y_um).astype(np.float32)
        thickness = np.outer(np.exp(self._folds * self._fold(x, y)), self._thickness)
        thickness[:, 0] += 8 * tumour
        thickness[:, 1] += 60 * tumour + 8 * nevus
        floors = thickness.cumsum(1).astype(np.float32)

        first = max(int((top.min() - 90) / CELL_UM), 0)
        path = np.arange(first, (top + INDEX * floors[:, -1]).max() / CELL_UM + 1, dtype=np.float32) * CELL_UM
        depth = (path - top[:, None]) / np.float32(INDEX)
        layer = np.zeros(depth.shape, np.uint8)
        for floor in floors.T:
            layer += depth > floor[:, None]
        decibels, attenuation = self._backscatter[layer], self._attenuation[layer]
        decibels += np.float32(self._grain_db) * self._grain(x, y, path)
        dermis = layer == 1
        decibels -= np.float32(6) * (dermis & (self._follicles(x, y)[:, None] > 1.5) & (depth > 35))
        if nevus.any() or self._scarring:
            disorder = 2.4 * self._clumps(x, y, path) + 1.6 * self._streaks(x, y, path)
            decibels += dermis * (tumour[:, None] * (disorder + 1) + 0.7 * nevus[:, None])
            decibels += (layer == 2) * 3 * tumour[:, None]
        attenuation *= depth >= 0
        lost = np.float32(2e-3 * CELL_UM / INDEX) * attenuation.cumsum(1)
        power = np.exp(np.float32(np.log(10) / 10) * decibels - lost) * (depth >= 0)
        power[np.arange(len(top)), (depth >= 0).argmax(1)] += 5  # the surface's own reflection
        for start, slant, height in self._hairs:
            under = np.flatnonzero(np.abs(x_um - start - slant * y_um) < 12)
            power[under] = 0.25 * power[under] + 2 * (np.abs(depth[under] + height / INDEX) < 7)
        return Reflectivity(power * np.float32(_POWER * 10 ** (self._gain_db / 10)), first)


def slab(
    lines: int, attenuation_per_mm: float, top_um: float = 150, thickness_um: float = 900
) -> Reflectivity:
    """A uniform scattering block with the ear's refractive index."""
    depth_um = np.arange(0, thickness_um, CELL_UM / INDEX)
    power = _POWER * np.exp(-2e-3 * attenuation_per_mm * depth_um)
    return Reflectivity(np.tile(power.astype(np.float32), (lines, 1)), round(top_um / CELL_UM))
