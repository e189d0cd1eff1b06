"""What every instrument does with its devices as a group: connect them, and switch their light off."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import Any

from photopsy.data.errors import DeviceError, PhotopsyError, SafetyError

_ATTEMPTS = 3


def connect_all(stack: ExitStack, *openers: Callable[[], AbstractContextManager[Any]]) -> list[Any]:
    """Open each device on `stack`, in order, so put light sources first. One error lists all that fail."""
    devices, failures = [], []
    for opener in openers:
        try:
            devices.append(stack.enter_context(opener()))
        except PhotopsyError as error:
            failures.append(error)
    if len(failures) == 1:
        raise failures[0]
    if failures:
        kind = SafetyError if any(isinstance(error, SafetyError) for error in failures) else DeviceError
        raise kind("\n".join(map(str, failures)))
    return devices


def switch_off(sources: Mapping[str, Callable[[], object]]) -> None:
    """Call each source's shut-off, which must read the state back and so be safe to repeat.

    Every source gets its first try before any gets a second. Links reconnect by themselves on a retry.
    Ctrl-C waits until the light is off.
    """
    failures: dict[str, BaseException] = {}
    interruption = None
    waiting = dict(sources)
    for _ in range(_ATTEMPTS):
        for name, shut_off in list(waiting.items()):
            try:
                shut_off()
                del waiting[name]
            except BaseException as error:
                failures[name] = error
                if not isinstance(error, Exception):
                    interruption = error
    if waiting:
        causes = "; ".join(str(failures[name]) or "interrupted" for name in waiting)
        raise SafetyError(
            f"the {' and the '.join(waiting)} could not be confirmed off: switch off by hand now ({causes})"
        )
    if interruption:
        raise interruption
