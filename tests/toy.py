"""The smallest modality: a counting camera whose every pixel says which frame it is in."""

import time
from contextlib import contextmanager
from importlib.metadata import EntryPoint, EntryPoints, entry_points

import numpy as np

from photopsy.acquisition.instrument import CAPTURE, Figure, Instrument, Step
from photopsy.acquisition.rig import Rig
from photopsy.acquisition.safety import Light
from photopsy.classify.classifier import Task
from photopsy.data.errors import DeviceError, InputError
from photopsy.data.importer import Importer
from photopsy.data.options import Options
from photopsy.data.records import Calibration, Frame, Header, Map, Recording, Result
from photopsy.data.views import ImageView
from photopsy.modalities import modality as registry
from photopsy.processing.analysis import Analysis
from photopsy.sim.simulator import Case, RigSimulator

FRAMES = 12


def header(frames=FRAMES, **settings):
    return Header(frames, (4, 6), "uint16", ("frame", "y", "x"), settings, {"camera": "toy emulator"}, True)


def frame(index, base=0):
    return Frame(index, np.full((4, 6), base + index, np.uint16), {"delay_ps": 10 * index})


class ToyRig(Rig):
    gain: int = 1


class ToyInstrument(Instrument):
    rig_kind = ToyRig
    check_step = Step("standard", "Put the standard in place.")
    light = Light(wavelength_nm=355, power_mw=10, lit_area_mm2=10)

    def connect(self, stack):
        self.scene = self.vendors("toy")

    def make_safe(self):
        self.light_on = False
        self.scene.update(light_on=False)

    def calibration_steps(self):
        return (Step("dark", "Cap the lens."),)

    def prepare(self, purpose, calibration):
        self.count = FRAMES if purpose == CAPTURE else 2
        return header(self.count, gain=self.rig.gain)

    def exposure(self):
        return self.light.exposure(1.0, 1.5, scanned=False)

    def frames(self, stop):
        self.light_on = True
        self.scene.update(light_on=True)
        try:
            for index in range(self.count):
                time.sleep(self.scene.state().get("frame_s", 0))
                if stop.is_set():
                    return
                fault = self.scene.fault("camera")
                if fault == "interrupt":
                    raise KeyboardInterrupt
                if fault == "end":
                    return
                if fault == "skip":
                    continue
                if fault:
                    raise DeviceError(f"camera: {fault}")
                yield frame(index, self.scene.state().get("base", 0))
        finally:
            self.make_safe()
            self.last_dose_j_m2 = 1000.0

    def calibration_from(self, takes):
        return Calibration({"dark": takes["dark"].frames[0].array}, {}, {"gain": self.rig.gain})

    def check_figures(self, take, calibration):
        return {"signal": Figure(float(take.frames[0].array.mean()), "counts", 5)}


class ToyOptions(Options):
    scale: float = 1
    enough: int = 0


class ToyAnalysis(Analysis):
    options = ToyOptions

    def __init__(self, job):
        super().__init__(job)
        self.frames = []

    def add(self, frame):
        self.frames.append(frame)

    def satisfied(self):
        return 0 < self.job.options.enough <= len(self.frames)

    def result(self):
        total = sum(frame.array.astype(np.float32) for frame in self.frames) * self.job.options.scale
        delays = np.array([frame.facts.get("delay_ps", 0) for frame in self.frames])
        return Result(
            {"sum": Map(total, pixel_um=(5, 5))}, {"delay_ps": delays}, {"mean": float(total.mean())}
        )


class ToySimulator(RigSimulator):
    def cohort(self, subjects, seed, effect, options):
        for subject in range(subjects):

            def record(base=100 * subject + seed):
                return Recording(header(), [frame(index, base) for index in range(FRAMES)])

            yield Case(subject, 0, ("benign", "malignant")[subject % 2], record, "person")

    @contextmanager
    def serve(self, scene):
        yield {}

    def stand_ins(self, scene):
        return {"toy": scene}

    def truth(self, scene):
        return Result(features={"base": scene.state().get("base", 0)})


class ToyImporter(Importer):
    def read(self, paths, options):
        for path in paths:
            try:
                stack = np.load(path)
            except (ValueError, EOFError) as error:
                raise InputError(f"{path}: {error}") from None
            yield Recording(header(len(stack)), [Frame(*pair) for pair in enumerate(stack)])

    def find(self, folder):
        return [(path,) for path in sorted(folder.rglob("*.npy"))]


MODALITY = registry.Modality(
    name="toy",
    title="Toy camera",
    sample="person",
    instrument=ToyInstrument,
    simulator=ToySimulator(),
    importer=ToyImporter(),
    analysis=ToyAnalysis,
    views=lambda result: [ImageView("Sum", result.maps["sum"].array, "counts", key=True)],
    measurement=lambda recording: Map(np.stack([frame.array for frame in recording.frames]), "cyx"),
    task=Task(("benign", "malignant"), ("malignant",), {}),
    classifiers=(),
    demo=registry.Demo(4),
)


def register(monkeypatch):
    own = EntryPoint("toy", "tests.toy:MODALITY", registry.GROUP)
    monkeypatch.setattr(
        registry, "entry_points", lambda **keys: EntryPoints([*entry_points(**keys), own]).select(**keys)
    )
