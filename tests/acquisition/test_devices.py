from contextlib import ExitStack, contextmanager

import pytest

from photopsy.acquisition.devices import connect_all, switch_off
from photopsy.data.errors import DeviceError, SafetyError


def source(log, name, *failures):
    failures = list(failures)

    def shut_off():
        log.append(name)
        if failures:
            raise failures.pop(0)

    return shut_off


def test_a_failing_source_does_not_keep_the_others_waiting_and_is_tried_again():
    log = []
    switch_off({"laser": source(log, "laser", DeviceError("silent")), "lamp": source(log, "lamp")})
    assert log == ["laser", "lamp", "laser"]


def test_a_source_that_stays_on_is_named():
    log = []
    stuck = source(log, "laser", *[RuntimeError("stuck")] * 9)
    with pytest.raises(SafetyError, match=r"the laser could not be confirmed off.*stuck"):
        switch_off({"laser": stuck, "lamp": source(log, "lamp")})
    assert log.count("lamp") == 1


def test_ctrl_c_waits_until_every_source_is_off():
    log = []
    with pytest.raises(KeyboardInterrupt):
        switch_off({"laser": source(log, "laser", KeyboardInterrupt()), "lamp": source(log, "lamp")})
    assert log == ["laser", "lamp", "laser"]


def test_one_error_lists_every_absent_device_and_the_rest_are_freed():
    log = []

    @contextmanager
    def present():
        try:
            yield
        finally:
            log.append("freed")

    first, second = (source([], "", DeviceError(f"{name}: absent")) for name in ("shutter", "camera"))
    with pytest.raises(DeviceError, match="shutter: absent\ncamera: absent"), ExitStack() as stack:
        connect_all(stack, first, present, second)
    assert log == ["freed"]
