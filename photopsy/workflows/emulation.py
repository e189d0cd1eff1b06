"""Simulated instruments on loopback, and opening the instrument that a rig describes."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from photopsy.acquisition.instrument import Instrument
from photopsy.acquisition.rig import Rig, read_rig_file
from photopsy.data.errors import InputError, require
from photopsy.data.options import parse
from photopsy.data.records import Json
from photopsy.modalities.modality import Modality, instrument_kind, load_modality
from photopsy.sim.scene import RemoteScene, Scene, serve_scene
from photopsy.sim.simulator import RigSimulator

RigSource = str | os.PathLike[str] | Mapping[str, Any]  # a rig file, or its content


@dataclass(frozen=True)
class Bench:
    """Running emulators: the content of a rig file for them, and the scene that takes faults."""

    rig: Json
    scene: Scene

    def write_rig(self, path: Path) -> None:
        if path.exists() and not read_rig_file(path).get("simulated"):
            raise InputError(f"{path} describes a real rig and is not overwritten; choose another name")
        path.write_text(tomli_w.dumps(self.rig), "utf-8")


def rig_simulator(modality: Modality) -> RigSimulator:
    if not isinstance(modality.simulator, RigSimulator):
        raise InputError(f"{modality.name} has no instrument to simulate; `photopsy import` takes its files")
    return modality.simulator


@contextmanager
def emulate(
    modality: str,
    *,
    seed: int = 0,
    realtime: bool = False,
    diagnosis: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Iterator[Bench]:
    """Serve a modality's simulated devices while the block runs. `options` are its simulator's."""
    chosen = load_modality(modality)
    simulator = rig_simulator(chosen)
    sizes = parse(simulator.options, options, f"the {chosen.name} simulator").model_dump(mode="json")
    scene = Scene(seed=seed, realtime=realtime, diagnosis=diagnosis, options=sizes)
    with serve_scene(scene) as port, simulator.serve(scene) as devices:
        head = {"name": f"simulated-{chosen.name}", "modality": chosen.name, "simulated": True}
        yield Bench(head | {"scene_port": port} | devices, scene)


def load_rig(source: RigSource, modality: str | None = None) -> tuple[Modality, Rig]:
    content = dict(source) if isinstance(source, Mapping) else read_rig_file(Path(source))
    what = "the rig" if isinstance(source, Mapping) else f"rig file {source}"
    if not isinstance(content.get("modality"), str):
        raise InputError(f'{what} must say what it is for, such as: modality = "maflim"')
    chosen = load_modality(content["modality"])
    if modality is not None and load_modality(modality) is not chosen:
        raise InputError(f"{what} is for {chosen.name}, not {modality}")
    rig = parse(instrument_kind(chosen, content.get("driver")).rig_kind, content, what)
    if rig.simulated and rig.scene_port is None:
        raise InputError(f"{what} is simulated but has no scene_port; write it with `photopsy emulate`")
    return chosen, rig


def _vendor(module: str) -> Any:
    return require(module, module.partition(".")[0].replace("_", "-"))  # each extra has its library's name


def connect(modality: Modality, rig: Rig, stack: ExitStack) -> tuple[Instrument, Scene | None]:
    """Open the rig's devices on `stack`, with the light off. A simulated rig gets stand-ins and a scene."""
    kind = instrument_kind(modality, rig.driver)
    if not rig.simulated or rig.scene_port is None:
        return stack.enter_context(kind(rig, _vendor)), None
    scene = stack.enter_context(closing(RemoteScene(rig.scene_port)))
    stand_ins = rig_simulator(modality).stand_ins(scene)
    return stack.enter_context(kind(rig, lambda name: stand_ins.get(name) or _vendor(name))), scene
