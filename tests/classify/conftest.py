import shutil

import pytest

import photopsy
from tests.classify import plain


@pytest.fixture(autouse=True, scope="module")
def plain_modalities():
    with pytest.MonkeyPatch.context() as patch:
        plain.register(patch)
        yield


@pytest.fixture(scope="module")
def labelled(tmp_path_factory, plain_modalities):
    path = plain.make_study(tmp_path_factory.mktemp("labelled") / "study")
    photopsy.process(path)
    return path


@pytest.fixture
def study(labelled, tmp_path):
    return shutil.copytree(labelled, tmp_path / "study")
