"""The serial console of a GL2048R line camera. It keeps `camera_ready` in the scene."""

import re
import time

from photopsy.sim.devices.server import LineDevice
from photopsy.sim.scene import Scene

_SWITCH = "ON|OFF"
_VALUES = {
    "RESPONSE": "BRIEF",
    "OPR": "[012]",
    "TRIG:MODE": "[0-9]",
    "TRIG:POL": "HIGH|LOW",
    **dict.fromkeys(("CORR:OFFSET", "CORR:GAIN", "CORR:PIXEL", "TESTPAT:CAM", "FRAME:STAMP"), _SWITCH),
    **dict.fromkeys(("CORR:OFFSET:GLOBAL", "GAIN:DIGITAL", "FPA:FBCAP", "FRAME:PERIOD:MAXEXP"), "[0-9]+"),
    "RESET": "",
}
_SLOW_S = {"OPR": 3.1, "RESET": 2.7}


class GL2048REmulator(LineDevice):
    def __init__(self, scene: Scene, name: str = "camera") -> None:
        super().__init__(scene, name)

    def power_on(self) -> None:
        self.settings: dict[str, str] = {}
        self.scene.update(camera_ready=False)

    def reply(self, command: str) -> bytes:
        name, _, value = command.partition(" ")
        if command == "*":
            answer = ""
        elif name in _VALUES and re.fullmatch(_VALUES[name], value):
            answer, self.settings[name] = "OK\r", value
            if self.scene.state()["realtime"]:
                time.sleep(_SLOW_S.get(name, 0))
            if name == "RESET":
                self.scene.update(
                    camera_ready=self.settings.get("TRIG:MODE") == "1" and "OPR" in self.settings
                )
        else:
            answer = "ERROR\r"  # the real wording is not documented
        return f"{command}\r{answer}>".encode("latin-1")
