from contextlib import ExitStack
from dataclasses import dataclass
from threading import Event

import pytest

from photopsy.acquisition.engine import running
from photopsy.acquisition.instrument import CAPTURE, Instrument
from photopsy.data.records import Recording
from photopsy.sim.scene import Scene
from photopsy.workflows.emulation import connect, emulate, load_rig


@dataclass
class Rigged:
    """A connected instrument, and the scene of its emulators."""

    instrument: Instrument
    scene: Scene

    def run(self, purpose=CAPTURE, calibration=None):
        header = self.instrument.prepare(purpose, calibration)
        with running(self.instrument, Event()) as frames:
            return Recording(header, list(frames), calibration)

    def set_timeouts(self, seconds):
        """Short ones keep a fault quick; long ones keep a busy computer from passing for a fault."""
        for _, table in self.instrument.rig:
            if hasattr(table, "timeout_s"):
                object.__setattr__(table, "timeout_s", seconds)


@pytest.fixture
def rigged():
    with ExitStack() as stack:

        def open_rig(modality, options, *, realtime=False, **tables):
            bench = stack.enter_context(emulate(modality, options=options, realtime=realtime))
            if "margin_s" in bench.rig.get("shutter", {}):
                tables.setdefault("shutter", {"margin_s": 10})  # however busy the computer is
            content = bench.rig | {name: bench.rig[name] | table for name, table in tables.items()}
            opened = Rigged(connect(*load_rig(content), stack)[0], bench.scene)
            opened.set_timeouts(20)
            stack.callback(opened.set_timeouts, 20)
            return opened

        yield open_rig
