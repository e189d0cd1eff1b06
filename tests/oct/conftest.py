import pytest

from photopsy.processing.analysis import Job
from photopsy.processing.oct.analysis import OctAnalysis, OctOptions


@pytest.fixture(scope="session")
def analyse():
    def run(recording, **job):
        analysis = OctAnalysis(Job(recording.header, recording.calibration, OctOptions(), **job))
        for frame in recording.frames:
            analysis.add(frame)
        return analysis

    return run
