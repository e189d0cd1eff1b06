"""The failures a user can meet. Each message names the cause and, where there is one, the remedy."""

import importlib
from types import ModuleType


class PhotopsyError(Exception):
    """A run failed."""

    exit_status = 1


class InputError(PhotopsyError, ValueError):
    """A file, option or array is wrong, ambiguous or past a stated limit."""

    exit_status = 2


class DeviceError(PhotopsyError):
    """A device is absent, silent, or answered wrongly. The message starts with its name."""


class SafetyError(PhotopsyError):
    """An exposure was refused, or a light source could not be confirmed off."""


class StoreError(PhotopsyError):
    """A study could not be written, or is damaged."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{module} could not be imported ({error}). In the Photopsy folder, run: pip install ".[{extra}]"'
        ) from error
