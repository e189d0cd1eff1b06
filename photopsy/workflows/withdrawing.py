"""Erase a subject who has withdrawn consent. A marker is written first, so a repeat finishes the job."""

import re
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from photopsy.data.errors import InputError, PhotopsyError, StoreError
from photopsy.data.records import Json
from photopsy.data.store.capture import Capture
from photopsy.data.store.documents import discard, members, read_group, sweep
from photopsy.data.store.identifiers import anonymous_key, identifier
from photopsy.data.store.node import event
from photopsy.data.store.study import Study
from photopsy.workflows.analysing import StudySource, refresh_series


@dataclass(frozen=True)
class Withdrawal:
    captures: int
    models: list[Json]  # trained on the subject: their files lie outside the study, and must be made anew
    erased: bool


def _readable(study: Study) -> list[Capture]:
    """A damaged record must not stand in the way of an erasure."""
    captures = []
    for capture in study.unread_captures():
        try:
            capture.record = read_group(capture.folder)
        except StoreError:
            continue
        captures.append(capture)
    return captures


def _unnamed(events: list[Json], withdrawn: set[str]) -> list[Json]:
    """The events, without the withdrawn subjects' names that were typed into their reasons."""

    def hidden(word: re.Match[str]) -> str:
        return "(withdrawn)" if anonymous_key(word[0]) in withdrawn else word[0]

    return [
        one | {"reason": re.sub(r"\w+(?:[-.]+\w+)*", hidden, one["reason"])} if one.get("reason") else one
        for one in events
    ]


def scrub(capture: Capture, withdrawn: set[str]) -> None:
    """Erase what a capture that was once filed beside a withdrawn subject's still holds of them."""
    results = capture.folder / "results"
    tainted = [
        key for key in members(results) if withdrawn & set(read_group(results / key)["provenance"]["uses"])
    ]

    def named(place: list[str] | None) -> bool:
        return place is not None and anonymous_key(place[0]) in withdrawn

    history = capture.record["history"]
    moved = any(named(one.get("from")) or named(one.get("to")) for one in history)
    if tainted or moved or _unnamed(history, withdrawn) != history:
        with capture.editing() as record:
            record["history"] = _unnamed(record["history"], withdrawn)
            record["results"] = [one for one in record["results"] if one["id"] not in tainted]
            record["decisions"] = [one for one in record["decisions"] if one["result"] not in tainted]
            for move in record["history"]:
                for end in ("from", "to"):
                    if named(move.get(end)):
                        move.update({end: None, "reason": "(erased with a withdrawn subject)"})
    for key in tainted:
        discard(results / key)
    if capture.record["history"]:  # only one that was moved can have shared a lesion with another subject
        with capture.in_place():
            sweep(results)


def _trained_on(study: Study, subject: str, captures: list[Capture]) -> list[Json]:
    """Models trained on the subject, or on another while that one had a capture of theirs by mistake."""
    moves = [move for capture in captures for move in capture.record["history"] if move.get("from")]
    return [
        model
        for model in read_group(study.root)["models"]
        if subject in model["subjects"]
        or any(move["from"][0] in model["subjects"] and model["time"] < move["time"] for move in moves)
    ]


def _erase_reports(study: Study, key: str, captures: list[Capture]) -> None:
    """The subject's, and those of anyone who once had a capture of theirs by mistake."""
    moves = [move for capture in captures for move in capture.record["history"] if move.get("from")]
    keys = {key, *(anonymous_key(move["from"][0]) for move in moves)}
    for name in members(study.visit_reports):
        if anonymous_key(name) in keys:
            discard(study.visit_reports / name)
    sweep(study.visit_reports)


def withdraw(
    study: StudySource, subject: str, *, confirmed: bool = False, operator: str | None = None
) -> Withdrawal:
    """Without `confirmed`, only say what would be erased. Erasure cannot be undone."""
    study, subject = Study(study), identifier(subject, "subject")
    key = anonymous_key(subject)
    with study.locked():
        subject = next((name for name in study.subjects() if anonymous_key(name) == key), subject)
        marker = next((one for one in read_group(study.root)["withdrawn"] if one["key"] == key), None)
        if marker is None and subject not in study.subjects():
            raise InputError(f"{study.root} has no subject {subject}")
        captures = _readable(study)
        own = [capture for capture in captures if capture.subject == subject]
        others = [capture for capture in captures if capture.subject != subject]
        folders = [one.folder for one in study.unread_captures() if one.subject == subject]
        if any(capture.status == "recording" for capture in own):
            raise InputError(f"a capture of {subject} is being recorded; stop it first")
        if marker is None:
            models = [{"id": one["id"], "path": one["path"]} for one in _trained_on(study, subject, own)]
            keys = [anonymous_key(folder.name) for folder in folders]
            keys += [capture.record["source"] for capture in own if capture.record["source"]]
            # References that came with imported files may be made from the subject's own tissue.
            references = {capture.record["calibration"] for capture in own if capture.record["calibration"]}
            imported = sorted(one for one in references if "made" not in study.calibrations.describe(one))
            marker = event("withdraw", operator, key=key, erased=keys, calibrations=imported, models=models)
        if not confirmed:
            return Withdrawal(len(folders), marker["models"], erased=False)
        with study.editing() as record:
            if marker not in record["withdrawn"]:
                record["withdrawn"].append(marker)
                record["history"].append(event("withdraw a subject", operator))
            record["history"] = _unnamed(record["history"], {key})
            for model in record["models"]:
                model["subjects"] = [name for name in model["subjects"] if anonymous_key(name) != key]
        _erase_reports(study, key, own)  # first: the captures' histories say whose reports they are in
        if subject in study.subjects():
            with ExitStack() as held:
                for folder in folders:
                    held.enter_context(Capture(study.root, folder).in_place())
                discard(study.root / subject)
        sweep(study.root)
        withdrawn = study.withdrawn_keys()
        for capture in others:
            scrub(capture, withdrawn)
        unused = set(marker["calibrations"]) - {capture.record["calibration"] for capture in others}
        for name in unused.intersection(members(study.calibrations.folder)):
            discard(study.calibrations.folder / name)
        if marker["calibrations"]:
            sweep(study.calibrations.folder)
    for series in {(one.modality, one.subject, one.lesion) for one in others if not one.results}:
        with suppress(PhotopsyError):  # the erasure is done, and `process` names the fault
            refresh_series(study, *series)
    return Withdrawal(len(folders), marker["models"], erased=True)
