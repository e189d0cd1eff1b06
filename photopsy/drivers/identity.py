"""How an emulator says what it is."""

from collections.abc import Mapping

EMULATOR = "Photopsy emulator"  # part of every emulator's identity


def any_emulated(devices: Mapping[str, str]) -> bool:
    """Whether any of these identities, by role, is an emulator's. One makes the whole capture simulated."""
    return any(EMULATOR.casefold() in identity.casefold() for identity in devices.values())
