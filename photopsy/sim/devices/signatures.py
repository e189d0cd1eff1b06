"""Holds a stand-in to the vendor's real interface, so that it accepts no call that the vendor refuses."""

import inspect
from contextlib import suppress
from enum import Enum
from typing import Any


def signature_differences(stand_in: type, real: type, *, extra: tuple[str, ...] = ()) -> list[str]:
    """How the public members of class `stand_in`, but for `extra`, depart from those of `real`.

    A method may leave out trailing parameters that have defaults. Constructors are the caller's to compare.
    """
    differences = []
    for name in sorted({*vars(stand_in), *vars(stand_in).get("__annotations__", ())}):
        if name.startswith("_") or name in extra:
            continue
        ours, theirs = getattr(stand_in, name, None), None
        with suppress(AttributeError):  # some vendors' attributes cannot be read without a session
            theirs = getattr(real, name)
        if name not in dir(real):
            differences.append(f"{real.__name__} has no {name}")
        elif isinstance(ours, Enum):
            if ours.value != getattr(theirs, "value", theirs):
                differences.append(f"{real.__name__}.{name} has another value")
        elif inspect.isfunction(ours) != inspect.isroutine(theirs):
            differences.append(f"{real.__name__}.{name} is a method in only one of them")
        elif inspect.isfunction(ours):
            differences += call_differences(ours, theirs)
    return differences


def call_differences(stand_in: Any, real: Any) -> list[str]:
    """The same for one function or constructor: names and order of parameters, and which are required."""
    ours, theirs = (
        [(p.name, p.default is p.empty) for p in inspect.signature(call).parameters.values()]
        for call in (stand_in, real)
    )
    if ours == theirs[: len(ours)] and not any(required for _, required in theirs[len(ours) :]):
        return []
    return [f"{real.__qualname__} takes {theirs} (name, required), and the stand-in {ours}"]
