"""Arrays in, arrays out: no files and no devices. Each name is imported when it is first used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from photopsy.processing import dermoscopy, gated, hsi, maflim, oct
    from photopsy.processing.lifetime import fit_decays
    from photopsy.processing.phasor import phasors

__all__ = ["dermoscopy", "fit_decays", "gated", "hsi", "maflim", "oct", "phasors"]

_MODULE_OF_FUNCTION = {"fit_decays": "lifetime", "phasors": "phasor"}


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF_FUNCTION:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF_FUNCTION[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
