import io
import shutil

import numpy as np
import pytest

import photopsy
from photopsy import Study
from photopsy.workflows import watching
from photopsy.workflows.watching import Watcher


def stack(value):
    file = io.BytesIO()
    np.save(file, np.full((2, 4, 6), value, "uint16"))
    return file.getvalue()


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "in" / "S1" / "L1").mkdir(parents=True)
    return tmp_path / "in" / "S1" / "L1"


@pytest.fixture
def start(toy, tmp_path):
    return lambda settle_s=0: Watcher(toy, tmp_path / "study", tmp_path / "in", settle_s=settle_s)


def test_a_file_is_taken_once_whole_and_never_again(inbox, start):
    watcher = start()
    (inbox / "a.npy").write_bytes(stack(1)[:-20])
    (inbox / "b.npy").write_bytes(stack(2))
    assert [arrival.error is None for arrival in watcher.poll()] == [False, True]
    assert not list(watcher.poll())
    (inbox / "a.npy").write_bytes(stack(1))
    (arrival,) = watcher.poll()
    assert arrival.capture.result().features == {"mean": 2}
    photopsy.amend(watcher.study, arrival.capture, subject="S2", reason="wrong folder")
    shutil.copy(inbox / "b.npy", inbox / "copy of b.npy")
    assert not list(start().poll())
    photopsy.withdraw(watcher.study, "S2", confirmed=True)
    assert not list(start().poll())
    assert len(watcher.study.captures()) == 1


def test_a_file_that_is_open_or_has_just_changed_waits(inbox, start):
    with (inbox / "a.npy").open("wb") as file:
        file.write(stack(0))  # as a program does that sizes its file before it fills it
        file.flush()
        assert not list(start().poll())
    assert not list(start(settle_s=3600).poll())
    assert len(list(start().poll())) == 1


def test_a_file_that_changes_while_it_is_read_is_not_kept(inbox, start, monkeypatch):
    (inbox / "a.npy").write_bytes(stack(0))
    watcher, importing = start(), watching.import_files

    def overtaken(*arguments, **options):
        captures = importing(*arguments, **options)
        (inbox / "a.npy").write_bytes(stack(3) + b" ")
        return captures

    with monkeypatch.context() as patch:
        patch.setattr(watching, "import_files", overtaken)
        assert not list(watcher.poll())
    list(watcher.poll())
    assert [capture.raw[0].max() for capture in watcher.study.captures()] == [3]


def test_names_come_from_the_path_or_the_file_is_refused(toy, cli, inbox, tmp_path):
    (tmp_path / "in" / "007_arm.npy").write_bytes(stack(1))
    command = ("watch", toy, tmp_path / "study", tmp_path / "in", "--once", "--settle-s", 0.1)
    assert "does not name a subject" in str(cli(*command, status=1)["failed"])
    cli(*command, "--pattern", r"(?P<subject>\d+)_(?P<lesion>\w+)")
    assert [(one.subject, one.lesion) for one in Study(tmp_path / "study").captures()] == [("007", "arm")]
