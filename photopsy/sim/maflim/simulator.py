"""The maFLIM simulator: a cohort of phantoms, and the same phantoms in front of emulated devices."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from photopsy.data.records import Json, Result
from photopsy.sim.maflim import bench
from photopsy.sim.maflim.cohort import cohort
from photopsy.sim.maflim.optics import scene_truth
from photopsy.sim.maflim.options import MaflimSimulation
from photopsy.sim.scene import Scene
from photopsy.sim.simulator import Case, RigSimulator


class MaflimSimulator(RigSimulator):
    options = MaflimSimulation

    def cohort(self, subjects: int, seed: int, effect: float, options: MaflimSimulation) -> Iterator[Case]:
        return cohort(subjects, seed, effect, options)

    def serve(self, scene: Scene) -> AbstractContextManager[Json]:
        return bench.serve(scene)

    def stand_ins(self, scene: Scene) -> Mapping[str, Any]:
        return bench.stand_ins(scene)

    def truth(self, scene: Scene) -> Result:
        return scene_truth(scene.state())
