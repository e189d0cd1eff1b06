import numpy as np
import pytest

import photopsy


@pytest.fixture
def inbox(tmp_path):
    (folder := tmp_path / "in" / "M1" / "ear").mkdir(parents=True)
    return folder


def picture(seed, *more):
    return np.random.default_rng(seed).integers(0, 255, (*more, 64, 16), dtype="u1")


def watched(inbox):
    return list(photopsy.watch("oct", inbox.parents[2] / "study", inbox.parents[1], once=True, settle_s=0))


def test_each_stack_of_a_lesion_is_taken_once_and_past_a_bad_file(inbox):
    np.save(inbox / "a.npy", picture(1, 2))
    (inbox / "b.npy").write_bytes(b"no array")
    assert [arrival.error is None for arrival in watched(inbox)] == [True, False]
    np.save(inbox / "c.npy", picture(2, 3))
    assert [arrival.capture and arrival.capture.frames for arrival in watched(inbox)] == [None, 3]


def test_a_volume_that_grows_after_a_pause_counts_once_and_whole(inbox):
    for number in (8, 9):
        np.save(inbox / f"b{number}.npy", picture(number))
    watched(inbox)
    (inbox / "b10.npy").write_bytes(b"half")
    assert [arrival.capture for arrival in watched(inbox)] == [None]
    np.save(inbox / "b10.npy", picture(10))
    watched(inbox)
    assert not watched(inbox)
    captures = photopsy.Study(inbox.parents[2] / "study").captures()
    assert {capture.frames: capture.accepted for capture in captures} == {2: False, 3: True}
