"""A Thorlabs SC10 in manual or single mode.

It keeps `light_on` in the scene, and `light_span`: when it last opened and when it closes or closed, in
monotonic seconds. A scene value `interlock_tripped` is noticed at the next command.
"""

import threading
import time

from photopsy.drivers.identity import EMULATOR
from photopsy.sim.devices.server import LineDevice
from photopsy.sim.scene import Scene

_RANGES = {
    "mode": (1, 5),
    "open": (1, 999_999),
    "shut": (1, 999_999),
    "rep": (1, 99),
    "trig": (0, 1),
    "xto": (0, 1),
    "baud": (0, 1),
}
_FOR_EVER = 1e18


class SC10Emulator(LineDevice):
    def __init__(self, scene: Scene, name: str = "shutter") -> None:
        self._timer: threading.Timer | None = None
        self._enabled = False
        self._opened_at = self._closes_at = 0.0
        super().__init__(scene, name)

    def power_on(self) -> None:
        self._settings = {"mode": 1, "open": 100, "shut": 100, "rep": 1, "trig": 0, "xto": 0, "baud": 0}
        self._first_command = True
        self._close()

    def reply(self, command: str) -> bytes:
        value = self._carry_out(command)
        return (command + "\r" + ("" if value is None else f"{value}\r") + "> ").encode("latin-1")

    def _carry_out(self, command: str) -> str | int | None:
        tripped = bool(self.scene.state().get("interlock_tripped"))
        if tripped or time.monotonic() >= self._closes_at:
            self._close()
        if self._first_command:  # spoilt by stray bytes on a line that has just come up
            self._first_command = False
            return "Command error CMD_NOT_DEFINED"
        readings: dict[str, str | int] = {
            "id": f"THORLABS SC10 ({EMULATOR})",
            "ens": int(self._enabled),
            "closed": int(not self._enabled),
            "interlock": int(tripped),
            **self._settings,
        }
        name, equals, value = command.partition("=")
        if command.endswith("?") and command[:-1] in readings:
            return readings[command[:-1]]
        if command == "ens":
            if self._enabled or tripped:
                self._close()
            else:
                self._open()
        elif equals and name in _RANGES:
            low, high = _RANGES[name]
            if not (value.isdecimal() and len(value) <= 6 and low <= int(value) <= high):
                return "CMD_ARG_INVALID"
            self._settings[name] = int(value)
        elif command:
            return "Command error CMD_NOT_DEFINED"
        return None

    def _open(self) -> None:
        self._enabled, self._opened_at, self._closes_at = True, time.monotonic(), _FOR_EVER
        if self._settings["mode"] == 3:
            seconds = self._settings["open"] / 1000
            self._closes_at = self._opened_at + seconds
            self._timer = threading.Timer(seconds, self._expire, [self._opened_at])
            self._timer.daemon = True
            self._timer.start()
        self._publish()

    def _expire(self, opened_at: float) -> None:
        with self.lock:
            if opened_at == self._opened_at:
                self._close()

    def _close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._enabled:
            self._enabled, self._closes_at = False, min(self._closes_at, time.monotonic())
            self._publish()

    def _publish(self) -> None:
        self.scene.update(light_on=self._enabled, light_span=[self._opened_at, self._closes_at])
