"""Check every device of a rig with the light off."""

from contextlib import ExitStack

from photopsy.acquisition.instrument import CAPTURE
from photopsy.data.records import LIVING, Json
from photopsy.workflows.emulation import RigSource, connect, load_rig


def doctor(rig: RigSource) -> Json:
    """Connect, set up a capture and read it back. Raises DeviceError naming every device that is absent."""
    modality, described = load_rig(rig)
    with ExitStack() as stack:
        instrument, _ = connect(modality, described, stack)
        header = instrument.prepare(CAPTURE, None)
        exposure = instrument.exposure()
        if exposure is not None and (described.sample or modality.sample) in LIVING:
            exposure.check(0.0)
        return {
            "rig": described.name,
            "modality": modality.name,
            "simulated": header.simulated or described.simulated,
            "devices": header.devices,
            "settings": header.settings,
            "light": "not under our control" if instrument.light_on is None else "off",
            "dose_j_m2": exposure and exposure.dose_j_m2,
        }
