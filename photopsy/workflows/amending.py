"""Correct the record of a capture. Raw data is never touched, and every change is kept with who and why."""

from functools import partial
from pathlib import Path

from photopsy.data.errors import InputError
from photopsy.data.store.capture import Capture
from photopsy.data.store.documents import patiently, sync_folder, writing
from photopsy.data.store.lesion import Lesion
from photopsy.data.store.node import event
from photopsy.data.store.study import Study
from photopsy.workflows.analysing import StudySource, refresh_series


def _carry_dose(study: Study, capture: Capture, target: Lesion) -> None:
    """The light fell on the right lesion, so that gets this capture's dose and its aiming's as well."""
    own = capture.record["recorded"]
    others = study.captures(subject=capture.subject, lesion=capture.lesion)
    since = max((one.record["recorded"] for one in others if one.record["recorded"] < own), default="")
    doses = {
        key: dose for key, dose in capture.lesion_node.record["doses"].items() if since < dose["start"] <= own
    }
    with target.editing() as record:
        record["doses"] |= doses


def _settle_move(capture: Capture) -> None:
    """A move is noted, then made, then entered in the history: after a kill, its place says which."""
    if "moving" in capture.record:
        with capture.editing() as record:
            move = record.pop("moving")
            if move["to"] == [capture.subject, capture.lesion]:
                record["history"].append(move)


def amend(
    study: StudySource,
    capture: str | Capture,
    *,
    reason: str,
    subject: str | None = None,
    lesion: str | None = None,
    accept: bool = False,
    exclude: bool = False,
    operator: str | None = None,
) -> Capture:
    """Move a capture to another `subject` or `lesion`, `accept` it or `exclude` it. Safe to repeat."""
    study = Study(study)
    if accept and exclude:
        raise InputError("a capture is either accepted or excluded, not both")
    if not (accept or exclude or subject or lesion):
        raise InputError("say what to change: --subject, --lesion, --accept or --exclude")
    if not reason.strip():
        raise InputError("an amendment is logged and needs a reason")
    path = capture.path if isinstance(capture, Capture) else capture
    with study.locked():
        found = study.capture(Path(path.replace("\\", "/")).name)  # by name: it may have moved already
        if found.status == "recording":
            raise InputError(f"{found.path} is still being recorded")
        if accept and found.status != "complete":
            raise InputError(f"{found.path} is {found.status}, so it cannot be accepted; take it again")
        _settle_move(found)
        target = study.lesion(subject or found.subject, lesion or found.lesion, create=True)
        if target.folder != found.folder.parent:
            _carry_dose(study, found, target)
            with found.editing() as record:
                places = {"from": [found.subject, found.lesion], "to": [target.subject, target.name]}
                record["moving"] = event("move", operator, reason, **places)
            with found.in_place(), writing(found.folder):
                moved = patiently(partial(found.folder.rename, target.folder / found.folder.name))
                sync_folder(target.folder)
                sync_folder(found.folder.parent)
            found = Capture(study.root, moved)
            _settle_move(found)
        review = "accepted" if accept else "excluded" if exclude else found.review
        if review != found.review:
            with found.editing() as record:
                record["review"] = review
                record["history"].append(event("accept" if accept else "exclude", operator, reason))
    left = [move["from"] for move in found.record["history"] if move.get("from")]
    for place in [*left[-1:], [found.subject, found.lesion]]:
        refresh_series(study, found.modality, *place)
    return study.capture(found.path)
