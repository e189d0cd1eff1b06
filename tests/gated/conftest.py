from contextlib import ExitStack
from dataclasses import replace

import pytest

from photopsy.sim.gated.cohort import stack_of
from photopsy.sim.gated.phantom import cervix
from photopsy.workflows.emulation import connect, emulate, load_rig


@pytest.fixture(scope="session")
def site():
    """A whole stack of a small specimen that loses a fifth of its light."""
    recording = stack_of(cervix(32, "CIN-I", 1, 0, bleaching=0.2), 1)
    return replace(recording, frames=list(recording.frames))


@pytest.fixture
def open_rig():
    """Gives a connected instrument and its scene. Keywords change tables of the rig."""
    with ExitStack() as stack:

        def opened(options, **tables):
            bench = stack.enter_context(emulate("gated", options=options))
            patient = {name: {"timeout_s": 20} for name in ("shutter", "intensifier", "delay", "camera")}
            content = dict(bench.rig)
            for name, table in [*patient.items(), *tables.items()]:
                content[name] = content[name] | table if isinstance(table, dict) else table
            return connect(*load_rig(content), stack)[0], bench.scene

        yield opened
