"""The emulated dermoscope's devices, wired together, and the rig file's tables that describe them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from photopsy.data.options import parse
from photopsy.data.records import Json
from photopsy.sim.devices.galvo import DaqStandIn
from photopsy.sim.devices.niscope import RESOURCE, NiScopeStandIn
from photopsy.sim.devices.sc10 import SC10Emulator
from photopsy.sim.devices.server import serial_url, serve_device
from photopsy.sim.devices.tektronix import TektronixEmulator
from photopsy.sim.maflim.detector import POLARITY, VOLTS_PER_MM, Detector, publish
from photopsy.sim.maflim.optics import FIELD_MM
from photopsy.sim.maflim.options import MaflimSimulation
from photopsy.sim.scene import Scene

_LAG_US = 180.0


@contextmanager
def serve(scene: Scene) -> Iterator[Json]:
    options = parse(MaflimSimulation, scene.state()["options"], "simulation")
    with ExitStack() as stack:
        shutter = stack.enter_context(serve_device(SC10Emulator(scene)))
        resource = RESOURCE
        if options.digitizer == "tektronix":
            port = stack.enter_context(serve_device(TektronixEmulator(scene, partial(Detector, scene))))
            resource = f"TCPIP0::127.0.0.1::{port}::SOCKET"
        yield {
            "light": {
                "wavelength_nm": 355,
                "power_mw": 10,
                "lit_area_mm2": round(FIELD_MM**2, 2),
                "pulse_rate_hz": 10_000,
                "pulse_ns": 1,
            },
            "scan": {"field_mm": FIELD_MM, "size": options.size, "aim_size": min(options.size, 35)},
            # The emulators share the computer with the analysis, and may answer later than a device would.
            "shutter": {"port": serial_url(shutter), "margin_s": 1.0},
            "scanner": {"volts_per_mm": VOLTS_PER_MM, "lag_us": _LAG_US},
            "digitizer": {"kind": options.digitizer, "resource": resource, "polarity": POLARITY},
        }


def stand_ins(scene: Scene) -> dict[str, Any]:
    return {
        "nidaqmx": DaqStandIn(scene, lag_us=_LAG_US, on_scan=partial(publish, scene)),
        "niscope": NiScopeStandIn(scene, partial(Detector, scene)),
    }
