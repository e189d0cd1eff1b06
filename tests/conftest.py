import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

settings.register_profile("photopsy", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("photopsy")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("PHOTOPSY_TEST_DATA")
    if not folder:
        pytest.skip("PHOTOPSY_TEST_DATA does not name the folder of real measurements")
    return Path(folder)
