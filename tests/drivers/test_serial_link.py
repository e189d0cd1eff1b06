from contextlib import closing

import pytest

from photopsy.data.errors import DeviceError
from photopsy.drivers.serial_link import SerialLink, SerialPort
from photopsy.sim.devices.faults import DISCONNECT, GARBAGE, LATE, LINK_FAULTS, TIMEOUT
from photopsy.sim.devices.server import LineDevice, serial_url, serve_device
from photopsy.sim.scene import Scene


class Counter(LineDevice):
    """Answers `next` with a new number each time, so that a stale answer shows."""

    count = 0

    def power_on(self):
        pass

    def reply(self, command):
        self.count += command == "next"
        return f"{command}={self.count if command == 'next' else 'counter'};".encode()


@pytest.fixture
def line():
    device = Counter(Scene(), "counter")
    with serve_device(device) as port:
        settings = SerialPort(port=serial_url(port), timeout_s=20)
        with closing(SerialLink("counter", settings, probe=("who", "=counter;"))) as link:
            assert link.ask("next", ";") == "=1;"
            yield device, link, settings


@pytest.mark.parametrize("fault", LINK_FAULTS)
def test_a_fault_names_the_device_and_the_next_answer_is_fresh(line, fault):
    device, link, _ = line
    device.scene.inject("counter", fault)
    cause = {DISCONNECT: "connection was lost", GARBAGE: "answered 'next' with"}.get(
        fault, "no reply to 'next'"
    )
    with pytest.raises(DeviceError, match=f"^counter: .*{cause}"):
        link.ask("next", ";", timeout_s={DISCONNECT: 20, GARBAGE: 0.5}.get(fault, 0.01))
    assert link.ask("next", ";") == f"={3 if fault in (LATE, GARBAGE) else 2};"


@pytest.mark.parametrize("fault", [LATE, TIMEOUT])
def test_a_probe_that_fails_too_does_not_put_the_answers_out_of_step(line, fault):
    device, link, settings = line
    device.scene.inject("counter", fault, times=2)
    object.__setattr__(settings, "timeout_s", 0.5)
    with pytest.raises(DeviceError):
        link.ask("next", ";", timeout_s=0.01)
    for _ in range(2):
        assert link.ask("next", ";", timeout_s=20) == f"={device.count};"


def test_a_port_that_is_not_there_is_named(tmp_path):
    link = SerialLink("counter", SerialPort(port=str(tmp_path / "tty")), probe=("who", ";"))
    with pytest.raises(DeviceError, match=r"^counter: .*tty cannot be opened"):
        link.ask("next", ";")
